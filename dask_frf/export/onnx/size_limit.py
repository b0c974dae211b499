"""Refuse a forest that one ONNX file cannot hold, before any of it is converted."""

import numpy as np

from dask_frf.export.onnx.tree_ensemble import Counts, n_orders, needs_a_row
from dask_frf.kernels.nodes import ends_a_leaf, is_split
from dask_frf.model.forest import Trees

LIMIT = 2**31 - 1  # bytes in a protocol buffer
_WINDOW = 1 << 20  # records


def check_size(trees: Trees) -> None:
    """Most forests that are too large show it by their length. The others are counted only until they do."""
    n_records = len(trees.nodes)
    narrow, wide = n_records // 2, n_records // (trees.vote_width + 1)  # leaves, if each has one record or all
    extremes = Counts(narrow, narrow, 0), Counts(wide, wide, 0 if trees.majority else wide)
    _check(min(size_of(trees, each) for each in extremes))
    counts = np.zeros(3, np.int64)
    for window in trees.windows(range(trees.n_trees), _WINDOW):
        leaves = ends_a_leaf(window.nodes)
        counts += is_split(window.nodes).sum(), leaves.sum(), (leaves & needs_a_row(window.nodes, trees)).sum()
        _check(size_of(trees, Counts(*counts.tolist())))


def size_of(trees: Trees, counts: Counts) -> int:
    """The file's bytes, a little overstated."""
    bin_mapper, schema = trees.bin_mapper, trees.bin_mapper.schema
    n_columns = schema.n_features + len(schema.categorical) * n_orders(trees)
    split = _integer(n_columns) + 1 + 8 + 3 * _integer(1) + 2 * _integer(counts.leaves)
    leaf = _integer(trees.n_trees) + 8
    nodes = (counts.splits + trees.n_trees) * split + counts.leaves * leaf
    table = 8 * trees.vote_width * (trees.vote_width + counts.rows)
    names = [
        *(schema.names or ()),
        *(name for category_names in bin_mapper.category_names.values() for name in category_names),
    ]
    text = sum(2 * len(name.encode()) + 16 for name in names)
    return (
        nodes + table + 4 * int(bin_mapper.category_bounds[-1]) * n_orders(trees) + text + 500 * (schema.n_features + 4)
    )


def _integer(largest: int) -> int:
    """The bytes of an entry in a list: a tag, and seven bits in each of the others."""
    return 1 + -(-largest.bit_length() // 7)


def _check(size: int) -> None:
    if size > LIMIT:
        raise ValueError(
            f"As ONNX this forest would take {size / 2**30:.1f} GB or more, and an ONNX model holds at most 2 GB. "
            "Shrink it with forest.prune(X, y), or fit fewer trees or set a larger min_samples_leaf."
        )
