"""Put values into bins. The result is as if values and cuts compared as float64."""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.jit.lanes import LANE_BYTES, count, load
from dask_frf.kernels.layouts import MISSING, Array, Record

_ABREAST = 256  # searches that advance together, so that their loads overlap

# Where a column's `n_edges` and `n_cells` start, its grid, and the most cuts that one of its cells has.
_COLUMN = np.dtype(
    [(name, "i8") for name in ("cuts", "n_cuts", "cells", "n_cells", "crowd")] + [("origin", "f8"), ("scale", "f8")]
)


class EdgeIndex(NamedTuple):
    """The cuts, and what shortens a search in them: an even grid over each column, with a few cuts to a cell."""

    edges: Array  # in the values' precision; lanes of infinity follow each column's
    columns: Array
    below: Array  # [cell]: the column's cuts in earlier cells


def is_single(dtype: np.dtype[Any]) -> bool:
    """Whether float32 holds all such values, which halves their guide."""
    return bool(np.can_cast(dtype, np.float32))


@inlined
def _cell(value: float, origin: float, scale: float, n_cells: int) -> int:
    """It never falls as the value grows, which is all that the search relies on. NaN gets cell 0."""
    place = (value - origin) * scale
    place = place if place > 0.0 else 0.0
    return np.int32(place if place < n_cells - 1 else n_cells - 1.0)  # type: ignore[return-value]


@inlined
def _draw_grid(edges: Array, column: Record, below: Array) -> None:
    tail = len(edges) >> 13  # outliers would crowd all other cuts into one cell
    origin, n_cells = edges[tail], column["n_cells"]
    column["origin"], column["scale"] = origin, n_cells / (np.float64(edges[len(edges) - 1 - tail]) - origin)
    for k in range(len(edges)):
        below[uint64(_cell(edges[k], column["origin"], column["scale"], n_cells))] += 1
    total = 0
    for cell in range(n_cells):
        column["crowd"] = max(column["crowd"], below[cell])
        below[cell], total = total, total + below[cell]


@kernel
def _fill_guide(exact: Array, guide: EdgeIndex) -> None:
    first = 0
    for j in range(len(guide.columns)):
        column = guide.columns[j]
        edges = guide.edges[column["cuts"] : column["cuts"] + column["n_cuts"]]
        for k in range(len(edges)):
            edges[k] = exact[first + k]
            if edges[k] > exact[first + k]:  # rounded down, a cut has the same values above it
                edges[k] = np.nextafter(edges[k], np.float32(-np.inf))
        first += len(edges)
        if column["n_cells"]:
            _draw_grid(edges, column, guide.below[column["cells"] :])


def build_edge_index(edges: Array, bounds: Array, single: bool) -> EdgeIndex:
    """Column j has `edges[bounds[j]:bounds[j + 1]]`."""
    dtype, columns = np.dtype(np.float32 if single else np.float64), np.zeros(len(bounds) - 1, _COLUMN)
    lanes, n_edges = LANE_BYTES // dtype.itemsize, np.diff(bounds)
    n_cells = np.where(n_edges > lanes, 8 * n_edges // lanes, 0)
    columns["cuts"], columns["n_cuts"] = bounds[:-1] + lanes * np.arange(len(columns)), n_edges
    columns["cells"], columns["n_cells"] = n_cells.cumsum() - n_cells, n_cells
    guide = EdgeIndex(
        np.full(len(edges) + lanes * len(columns), np.inf, dtype), columns, np.zeros(n_cells.sum(), np.uint16)
    )
    _fill_guide(edges, guide)
    return guide


@inlined
def _narrow_down(values: Array, edges: Array, column: Record, below: Array, found: Array) -> None:
    """Find where one load of lanes has each value's place among the cuts, without a branch."""
    origin, scale, n_cells, size = column["origin"], column["scale"], column["n_cells"], column["crowd"]
    for i in range(len(values)):
        found[i] = _cell(values[i], origin, scale, n_cells)
    last = np.uint32(column["n_cuts"] - size)
    for i in range(len(values)):
        found[i] = min(below[found[i]], last)
    while size > LANE_BYTES // edges.itemsize:
        half = size >> 1
        for i in range(len(values)):
            found[i] += half * (edges[uint64(found[i] + half - 1)] < values[i])
        size -= half


@inlined
def _bin_batch(values: Array, j: int, guide: EdgeIndex, found: Array, out: Array) -> None:
    column = guide.columns[j]
    edges, has_grid = guide.edges[column["cuts"] :], column["n_cells"] > 0
    if has_grid:
        _narrow_down(values, edges, column, guide.below[column["cells"] :], found)
    for i in range(len(values)):
        start = int64(found[i]) if has_grid else 0
        bin_ = start + count(load(edges, start) < values[i]) + 1
        out[i] = bin_ if values[i] == values[i] else MISSING


@kernel
def _to_bins(values: Array, guide: EdgeIndex, batch: Array, found: Array, out: Array) -> None:
    for top in range(0, len(values), _ABREAST):
        size = min(_ABREAST, len(values) - top)
        for j in range(values.shape[1]):
            for i in range(size):
                batch[i] = values[uint64(top + i), j]
            _bin_batch(batch[:size], j, guide, found, out[top:, j])


def _scratch(guide: EdgeIndex) -> tuple[Array, Array]:
    return np.empty(_ABREAST, guide.edges.dtype), np.empty(_ABREAST, np.uint32)


def to_bins(values: Array, guide: EdgeIndex, out: Array) -> None:
    """Bins count from 1, and a value on a cut goes below it."""
    _to_bins(values[: len(out)], guide, *_scratch(guide), out)


@kernel
def _sparse_to_bins(data: Array, rows: Array, starts: Array, guide: EdgeIndex, found: Array, out: Array) -> None:
    for j in range(len(starts) - 1):
        for first in range(starts[j], starts[j + 1], _ABREAST):
            batch = data[first : min(first + _ABREAST, starts[j + 1])]
            _bin_batch(batch, j, guide, found, found)
            for i in range(len(batch)):
                out[rows[first + i], j] = found[i]


def sparse_to_bins(data: Array, rows: Array, starts: Array, guide: EdgeIndex, out: Array) -> None:
    """As `to_bins`, for the three arrays of a matrix in compressed columns."""
    to_bins(np.zeros((1, out.shape[1]), guide.edges.dtype), guide, out[:1])
    out[1:] = out[:1]
    _sparse_to_bins(data.astype(guide.edges.dtype), rows, starts, guide, _scratch(guide)[1], out)
