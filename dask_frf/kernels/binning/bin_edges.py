"""Find the cuts between a column's bins."""

import math
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.jit.lanes import WORD_LANES, Lanes, broadcast, load, lowest, store, where
from dask_frf.kernels.layouts import Array

_BATCH = 128
_SINGLE_PRECISION = 2.0**-23
_HALF_A_SINGLE_STEP = 2**28  # in float64 steps


class BinCount(NamedTuple):
    most: int
    square_root: bool  # the paper's rule: no more than the square root of the number of distinct values


def no_extremes(n_columns: int) -> Array:
    """Room for each column's lowest value, its lowest above 0, and the same of its negation."""
    return np.full((4, n_columns), np.inf)


@inlined
def _lower(values: Lanes, least: Lanes) -> Lanes:
    return where(values < least, values, least)  # NaN compares false


@inlined
def _widen(batch: Array, size: int, j: int, extremes: Array) -> None:
    store(batch, size, np.nan)
    for k, sign in (0, 1.0), (2, -1.0):
        least, least_above = broadcast(extremes[k, j]), broadcast(extremes[k + 1, j])
        for start in range(0, size, WORD_LANES):
            values = load(batch, start) * sign
            least, least_above = _lower(values, least), _lower(where(values > 0.0, values, np.inf), least_above)
        extremes[k, j], extremes[k + 1, j] = lowest(least), lowest(least_above)


@kernel
def _widen_dense(values: Array, batch: Array, extremes: Array) -> None:
    for top in range(0, len(values), _BATCH):  # which suits both memory orders
        size = min(_BATCH, len(values) - top)
        for j in range(values.shape[1]):
            for i in range(size):
                batch[i] = values[uint64(top + i), j]
            _widen(batch, size, j, extremes)


@kernel
def _widen_sparse(data: Array, starts: Array, n_rows: int, batch: Array, extremes: Array) -> None:
    for j in range(len(starts) - 1):
        batch[0] = 0.0
        _widen(batch, int(starts[j + 1] - starts[j] < n_rows), j, extremes)
        for first in range(starts[j], starts[j + 1], _BATCH):
            size = min(_BATCH, starts[j + 1] - first)
            for i in range(size):
                batch[i] = data[uint64(first + i)]
            _widen(batch, size, j, extremes)


def find_extremes(values: Any) -> Array:
    """Of an array or a sparse matrix."""
    batch, extremes = np.empty(_BATCH + WORD_LANES), no_extremes(values.shape[1])
    if isinstance(values, np.ndarray):
        _widen_dense(values, batch, extremes)
    else:
        columns = values.tocsc()
        _widen_sparse(columns.data, columns.indptr, values.shape[0], batch, extremes)
    return extremes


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
    """Return a cut near the middle of two values that a value and its float32 copy lie on the same side of.

    The exact middle of two round decimals is a round decimal too, and its copy is a little above or below it.
    """
    middle = lower / 2 + upper / 2
    if not lower <= middle < upper:  # neighbouring floats and infinities have no middle
        return lower
    if middle == np.float32(middle) and middle * 4 == np.floor(middle * 4):  # such as 1.5, which rounds to itself
        return middle
    # The margin covers the rounding of the two values, so that training on their copies gives the same sides.
    single = np.float32(middle + max(abs(lower), abs(upper)) * _SINGLE_PRECISION)
    boundary = _stepped(np.float64(single), _HALF_A_SINGLE_STEP)
    cut = _stepped(boundary, 0 if np.float32(boundary) == single else -1)  # the last value that rounds to `single`
    return cut if lower <= cut < upper else middle


@inlined
def _stepped(value: float, steps: int) -> float:
    """Move up by some float64 steps. Calls to `nextafter` would slow a short fit by a tenth."""
    bits = np.float64(value).view(np.int64)
    return float(np.int64(bits + (steps if value >= 0 else -steps)).view(np.float64))


@inlined
def _equal_frequency(values: Array, counts: Array, n_bins: int, edges: Array) -> int:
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
            edges[found] = _halfway(values[i], values[i + 1])
            rows_left, size, found = rows_left - size, 0, found + 1
    return found


@kernel
def _find_cuts(ordered: Array, bins: BinCount, values: Array, counts: Array, edges: Array, sizes: Array) -> int:
    total = 0
    for j in range(len(ordered)):
        distinct = _count_distinct(ordered[j], values, counts)
        n_bins = min(max(int(math.sqrt(distinct)), 2), bins.most) if bins.square_root else bins.most
        sizes[j] = _equal_frequency(values[:distinct], counts[:distinct], n_bins, edges[total:])
        total += sizes[j]
    return total


def find_bin_edges(sample: Array, bins: BinCount) -> tuple[Array, Array]:
    """Equal-frequency cuts for `sample[row, column]`, end to end, and the number in each column."""
    ordered = np.array(sample.T, np.promote_types(sample.dtype, np.float32), order="C")
    ordered.sort()
    room = ordered.shape[1]
    edges, sizes = np.empty(len(ordered) * room), np.empty(len(ordered), np.int64)
    total = _find_cuts(ordered, bins, np.empty(room), np.empty(room, np.int64), edges, sizes)
    return edges[:total].copy(), sizes
