"""Convert the trees to the arrays of ONNX's TreeEnsemble operator.

That operator has one number for each leaf, where ours may vote for many classes. So each tree is an output of its own,
and its number picks a row of a vote table. The table starts with a whole vote for each component, which pure leaves
share, and goes on with the votes of the other leaves.

The operator reads a matrix with the numeric features first. Each categorical feature follows as its category's position
in the category order, with a column for each tree if the trees have orders of their own. So no split lists categories.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import MISSING, NUMERIC, Array
from dask_frf.kernels.nodes import (
    NO_NODE,
    NODE,
    children,
    first_left_bin,
    is_leaf,
    is_split,
    last_left_bin,
    leaf_component,
    missing_goes_left,
    node_numbers,
)
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.forest import Trees
from dask_frf.model.node_arrays import fields
from dask_frf.model.thresholds import thresholds

_AT_MOST, _BELOW, _EQUAL = 0, 1, 4  # ONNX's numbers for a split's comparison


class Ensemble(NamedTuple):
    """The operator's attributes, under ONNX's names."""

    tree_roots: Array
    nodes_featureids: Array
    nodes_modes: Array
    nodes_splits: Array
    nodes_missing_value_tracks_true: Array
    nodes_trueleafs: Array
    nodes_truenodeids: Array
    nodes_falseleafs: Array
    nodes_falsenodeids: Array
    leaf_targetids: Array
    leaf_weights: Array


class Counts(NamedTuple):
    """The sizes of some trees."""

    splits: int
    leaves: int
    votes: int  # rows of the vote table


def ensemble_of(trees: Trees) -> tuple[Ensemble, Array]:
    """Return the operator's attributes, and the vote table as `[vote, component]`."""
    first_columns, column_strides = _matrix_columns(trees)
    by_tree = []
    vote_tables = [np.eye(trees.vote_width)]
    before = Counts(splits=0, leaves=0, votes=trees.vote_width)
    for tree in range(trees.n_trees):
        records = fields(trees.nodes[trees.bounds[tree] : trees.bounds[tree + 1]], NODE)
        vote_numbers, own_votes = _leaf_votes(records, trees, before.votes)
        splits, are_leaves, child_numbers = _splits_and_children(records, before)
        modes, values = _comparisons(splits, trees.bin_mapper)
        features = splits["feature"]
        by_tree.append(
            Ensemble(
                tree_roots=np.array([before.splits]),
                nodes_featureids=first_columns[features] + tree * column_strides[features],
                nodes_modes=modes,
                nodes_splits=values,
                nodes_missing_value_tracks_true=missing_goes_left(splits),
                nodes_trueleafs=are_leaves[0],
                nodes_truenodeids=child_numbers[0],
                nodes_falseleafs=are_leaves[1],
                nodes_falsenodeids=child_numbers[1],
                leaf_targetids=np.full(len(vote_numbers), tree),
                leaf_weights=vote_numbers.astype(np.float64),
            )
        )
        vote_tables.append(own_votes)
        before = Counts(before.splits + len(splits), before.leaves + len(vote_numbers), before.votes + len(own_votes))
    attributes = {name: np.concatenate([getattr(each, name) for each in by_tree]) for name in Ensemble._fields}
    return Ensemble(**attributes), np.concatenate(vote_tables)


def category_columns(trees: Trees, feature: int) -> Array:
    """Return what stands for each bin of a categorical feature in the matrix, as `[bin, column]`."""
    start = trees.bin_mapper.category_starts[feature]
    n_bins = trees.bin_mapper.last_bins[feature] + 1
    has_orders = trees.category_order.size > 0
    positions = trees.category_order[:, start : start + n_bins].T if has_orders else np.arange(n_bins)[:, None]
    return np.where(positions == MISSING, np.nan, positions).astype(np.float32)


def n_category_orders(trees: Trees) -> int:
    """Count the matrix's columns for each categorical feature."""
    return trees.n_trees if trees.category_order.size else 1


def needs_own_vote(records: Array, trees: Trees) -> Array:
    """Say which records are of a leaf that needs a row of its own in the vote table."""
    if trees.majority:
        return np.zeros(len(records), bool)
    return np.asarray(is_leaf(records) & (records["value"] != 1))


def _matrix_columns(trees: Trees) -> tuple[Array, Array]:
    """Return each feature's column in the matrix for the first tree, and how far on the next tree's is."""
    is_categorical = trees.bin_mapper.category_starts != NUMERIC
    widths = np.where(is_categorical, n_category_orders(trees), 1)
    order = np.argsort(is_categorical, kind="stable")
    first_columns = np.empty_like(order)
    first_columns[order] = widths[order].cumsum() - widths[order]
    return first_columns, np.where(widths > 1, 1, 0)


def _comparisons(splits: Array, bin_mapper: BinMapper) -> tuple[Array, Array]:
    """Return each split's mode, and the threshold or position in a category order that it compares with."""
    last_left = last_left_bin(splits)
    only_missing = last_left == MISSING
    one_vs_rest = first_left_bin(splits) > MISSING + 1
    modes = np.select([only_missing, one_vs_rest], [_BELOW, _EQUAL], _AT_MOST)  # Not even -inf is below -inf.
    edges = thresholds(splits, bin_mapper)
    return modes.astype(np.uint8), np.where(np.isnan(edges), last_left, edges)


def _splits_and_children(records: Array, before: Counts) -> tuple[Array, Array, Array]:
    """Return a tree's splits, whether their children are leaves, and the children's numbers.

    The last two are `[left or right, split]`. ONNX numbers all the forest's splits, and apart from them its leaves.
    """
    splits = records[is_split(records)]
    if not len(splits):  # ONNX spells a lone leaf as a split with that leaf on both sides.
        return np.zeros(1, NODE), np.full((2, 1), True), np.full((2, 1), before.leaves)
    child_nodes = children(records)
    are_leaves = child_nodes[0] == NO_NODE
    numbers = np.where(are_leaves, before.leaves + are_leaves.cumsum(), before.splits + (~are_leaves).cumsum()) - 1
    split_children = child_nodes[:, ~are_leaves]
    return splits, are_leaves[split_children], numbers[split_children]


def _leaf_votes(records: Array, trees: Trees, first_vote: int) -> tuple[Array, Array]:
    """Return each leaf's row in the vote table, and the rows that this tree adds to it from `first_vote` on."""
    leaf_records = records[is_leaf(records)]
    leaves = node_numbers(leaf_records)[:-1]
    components = leaf_component(leaf_records)

    has_own_vote = np.bincount(leaves, needs_own_vote(leaf_records, trees)) > 0
    own_numbers = has_own_vote.cumsum() - 1
    in_own_vote = has_own_vote[leaves]
    own_votes = np.zeros((has_own_vote.sum(), trees.vote_width))
    own_votes[own_numbers[leaves[in_own_vote]], components[in_own_vote]] = leaf_records["value"][in_own_vote]

    first_records = np.flatnonzero(np.diff(leaves, prepend=-1))  # These hold the leaves' largest components.
    return np.where(has_own_vote, first_vote + own_numbers, components[first_records]), own_votes
