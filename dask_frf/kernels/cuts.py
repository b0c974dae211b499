"""Find the cuts between a column's bins, and put values into them. Values and cuts compare as float64."""

import math
from typing import NamedTuple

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


class Guide(NamedTuple):
    """Shortens the search for a value's bin: an even grid over each column, with as many cells as cuts."""

    origins: Array  # by column
    scales: Array
    below: Array  # the number of cuts in earlier cells; column j starts at `bounds[j] + j`


@inlined
def _cell(value: float, origin: float, scale: float, n_cells: int) -> int:
    """It never falls as the value grows, which is all that the search relies on. NaN gets cell 0."""
    place = (value - origin) * scale
    place = place if place > 0.0 else 0.0
    return np.uint64(np.int64(place if place < n_cells - 1 else n_cells - 1.0))


@kernel
def _fill_guide(all_cuts: Array, bounds: Array, guide: Guide) -> None:
    for j in range(len(bounds) - 1):
        cuts, below = all_cuts[bounds[j] : bounds[j + 1]], guide.below[bounds[j] + j : bounds[j + 1] + j + 1]
        if len(cuts):
            tail = len(cuts) >> 11  # outliers would crowd all other cuts into one cell
            origin, scale = cuts[tail], len(cuts) / (cuts[len(cuts) - 1 - tail] - cuts[tail])
            guide.origins[j], guide.scales[j] = origin, scale
            for k in range(len(cuts)):
                below[_cell(cuts[k], origin, scale, len(cuts)) + np.uint64(1)] += 1
            for cell in range(len(cuts)):
                below[cell + 1] += below[cell]


def guide_to(cuts: Array, bounds: Array) -> Guide:
    n_columns = len(bounds) - 1
    guide = Guide(np.zeros(n_columns), np.zeros(n_columns), np.zeros(len(cuts) + n_columns, np.uint16))
    _fill_guide(cuts, bounds, guide)
    return guide


@inlined
def _count_cuts_below(values: Array, cuts: Array, below: Array, origin: float, scale: float, found: Array) -> None:
    """A binary search without branches, over as many cuts as the fullest of the values' cells has."""
    crowd = 0
    for i in range(len(values)):
        cell = _cell(values[i], origin, scale, len(cuts))
        found[i], crowd = below[cell], max(crowd, np.int64(below[cell + np.uint64(1)]) - np.int64(below[cell]))
    for i in range(len(values)):
        found[i] = min(found[i], np.uint64(len(cuts) - crowd))
    size = np.uint64(crowd + 1)
    while size > 1:
        half = size >> np.uint64(1)
        for i in range(len(values)):
            found[i] += half * np.uint64(cuts[found[i] + half - np.uint64(1)] < values[i])
        size -= half


@kernel
def _to_bins(
    values: Array, all_cuts: Array, bounds: Array, guide: Guide, batch: Array, found: Array, out: Array
) -> None:
    n_rows, n_columns = values.shape
    strip = max(_ABREAST, (1 << 17) // n_columns)  # few enough rows to stay in the cache for every column
    for top in range(0, n_rows, strip):
        for j in range(n_columns):
            cuts, below = all_cuts[bounds[j] : bounds[j + 1]], guide.below[bounds[j] + j :]
            for first in range(top, min(top + strip, n_rows), _ABREAST):
                size = min(_ABREAST, top + strip - first, n_rows - first)
                for i in range(size):
                    batch[i], found[i] = values[np.uint64(first + i), j], 0
                if len(cuts):
                    _count_cuts_below(batch[:size], cuts, below, guide.origins[j], guide.scales[j], found)
                for i in range(size):
                    out[np.uint64(first + i), j] = found[i] + np.uint64(1) if batch[i] == batch[i] else MISSING


def to_bins(values: Array, cuts: Array, bounds: Array, guide: Guide, out: Array) -> None:
    """Bin `values[row, j]` by `cuts[bounds[j]:bounds[j + 1]]`. Bins count from 1; a value on a cut goes below it."""
    _to_bins(values, cuts, bounds, guide, np.empty(_ABREAST), np.empty(_ABREAST, np.uint64), out)
