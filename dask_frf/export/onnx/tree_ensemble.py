"""A forest as the arrays of ONNX's TreeEnsemble operator.

That operator has one number for each leaf, where ours may vote for many classes. So each tree is a
target of its own, and yields a row of a table of votes.

It reads a matrix with the numeric features first. Each categorical feature follows as its level's
rank, with a column for each tree that orders the levels its own way. So no split lists levels.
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
    splits: int
    leaves: int
    rows: int  # of the table of votes


def ensemble_of(trees: Trees) -> tuple[Ensemble, Array]:
    """The operator's attributes, and the table of votes. Its first rows are a whole vote for each output."""
    parts, tables, before = [], [np.eye(trees.vote_width)], Counts(0, 0, trees.vote_width)
    columns, strides = _columns(trees)
    for tree in range(trees.n_trees):
        records = fields(trees.nodes[slice(*trees.bounds[tree : tree + 2])], NODE)
        rows, table = _leaves(records, trees, before.rows)
        splits, links = records[is_split(records)], _links(records, before)
        if not len(splits):  # ONNX spells a lone leaf as a split with that leaf on both sides
            splits, links = np.zeros(1, NODE), [np.array([True]), np.array([before.leaves])] * 2
        reads = columns[splits["feature"]] + tree * strides[splits["feature"]]
        tests = _comparisons(splits, trees.bin_mapper)
        parts.append(([before.splits], reads, *tests, *links, np.full(len(rows), tree), rows))
        tables.append(table)
        before = Counts(before.splits + len(splits), before.leaves + len(rows), before.rows + len(table))
    return Ensemble(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(tables)


def category_order_of(trees: Trees, feature: int) -> Array:
    """What stands for a categorical feature in the matrix, as `[bin, column]`."""
    start, n_bins = trees.bin_mapper.category_starts[feature], trees.bin_mapper.last_bins[feature] + 1
    category_order = (
        trees.category_order[:, start : start + n_bins].T if trees.category_order.size else np.arange(n_bins)[:, None]
    )
    return np.where(category_order == MISSING, np.nan, category_order).astype(np.float32)


def n_orders(trees: Trees) -> int:
    """The matrix's columns for each categorical feature."""
    return trees.n_trees if trees.category_order.size else 1


def needs_a_row(records: Array, trees: Trees) -> Array:
    """Whether each record is a leaf's, and is other than a whole vote for one output."""
    return np.asarray(is_leaf(records) & (records["value"] != 1) & (not trees.majority))


def thresholds(splits: Array, bin_mapper: BinMapper) -> Array:
    """The cut above the last bin that goes left. It is infinite where only missing values are split off."""
    features, last = splits["feature"], last_left_bin(splits)
    found = np.where(last == MISSING, -np.inf, np.inf)
    numeric = bin_mapper.category_starts[features] == NUMERIC
    cut = numeric & (last > MISSING) & (last < bin_mapper.last_bins[features])
    found[cut] = bin_mapper.edges[bin_mapper.edge_bounds[features[cut]] + last[cut] - 1]
    return np.where(numeric, found, np.nan)


def _columns(trees: Trees) -> tuple[Array, Array]:
    """Each feature's column in the matrix for the first tree, and how far on the next tree's is."""
    categorical = trees.bin_mapper.category_starts != NUMERIC
    order, widths = np.argsort(categorical, kind="stable"), np.where(categorical, n_orders(trees), 1)
    columns = np.empty_like(order)
    columns[order] = widths[order].cumsum() - widths[order]
    return columns, widths > 1


def _comparisons(splits: Array, bin_mapper: BinMapper) -> tuple[Array, Array, Array]:
    """Each split's mode and threshold, and whether missing values go left."""
    edges, last = thresholds(splits, bin_mapper), last_left_bin(splits)
    only_missing, one_vs_rest = last == MISSING, first_left_bin(splits) > MISSING + 1
    modes = np.select([only_missing, one_vs_rest], [_BELOW, _EQUAL], _AT_MOST)  # not even -inf is below -inf
    return modes.astype(np.uint8), np.where(np.isnan(edges), last, edges), missing_goes_left(splits)


def _links(records: Array, before: Counts) -> list[Array]:
    """For the left children and then the right: whether each is a leaf, and its number among its kind."""
    sides = children(records)
    are_leaves = sides[0] == NO_NODE
    numbers = np.where(are_leaves, before.leaves + are_leaves.cumsum(), before.splits + (~are_leaves).cumsum()) - 1
    return [of_node[side] for side in sides[:, ~are_leaves] for of_node in (are_leaves, numbers)]


def _leaves(records: Array, trees: Trees, first_row: int) -> tuple[Array, Array]:
    """Each leaf's row in the table of votes, and the rows that this tree adds to it."""
    votes = records[is_leaf(records)]
    leaf, outputs = node_numbers(votes)[:-1], leaf_component(votes)
    favourites = np.flatnonzero(np.diff(leaf, prepend=-1))
    has_row = np.bincount(leaf, needs_a_row(votes, trees)) > 0
    own, listed = has_row.cumsum() - 1, has_row[leaf]
    table = np.zeros((has_row.sum(), trees.vote_width))
    table[own[leaf[listed]], outputs[listed]] = votes["value"][listed]
    return np.where(has_row, first_row + own, outputs[favourites]).astype(np.float64), table
