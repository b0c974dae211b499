"""Order a categorical feature's levels by their targets, so that they can split like numbers.

Each tree orders them from its own in-bag rows. One order for the whole forest would have seen every
label, and so would leak into the out-of-bag score.
"""

import math

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.layouts import MISSING, NUMERIC, RARE, SQUARES, Array, TreeParams
from dask_frf.kernels.targets.criteria import Node, add_row, channel_count, describe

MANY_CATEGORIES = 32  # past this, a level needs MIN_ROWS for a place of its own: the rest are pooled with RARE
MIN_ROWS = 20
PRIOR_ROWS = 10  # a level's mean is smoothed toward the tree's by this many rows
_POWER_STEPS = 10


@kernel
def sum_by_category(bins: Array, rows: Array, features: Array, params: TreeParams, sums: Array) -> None:
    """Add rows to `sums[channel, level]`, whose last channel counts them."""
    for k in range(len(features)):
        column, start = features[k]["column"], features[k]["ranks"]
        for i in range(len(rows) if start != NUMERIC else 0):
            level = uint64(start) + bins[rows[i]["index"], column]
            add_row(rows[i], (level, level, level, level), 1, params, sums, 0)
            sums[len(sums) - 1, level] += 1


@inlined
def _weight(sums: Array, level: int, tree: Node) -> int:
    weight = 0
    for k in range(tree.n_weighing):
        weight += sums[tree.channels[k], level]
    return weight


@inlined
def _project(sums: Array, level: int, tree: Node, axis: Array, lean: Array) -> float:
    """Write how the level's smoothed means differ from the tree's to `lean`; return that along `axis`."""
    weight, along = _weight(sums, level, tree), 0.0
    smoothed = weight + PRIOR_ROWS * (tree.weight / tree.rows)
    for k in range(tree.first_scored, tree.n_channels):
        channel = tree.channels[k]
        lean[k] = (sums[channel, level] - weight * (tree.totals[channel] / tree.weight)) / smoothed
        along += lean[k] * axis[k]
    return along


@inlined
def _principal_axis(sums: Array, tree: Node, axis: Array, lean: Array, pull: Array) -> None:
    """The direction in which the levels' class shares differ most, by power iteration."""
    for k in range(tree.n_channels):
        axis[k] = math.sqrt(k + 2)  # any start will do that no symmetry makes orthogonal to the answer
    for _ in range(_POWER_STEPS if tree.n_channels > 2 else 0):
        for k in range(tree.n_channels):
            pull[k] = 0.0
        for level in range(RARE, sums.shape[1]):
            strength = _weight(sums, level, tree) * _project(sums, level, tree, axis, lean)
            for k in range(tree.n_channels):
                pull[k] += strength * lean[k]
        longest = 0.0
        for k in range(tree.n_channels):
            longest = max(longest, abs(pull[k]))
        for k in range(tree.n_channels if longest else 0):
            axis[k] = pull[k] / longest


@inlined
def _pool(sums: Array) -> None:
    rows = sums[len(sums) - 1]
    needed = MIN_ROWS if len(rows) - RARE - 1 > MANY_CATEGORIES else 1
    for level in range(RARE + 1, len(rows)):
        for channel in range(len(sums) if rows[level] < needed else 0):
            sums[channel, RARE] += sums[channel, level]
            sums[channel, level] = 0


@kernel
def _score_levels(
    all_sums: Array, bounds: Array, params: TreeParams, words: Array, floats: Array, scores: Array
) -> None:
    totals, channels = words[0], words[1].view(np.uint32)
    for feature in range(len(bounds) - 1):
        start = bounds[feature]
        sums = all_sums[:, start : bounds[feature + 1]]
        _pool(sums)
        for channel in range(len(sums)):
            totals[channel] = 0
            for level in range(sums.shape[1]):
                totals[channel] += sums[channel, level]
        tree = describe(totals[len(sums) - 1], np.nan, totals, params, channels, 0)
        _principal_axis(sums, tree, floats[0], floats[1], floats[2])
        scores[start + MISSING] = -np.inf
        for level in range(RARE, sums.shape[1] if tree.rows else 0):
            pooled = level != RARE and sums[len(sums) - 1, level] == 0
            scores[start + level] = np.inf if pooled else _project(sums, level, tree, floats[0], floats[1])


def order_categories(sums: Array, bounds: Array, params: TreeParams) -> Array:
    """A tree's bin for each level, from its tallies, which are used up. `bounds` separates the features."""
    channels = channel_count(params) + 1
    scores = np.zeros(sums.shape[1])
    params = params._replace(criterion=SQUARES)  # the order is by means, whatever the criterion
    _score_levels(sums, bounds, params, np.empty((2, channels), np.int64), np.empty((3, channels)), scores)
    starts = np.repeat(bounds[:-1], np.diff(bounds))
    category_order = np.empty(len(scores), np.uint16)
    category_order[np.lexsort((scores, starts))] = np.arange(len(scores)) - starts
    return np.where(scores == np.inf, category_order[starts + RARE], category_order)
