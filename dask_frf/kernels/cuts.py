"""Find the cuts between a column's bins."""

import math
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.compiler import inlined, kernel, uint64
from dask_frf.kernels.records import Array

_STRIP = 64


class BinCount(NamedTuple):
    most: int
    square_root: bool  # the paper's rule: no more than the square root of the number of distinct values


def no_extremes(n_columns: int) -> Array:
    """Room for each column's lowest value, its lowest above 0, and the same of its negation."""
    return np.full((4, n_columns), np.inf)


@inlined
def _widen(value: float, j: int, extremes: Array) -> None:
    for k, candidate in enumerate((value, value if value > 0 else np.inf, -value, -value if value < 0 else np.inf)):
        extremes[k, j] = candidate if candidate < extremes[k, j] else extremes[k, j]  # NaN compares false


@kernel
def widen_extremes(values: Array, extremes: Array) -> None:
    for top in range(0, len(values), _STRIP):  # in strips, which suits both memory orders
        for first in range(0, values.shape[1], 8 * _STRIP):
            for i in range(top, min(top + _STRIP, len(values))):
                for j in range(uint64(first), uint64(min(first + 8 * _STRIP, values.shape[1]))):
                    _widen(np.float64(values[i, j]), j, extremes)


@kernel
def widen_sparse_extremes(data: Array, columns: Array, extremes: Array) -> None:
    for i in range(len(data)):
        _widen(np.float64(data[i]), columns[i], extremes)


def extreme_rows(extremes: Array) -> Array:
    """The extremes as four rows of the table, with NaN where a column has no such value."""
    return np.where(extremes == np.inf, np.nan, extremes * np.array([[1], [1], [-1], [-1]]))


@inlined
def _count_distinct(ordered: Array, values: Array, counts: Array) -> int:
    found = 0
    for i in range(len(ordered)):
        if ordered[i] != ordered[i]:
            break
        if i == 0 or ordered[i] != ordered[i - 1]:
            values[found], counts[found] = ordered[i] + 0.0, 0  # the sum drops the sign of a zero
            found += 1
        counts[found - 1] += 1
    return found


@inlined
def _halfway(lower: float, upper: float) -> float:
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower  # neighbouring floats and infinities have no middle


@inlined
def _equal_frequency(values: Array, counts: Array, n_bins: int, cuts: Array) -> int:
    """The paper's Algorithm 1, where a heavy value also ends the bin before it."""
    one_each = len(values) <= n_bins
    rows_left = size = found = 0
    for i in range(len(counts)):
        rows_left += counts[i]
    for i in range(len(values) - 1):
        size += counts[i]
        bins_left = n_bins - found
        full = max(size, counts[i + 1]) * bins_left >= rows_left
        if one_each or (full and bins_left > 1):
            cuts[found] = _halfway(values[i], values[i + 1])
            rows_left, size, found = rows_left - size, 0, found + 1
    return found


@kernel
def _find_cuts(ordered: Array, bins: BinCount, values: Array, counts: Array, cuts: Array, sizes: Array) -> int:
    total = 0
    for j in range(len(ordered)):
        distinct = _count_distinct(ordered[j], values, counts)
        n_bins = min(max(int(math.sqrt(distinct)), 2), bins.most) if bins.square_root else bins.most
        sizes[j] = _equal_frequency(values[:distinct], counts[:distinct], n_bins, cuts[total:])
        total += sizes[j]
    return total


def find_cuts(sample: Array, bins: BinCount) -> tuple[Array, Array]:
    """Equal-frequency cuts for `sample[row, column]`, end to end, and the number in each column."""
    ordered = np.array(sample.T, np.promote_types(sample.dtype, np.float32), order="C")
    ordered.sort()
    room = ordered.shape[1]
    cuts, sizes = np.empty(len(ordered) * room), np.empty(len(ordered), np.int64)
    total = _find_cuts(ordered, bins, np.empty(room), np.empty(room, np.int64), cuts, sizes)
    return cuts[:total].copy(), sizes
