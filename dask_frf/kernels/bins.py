"""Put values into bins. Values and cuts compare as float64."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.records import MISSING, Array

_ABREAST = 64  # searches that advance together, so that their loads overlap


class Guide(NamedTuple):
    """The cuts, and what shortens a search in them: an even grid over each column, with as many cells as cuts."""

    cuts: Array
    bounds: Array  # column j has `cuts[bounds[j]:bounds[j + 1]]`
    origins: Array  # by column
    scales: Array
    below: Array  # the number of cuts in earlier cells; column j starts at `bounds[j] + j`


@inlined
def _cell(value: float, origin: float, scale: float, n_cells: int) -> int:
    """It never falls as the value grows, which is all that the search relies on. NaN gets cell 0."""
    place = (value - origin) * scale
    place = place if place > 0.0 else 0.0
    return uint64(int64(place if place < n_cells - 1 else n_cells - 1.0))


@kernel
def _fill_guide(guide: Guide) -> None:
    all_cuts, bounds = guide.cuts, guide.bounds
    for j in range(len(bounds) - 1):
        cuts, below = all_cuts[bounds[j] : bounds[j + 1]], guide.below[bounds[j] + j : bounds[j + 1] + j + 1]
        if len(cuts):
            tail = len(cuts) >> 11  # outliers would crowd all other cuts into one cell
            origin, scale = cuts[tail], len(cuts) / (cuts[len(cuts) - 1 - tail] - cuts[tail])
            guide.origins[j], guide.scales[j] = origin, scale
            for k in range(len(cuts)):
                below[_cell(cuts[k], origin, scale, len(cuts)) + uint64(1)] += 1
            for cell in range(len(cuts)):
                below[cell + 1] += below[cell]


def guide_to(cuts: Array, bounds: Array) -> Guide:
    n_columns = len(bounds) - 1
    guide = Guide(cuts, bounds, np.zeros(n_columns), np.zeros(n_columns), np.zeros(len(cuts) + n_columns, np.uint16))
    _fill_guide(guide)
    return guide


@inlined
def _count_cuts_below(values: Array, cuts: Array, below: Array, origin: float, scale: float, found: Array) -> None:
    """A binary search without branches, over as many cuts as the fullest of the values' cells has."""
    crowd = 0
    for i in range(len(values)):
        cell = _cell(values[i], origin, scale, len(cuts))
        found[i], crowd = below[cell], max(crowd, int64(below[cell + uint64(1)]) - int64(below[cell]))
    for i in range(len(values)):
        found[i] = min(found[i], uint64(len(cuts) - crowd))
    size = uint64(crowd + 1)
    while size > 1:
        half = size >> uint64(1)
        for i in range(len(values)):
            found[i] += half * uint64(cuts[found[i] + half - uint64(1)] < values[i])
        size -= half


@inlined
def _bin_batch(batch: Array, j: int, guide: Guide, found: Array) -> None:
    cuts = guide.cuts[guide.bounds[j] : guide.bounds[j + 1]]
    if len(cuts):
        _count_cuts_below(batch, cuts, guide.below[guide.bounds[j] + j :], guide.origins[j], guide.scales[j], found)
    for i in range(len(batch)):
        found[i] = (found[i] if len(cuts) else uint64(0)) + uint64(1) if batch[i] == batch[i] else MISSING


@kernel
def _to_bins(values: Array, guide: Guide, batch: Array, found: Array, out: Array) -> None:
    n_rows, n_columns = values.shape
    strip = max(_ABREAST, (1 << 17) // n_columns)  # few enough rows to stay in the cache for every column
    for top in range(0, n_rows, strip):
        for j in range(n_columns):
            for first in range(top, min(top + strip, n_rows), _ABREAST):
                size = min(_ABREAST, top + strip - first, n_rows - first)
                for i in range(size):
                    batch[i] = values[uint64(first + i), j]
                _bin_batch(batch[:size], j, guide, found)
                for i in range(size):
                    out[uint64(first + i), j] = found[i]


def to_bins(values: Array, guide: Guide, out: Array) -> None:
    """Bins count from 1, and a value on a cut goes below it."""
    _to_bins(values[: len(out)], guide, np.empty(_ABREAST), np.empty(_ABREAST, np.uint64), out)


@kernel
def _sparse_to_bins(data: Array, rows: Array, starts: Array, guide: Guide, found: Array, out: Array) -> None:
    for j in range(len(starts) - 1):
        for first in range(starts[j], starts[j + 1], _ABREAST):
            batch = data[first : min(first + _ABREAST, starts[j + 1])]
            _bin_batch(batch, j, guide, found)
            for i in range(len(batch)):
                out[rows[first + i], j] = found[i]


def sparse_to_bins(data: Array, rows: Array, starts: Array, guide: Guide, out: Array) -> None:
    """As `to_bins`, for the three arrays of a matrix in compressed columns."""
    to_bins(np.zeros((1, out.shape[1])), guide, out[:1])
    out[1:] = out[:1]
    _sparse_to_bins(data.astype(np.float64), rows, starts, guide, np.empty(_ABREAST, np.uint64), out)
