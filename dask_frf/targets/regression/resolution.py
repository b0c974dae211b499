"""Refuse regression targets that the fixed-point sums could not tell apart."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array

_SMALLEST_RANGE = 1e-100  # The squares of smaller differences are lost.
_GAP = 1e6  # how many times farther out than all the others a fill value lies
_HUGE = 1e9  # A value that large is a fill value even beside only two others.
_MANY = 8  # distinct values. Fewer may be one value with rounding errors.
_MOST_COMPARED = 16_384  # distinct targets, evenly spaced in rank, to bound the memory
_FEWEST_STEPS = 256  # of the fixed point, across the other targets


class Outlier(NamedTuple):
    """The farthest of a few targets that lie very far from all the others."""

    value: float
    lowest: float  # of most of the others
    highest: float


def check_range(lowest: float, highest: float) -> None:
    if 0 < highest - lowest < _SMALLEST_RANGE:
        raise ValueError(f"The values of y differ by less than {_SMALLEST_RANGE:g}, which is the limit. Rescale them.")


def find_outlier(targets: Array) -> Outlier | None:
    """Look for a gap between most of the distinct targets and the rest. A fill value counts once, however common."""
    distinct = np.unique(targets)
    evenly_spaced = np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_COMPARED)).round().astype(int)
    distinct = distinct[evenly_spaced]
    typical = distinct[np.argsort(np.abs(distinct))[(len(distinct) - 1) // 2]]  # It has the median size.

    # Going out from there, find the first value in the outer half whose successor is vastly farther away.
    nearest_first = distinct[np.argsort(np.abs(distinct - typical))]
    distances = np.abs(nearest_first - typical)
    half = max(len(distinct) // 2, 1)
    before_gaps = half + np.flatnonzero(distances[half + 1 :] > _GAP * distances[half:-1])
    if not len(before_gaps):
        return None
    others, value = nearest_first[: before_gaps[0] + 1], float(nearest_first[-1])
    # A few values that differ only by rounding, such as 0 and 1e-17 beside 1, are one value.
    if len(others) < _MANY and abs(value) < _HUGE:
        return None
    # Their own extremes may be smaller fill values, such as -9999.
    lowest, highest = np.quantile(others, [0.1, 0.9], method="nearest")
    return Outlier(value, float(lowest), float(highest))


def check_resolution(outlier: Outlier | None, steps_per_unit: float) -> None:
    """Refuse an outlier that leaves the others too few steps of fixed point, given the steps in one unit of y."""
    if outlier and (outlier.highest - outlier.lowest) * steps_per_unit < _FEWEST_STEPS:
        raise ValueError(
            f"y has the value {outlier.value:g}, beside which most of its others, from {outlier.lowest:g} to "
            f"{outlier.highest:g}, cannot be told apart. If it stands for a missing value, drop those rows. "
            "Otherwise clip or transform y."
        )
