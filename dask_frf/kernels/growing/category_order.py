"""Order a feature's categories by their mean target, so that they can split like numbers.

With more than two classes, the order is along the first principal component of the class shares. Each tree orders the
categories from its own bag. One order for the whole forest would have seen every y, and would leak into the
out-of-bag score.
"""

import math

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.layouts import MISSING, NUMERIC, RARE, Array
from dask_frf.kernels.targets.compiled_target import CompiledTarget, NodeScratch, NodeTotals, new_node_scratch

MANY_CATEGORIES = 32  # In a feature with more, a category of fewer than MIN_ROWS is pooled with the RARE ones.
MIN_ROWS = 20
_PRIOR_ROWS = 10  # A category's mean is smoothed toward that of the bag by so many rows.
_POWER_STEPS = 10


def empty_category_sums(n_category_bins: int, target: CompiledTarget) -> Array:
    """Return zeros as `[statistic, bin of a categorical feature]`. The last statistic counts rows."""
    return np.zeros((target.n_statistics + 1, n_category_bins), np.int64)


def category_sum_bytes(n_category_bins: int, target: CompiledTarget) -> int:
    return n_category_bins * (target.n_statistics + 1) * np.dtype(np.int64).itemsize


@kernel
def sum_by_category(bins: Array, rows: Array, features: Array, target: CompiledTarget, sums: Array) -> None:
    """Add some ROWs to what `empty_category_sums` has made."""
    for k in range(len(features)):
        column, start = features[k]["column"], features[k]["category_start"]
        if start == NUMERIC:
            continue
        for i in range(len(rows)):
            category = uint64(start) + bins[rows[i]["index"], column]
            target.add_to_cells(rows[i], (category, category, category, category), 1, sums, 0)
            sums[len(sums) - 1, category] += 1


def order_categories(sums: Array, bounds: Array, target: CompiledTarget) -> Array:
    """Return a tree's own bin for each category. `bounds` separates the features in `sums`, which this overwrites."""
    scores = np.zeros(sums.shape[1])
    _score_categories(sums, bounds, target, new_node_scratch(target), np.empty((3, len(sums))), scores)
    starts = np.repeat(bounds[:-1], np.diff(bounds))
    order = np.empty(len(scores), np.uint16)
    order[np.lexsort((scores, starts))] = np.arange(len(scores)) - starts
    return np.where(scores == np.inf, order[starts + RARE], order)


@kernel
def _score_categories(
    all_sums: Array, bounds: Array, target: CompiledTarget, scratch: NodeScratch, vectors: Array, scores: Array
) -> None:
    """Give each category the number to sort it by. Missing values get -inf, and pooled categories get +inf."""
    axis, deviations, next_axis = vectors[0], vectors[1], vectors[2]
    for feature in range(len(bounds) - 1):
        start = bounds[feature]
        sums = all_sums[:, start : bounds[feature + 1]]
        _pool_rare_categories(sums)
        bag = _bag_totals(sums, target, scratch)
        scores[start + MISSING] = -np.inf
        if not bag.n_rows:  # The tree does not have this feature.
            continue
        _find_principal_axis(sums, bag, axis, deviations, next_axis)
        for category in range(RARE, sums.shape[1]):
            is_pooled = category != RARE and sums[len(sums) - 1, category] == 0
            scores[start + category] = np.inf if is_pooled else _project(sums, category, bag, axis, deviations)


@inlined
def _pool_rare_categories(sums: Array) -> None:
    row_counts = sums[len(sums) - 1]
    n_categories = len(row_counts) - RARE - 1
    min_rows = MIN_ROWS if n_categories > MANY_CATEGORIES else 1
    for category in range(RARE + 1, len(row_counts)):
        if row_counts[category] < min_rows:
            for statistic in range(len(sums)):
                sums[statistic, RARE] += sums[statistic, category]
                sums[statistic, category] = 0


@inlined
def _bag_totals(sums: Array, target: CompiledTarget, scratch: NodeScratch) -> NodeTotals:
    for statistic in range(len(sums)):
        scratch.totals[statistic] = 0
        for category in range(sums.shape[1]):
            scratch.totals[statistic] += sums[statistic, category]
    return target.node_totals(scratch.totals[len(sums) - 1], np.nan, scratch.totals, scratch.statistics)


@inlined
def _weight(sums: Array, category: int, bag: NodeTotals) -> int:
    weight = 0
    for k in range(bag.n_weights):
        weight += sums[bag.statistics[k], category]
    return weight


@inlined
def _project(sums: Array, category: int, bag: NodeTotals, axis: Array, deviations: Array) -> float:
    """Write how a category's smoothed means differ from the bag's to `deviations`, and return that along `axis`."""
    weight = _weight(sums, category, bag)
    smoothed_weight = weight + _PRIOR_ROWS * (bag.weight / bag.n_rows)
    first = 1 if bag.n_statistics == 2 else 0  # Of two, the first is the weight or follows from the second.
    projection = 0.0
    for k in range(first, bag.n_statistics):
        statistic = bag.statistics[k]
        deviations[k] = (sums[statistic, category] - weight * (bag.totals[statistic] / bag.weight)) / smoothed_weight
        projection += deviations[k] * axis[k]
    return projection


@inlined
def _find_principal_axis(sums: Array, bag: NodeTotals, axis: Array, deviations: Array, next_axis: Array) -> None:
    """Find the direction in which the categories' class shares differ most, by power iteration."""
    for k in range(bag.n_statistics):
        axis[k] = math.sqrt(k + 2)  # Any start will do that no symmetry makes orthogonal to the answer.
    if bag.n_statistics <= 2:
        return
    for _ in range(_POWER_STEPS):
        next_axis[:] = 0.0
        for category in range(RARE, sums.shape[1]):
            strength = _weight(sums, category, bag) * _project(sums, category, bag, axis, deviations)
            for k in range(bag.n_statistics):
                next_axis[k] += strength * deviations[k]
        largest = 0.0
        for k in range(bag.n_statistics):
            largest = max(largest, abs(next_axis[k]))
        if largest:
            for k in range(bag.n_statistics):
                axis[k] = next_axis[k] / largest
