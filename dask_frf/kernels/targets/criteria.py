"""The formulas of the split criteria. Every test of which criterion is in use stands in this file.

The split search asks for a `statistic_score` for each statistic, and adds these up. `split_score` turns the sum into
what it maximises, and `gain_per_score` turns the best score into the fall in weighted impurity.

No formula is a default. Where a criterion has been left out, a kernel gives NaN and Python raises KeyError.
"""

import math

import numpy as np

from dask_frf.kernels.jit.compiler import inlined
from dask_frf.kernels.jit.lane_math import SMALL_SUM, left_and_right, log
from dask_frf.kernels.jit.lanes import Lanes, broadcast, where
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.targets.compiled_target import NodeTotals
from dask_frf.kernels.targets.criterion_names import ENTROPY, POISSON, SQUARED_ERROR

_LOG_2 = math.log(2)
_LOG_SPAN = 64.0  # A y whose logarithm is so far below that of the largest has a payload of 0.


# Scoring splits


@inlined
def statistic_score(criterion: int, left: Lanes, total: int, weights: tuple[Lanes, Lanes], node: NodeTotals) -> Lanes:
    """Return one statistic's part in the scores of some thresholds, or NaN for one that is not allowed.

    `left` has its sum on the left of each threshold, and `weights` has the weight of each side.
    """
    left_sum, right_sum = left_and_right(left, total, node.is_nonnegative & (node.weight < SMALL_SUM))
    left_weight, right_weight = weights
    if criterion == SQUARED_ERROR:
        # This is the difference of the means times both weights. Sums of squares would cancel.
        difference = left_sum * right_weight - right_sum * left_weight
        return difference * difference
    if criterion not in (ENTROPY, POISSON):
        return broadcast(np.nan)
    # Entropy and Poisson deviance have one formula between them.
    mean = total / node.weight
    score = _divergence(left_sum, left_weight, mean) + _divergence(right_sum, right_weight, mean)
    if criterion == POISSON:  # No side may predict 0.
        return where((left > 0) & (left < total), score, np.nan)
    return score


@inlined
def _divergence(side_sum: Lanes, side_weight: Lanes, node_mean: float) -> Lanes:
    """Return a side's sum times the logarithm of its mean over the node's mean, which is 0 for a sum of 0."""
    return where(side_sum > 0.0, side_sum * log(side_sum / (side_weight * node_mean)), 0.0)


@inlined
def split_score(criterion: int, summed: Lanes, weights: tuple[Lanes, Lanes]) -> Lanes:
    """Turn the sum of the statistics' scores into what orders a node's thresholds. It is never negative."""
    if criterion == SQUARED_ERROR:
        return summed / (weights[0] * weights[1])
    return where(summed < 0.0, broadcast(0.0), summed)  # Only rounding can make a gain negative.


@inlined
def gain_per_score(criterion: int, node: NodeTotals) -> tuple[int, float]:
    """Return the fall in weighted impurity for each unit of `split_score`, as a numerator and a denominator."""
    if criterion == SQUARED_ERROR:
        n_classes_per_score = 2 if node.n_weights == 2 else 1  # See `scores_two_classes_alike`.
        return n_classes_per_score, float(node.weight)
    if criterion == ENTROPY:
        return 1, _LOG_2
    return 1, 1.0 if criterion == POISSON else np.nan


@inlined
def scores_two_classes_alike(criterion: int) -> bool:
    """Say whether, in a node of two classes, both have the same `statistic_score`, so that one can be left out."""
    return criterion == SQUARED_ERROR


# Classification


def class_impurity(criterion: int, shares: Array) -> Array:
    """Return the impurity of nodes from their class shares, which are `[node, class]`."""
    from scipy.special import entr

    if criterion == ENTROPY:
        return np.asarray(entr(shares).sum(axis=1) / np.log(2))
    if criterion == SQUARED_ERROR:
        return np.asarray(1 - (shares**2).sum(axis=1))
    raise KeyError(criterion)


# Regression


def fixed_point_centre(criterion: int, median: float, lowest: float, highest: float) -> float:
    """Choose what is subtracted from y before it is summed, or refuse a y that the criterion cannot take."""
    if criterion == SQUARED_ERROR:
        return median
    if criterion != POISSON:
        raise KeyError(criterion)
    if lowest < 0:
        raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
    if highest == 0:
        raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")
    return 0.0  # The deviance takes logarithms of the sums themselves.


def gain_scale(criterion: int, scale: float) -> float:
    """Return what an impurity is multiplied by when y is multiplied by `scale`."""
    return {SQUARED_ERROR: scale * scale, POISSON: scale}[criterion]


@inlined
def impurity_term(criterion: int, payload: int, deviation: float) -> float:
    """Return a row's part in the sum that `leaf_impurity` needs. Its `deviation` from the centre is from -1 to 1."""
    if criterion == POISSON:
        return payload * (math.log(deviation) / _LOG_SPAN) if payload else 0.0
    return payload * deviation if criterion == SQUARED_ERROR else np.nan


@inlined
def leaf_impurity(criterion: int, weight: int, target_sum: float, impurity_sum: int, largest: float) -> float:
    """Return a leaf's weighted impurity in fixed point. A deviation of 1 is `largest` in fixed point."""
    if criterion == POISSON:
        return impurity_sum * _LOG_SPAN - target_sum * math.log(target_sum / weight / largest) if target_sum else 0.0
    return impurity_sum * largest - target_sum * target_sum / weight if criterion == SQUARED_ERROR else np.nan
