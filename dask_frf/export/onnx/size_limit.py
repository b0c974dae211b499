"""Refuse a forest that one ONNX file cannot hold, before any of it is converted."""

import math
from itertools import chain

from dask_frf.export.onnx.tree_ensemble import Counts, n_category_orders, needs_own_vote
from dask_frf.kernels.nodes import ends_a_leaf, is_split
from dask_frf.model.forest import Trees

LIMIT = 2**31 - 1  # bytes in a protocol buffer
_WINDOW = 1 << 20  # records

# Generous sizes, in bytes, of what surrounds the arrays.
_NAME_OVERHEAD = 16
_FEATURE_OVERHEAD = 500  # the operators that read one feature
_GRAPH_OVERHEAD = 2000  # all the other operators

_DOUBLE_BYTES = 8
_FLOAT_BYTES = 4
_MODE_BYTES = 1


def check_size(trees: Trees) -> None:
    """Raise a ValueError if the model would be too large, having read as few records as can tell."""
    _check_limit(_least_model_bytes(trees))
    n_splits = n_leaves = n_votes = 0
    for window in trees.windows(range(trees.n_trees), _WINDOW):
        leaf_ends = ends_a_leaf(window.nodes)
        n_splits += int(is_split(window.nodes).sum())
        n_leaves += int(leaf_ends.sum())
        n_votes += int((leaf_ends & needs_own_vote(window.nodes, trees)).sum())
        _check_limit(_model_bytes(trees, Counts(n_splits, n_leaves, n_votes)))


def _least_model_bytes(trees: Trees) -> int:
    """Bound the size from the number of records alone. The extremes are leaves of one record, and full leaves."""
    n_narrow = len(trees.nodes) // 2
    n_wide = len(trees.nodes) // (trees.vote_width + 1)
    narrow = Counts(splits=n_narrow, leaves=n_narrow, votes=0)
    wide = Counts(splits=n_wide, leaves=n_wide, votes=0 if trees.majority else n_wide)
    return min(_model_bytes(trees, narrow), _model_bytes(trees, wide))


def _model_bytes(trees: Trees, counts: Counts) -> int:
    """Estimate the size of the file, a little too high."""
    bin_mapper, schema = trees.bin_mapper, trees.bin_mapper.schema
    n_columns = schema.n_features + len(schema.categorical) * n_category_orders(trees)
    # A split has a column, a mode, a threshold, three flags and two children. A leaf has a tree and a vote's number.
    comparison_bytes = _integer_bytes(n_columns) + _MODE_BYTES + _DOUBLE_BYTES
    split_bytes = comparison_bytes + 3 * _integer_bytes(1) + 2 * _integer_bytes(counts.leaves)
    leaf_bytes = _integer_bytes(trees.n_trees) + _DOUBLE_BYTES
    node_bytes = (counts.splits + trees.n_trees) * split_bytes + counts.leaves * leaf_bytes

    vote_table_bytes = _DOUBLE_BYTES * trees.vote_width * (trees.vote_width + counts.votes)
    category_order_bytes = _FLOAT_BYTES * int(bin_mapper.category_bounds[-1]) * n_category_orders(trees)
    names = chain(schema.names or (), *bin_mapper.category_names.values())
    name_bytes = sum(2 * len(name.encode()) + _NAME_OVERHEAD for name in names)
    operator_bytes = _FEATURE_OVERHEAD * schema.n_features + _GRAPH_OVERHEAD
    return node_bytes + vote_table_bytes + category_order_bytes + name_bytes + operator_bytes


def _integer_bytes(largest: int) -> int:
    """Return the size of an entry in a list of integers. It has a tag, and then a byte for every seven bits."""
    return 1 + math.ceil(largest.bit_length() / 7)


def _check_limit(size: int) -> None:
    if size > LIMIT:
        raise ValueError(
            f"As ONNX this forest would take {size / 2**30:.1f} GB or more, and an ONNX model holds at most 2 GB. "
            "Shrink it with forest.prune(X, y), or fit fewer trees or set a larger min_samples_leaf."
        )
