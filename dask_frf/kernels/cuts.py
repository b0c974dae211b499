"""Find the cuts between a column's bins, and put values into them. Values and cuts compare as float64."""

import math

import numpy as np

from dask_frf.kernels.compiler import inlined, kernel
from dask_frf.kernels.records import MISSING, Array

SQUARE_ROOT = 0  # in place of a number of bins: the square root of the number of distinct values
_ABREAST = 64  # searches that advance together, so that their loads overlap


@kernel
def widen_extremes(values: Array, least: Array, most: Array) -> None:
    """Stretch each column's extremes to cover `values`. NaN compares false, and so is passed over."""
    if values.strides[0] < values.strides[1]:
        for j in range(values.shape[1]):
            low, high = least[j], most[j]
            for i in range(values.shape[0]):
                low = values[i, j] if values[i, j] < low else low
                high = values[i, j] if values[i, j] > high else high
            least[j], most[j] = low, high
    else:
        for i in range(values.shape[0]):
            for j in range(values.shape[1]):
                least[j] = values[i, j] if values[i, j] < least[j] else least[j]
                most[j] = values[i, j] if values[i, j] > most[j] else most[j]


@inlined
def _count_distinct(ordered: Array, least: float, most: float, values: Array, counts: Array) -> int:
    """List the distinct values with their counts. The column's extremes join a sample that missed them."""
    if least > most:
        return 0
    values[0], counts[0], last = least, 0, 0
    for i in range(len(ordered)):
        if ordered[i] != ordered[i]:
            break
        if ordered[i] != values[last]:
            last += 1
            values[last], counts[last] = ordered[i], 0
        counts[last] += 1
    counts[0] = max(counts[0], 1)
    if most != values[last]:
        last += 1
        values[last], counts[last] = most, 1
    return last + 1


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
def _find_cuts(
    ordered: Array, least: Array, most: Array, max_bins: int, values: Array, counts: Array, cuts: Array, sizes: Array
) -> int:
    total = 0
    for j in range(len(ordered)):
        distinct = _count_distinct(ordered[j], least[j], most[j], values, counts)
        n_bins = max(int(math.sqrt(distinct)), 2) if max_bins == SQUARE_ROOT else max_bins
        sizes[j] = _equal_frequency(values[:distinct], counts[:distinct], n_bins, cuts[total:])
        total += sizes[j]
    return total


def find_cuts(sample: Array, least: Array, most: Array, max_bins: int) -> tuple[Array, Array]:
    """Equal-frequency cuts for `sample[row, column]`, end to end, and the number in each column."""
    ordered = np.array(sample.T, np.promote_types(sample.dtype, np.float32), order="C")
    ordered.sort()
    room = ordered.shape[1] + 2
    cuts, sizes = np.empty(len(ordered) * room), np.empty(len(ordered), np.int64)
    total = _find_cuts(ordered, least, most, max_bins, np.empty(room), np.empty(room, np.int64), cuts, sizes)
    return cuts[:total].copy(), sizes


@inlined
def _count_cuts_below(values: Array, cuts: Array, found: Array) -> None:
    """A binary search without branches."""
    for i in range(len(values)):
        found[i] = 0
    size = np.uint64(len(cuts) + 1)
    while size > 1:
        half = size >> np.uint64(1)
        for i in range(len(values)):
            found[i] += half * np.uint64(cuts[found[i] + half - np.uint64(1)] < values[i])
        size -= half


@kernel
def _to_bins(values: Array, cuts: Array, starts: Array, batch: Array, found: Array, out: Array) -> None:
    n_rows, n_columns = values.shape
    strip = max(_ABREAST, (1 << 17) // n_columns)  # few enough rows to stay in the cache for every column
    for top in range(0, n_rows, strip):
        for j in range(n_columns):
            for first in range(top, min(top + strip, n_rows), _ABREAST):
                size = min(_ABREAST, top + strip - first, n_rows - first)
                for i in range(size):
                    batch[i] = values[np.uint64(first + i), j]
                _count_cuts_below(batch[:size], cuts[starts[j] : starts[j + 1]], found)
                for i in range(size):
                    out[np.uint64(first + i), j] = found[i] + np.uint64(1) if batch[i] == batch[i] else MISSING


def to_bins(values: Array, cuts: Array, starts: Array, out: Array) -> None:
    """Bin `values[row, j]` by `cuts[starts[j]:starts[j + 1]]`. Bins count from 1; a value on a cut goes below it."""
    _to_bins(values, cuts, starts, np.empty(_ABREAST), np.empty(_ABREAST, np.uint64), out)
