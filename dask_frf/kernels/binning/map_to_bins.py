"""Put values into bins. The result is that of a binary search in which values and edges compare as float64.

An even grid over each column takes a value to a few edges, and one comparison in lanes counts those below it.
"""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.jit.lanes import LANE_BYTES, count, load
from dask_frf.kernels.layouts import MISSING, Array, Record

_BATCH = 256  # So many searches advance together, so that their loads overlap.
_INTERVALS_PER_LOAD = 8  # A grid has so many intervals for each load of lanes that its column's edges fill.
_OUTLIER_BITS = 13  # One edge in 2 to this power, at each end, is outside the grid.
_EDGE_COUNT = np.dtype(np.uint16)

_COLUMN = np.dtype(
    [
        ("first_edge", "i8"),  # in `EdgeIndex.edges`
        ("n_edges", "i8"),
        ("first_interval", "i8"),  # in `EdgeIndex.edges_before`
        ("n_intervals", "i8"),  # or 0 if one load holds all the edges
        ("most_edges", "i8"),  # in one interval
        ("origin", "f8"),
        ("scale", "f8"),  # intervals for each unit of value
    ]
)


class EdgeIndex(NamedTuple):
    """The bin edges of all columns, with the grids that shorten a search in them."""

    edges: Array  # in the values' precision. Lanes of infinity follow each column's.
    columns: Array  # _COLUMN
    edges_before: Array  # [interval]: how many of the column's edges lie in earlier intervals


def is_single(dtype: np.dtype[Any]) -> bool:
    """Say whether float32 holds all such values, which halves their index."""
    return bool(np.can_cast(dtype, np.float32))


def _edge_dtype(single: bool) -> np.dtype[Any]:
    return np.dtype(np.float32 if single else np.float64)


def edge_index_bytes(n_edges: int, n_columns: int, single: bool) -> int:
    """Return the most that `build_edge_index` takes."""
    edge_bytes = n_edges * _edge_dtype(single).itemsize
    grid_bytes = _INTERVALS_PER_LOAD * edge_bytes // LANE_BYTES * _EDGE_COUNT.itemsize
    return edge_bytes + grid_bytes + n_columns * (LANE_BYTES + _COLUMN.itemsize)


def build_edge_index(edges: Array, bounds: Array, single: bool) -> EdgeIndex:
    """Index the edges of some columns. Column j has `edges[bounds[j]:bounds[j + 1]]`."""
    dtype = _edge_dtype(single)
    n_lanes = LANE_BYTES // dtype.itemsize
    n_edges = np.diff(bounds)
    n_intervals = np.where(n_edges > n_lanes, _INTERVALS_PER_LOAD * n_edges // n_lanes, 0)

    columns = np.zeros(len(n_edges), _COLUMN)
    columns["first_edge"] = bounds[:-1] + n_lanes * np.arange(len(columns))
    columns["n_edges"] = n_edges
    columns["first_interval"] = n_intervals.cumsum() - n_intervals
    columns["n_intervals"] = n_intervals
    index = EdgeIndex(
        edges=np.full(len(edges) + n_lanes * len(columns), np.inf, dtype),
        columns=columns,
        edges_before=np.zeros(n_intervals.sum(), _EDGE_COUNT),
    )
    _fill_index(edges, index)
    return index


@kernel
def _fill_index(exact_edges: Array, index: EdgeIndex) -> None:
    first = 0
    for j in range(len(index.columns)):
        column = index.columns[j]
        edges = index.edges[column["first_edge"] : column["first_edge"] + column["n_edges"]]
        for k in range(len(edges)):
            edges[k] = exact_edges[first + k]
            if edges[k] > exact_edges[first + k]:  # Rounded down, an edge has the same values above it.
                edges[k] = np.nextafter(edges[k], np.float32(-np.inf))
        first += len(edges)
        if column["n_intervals"]:
            _fill_grid(edges, column, index.edges_before[column["first_interval"] :])


@inlined
def _fill_grid(edges: Array, column: Record, edges_before: Array) -> None:
    n_outliers = len(edges) >> _OUTLIER_BITS  # They would crowd all the other edges into one interval.
    origin, n_intervals = edges[n_outliers], column["n_intervals"]
    column["origin"] = origin
    column["scale"] = n_intervals / (np.float64(edges[len(edges) - 1 - n_outliers]) - origin)
    for k in range(len(edges)):
        edges_before[uint64(_interval_of(edges[k], column["origin"], column["scale"], n_intervals))] += 1
    total = 0
    for interval in range(n_intervals):
        n_inside = edges_before[interval]
        column["most_edges"] = max(column["most_edges"], n_inside)
        edges_before[interval] = total
        total += n_inside


@inlined
def _interval_of(value: float, origin: float, scale: float, n_intervals: int) -> int:
    """The result never falls as the value grows, which is all that the search relies on. NaN gets interval 0."""
    position = (value - origin) * scale
    position = position if position > 0.0 else 0.0
    return np.int32(position if position < n_intervals - 1 else n_intervals - 1.0)  # type: ignore[return-value]


@inlined
def _find_starts(values: Array, edges: Array, column: Record, edges_before: Array, starts: Array) -> None:
    """For each value, find an edge from which one load of lanes reaches its place. No branch depends on a value."""
    origin, scale, n_intervals = column["origin"], column["scale"], column["n_intervals"]
    for i in range(len(values)):
        starts[i] = _interval_of(values[i], origin, scale, n_intervals)
    size = column["most_edges"]
    last_start = np.uint32(column["n_edges"] - size)
    for i in range(len(values)):
        starts[i] = min(edges_before[starts[i]], last_start)
    while size > LANE_BYTES // edges.itemsize:  # a step of a binary search
        half = size >> 1
        for i in range(len(values)):
            starts[i] += half * (edges[uint64(starts[i] + half - 1)] < values[i])
        size -= half


@inlined
def _bin_batch(values: Array, j: int, index: EdgeIndex, starts: Array, out: Array) -> None:
    column = index.columns[j]
    edges = index.edges[column["first_edge"] :]
    has_grid = column["n_intervals"] > 0
    if has_grid:
        _find_starts(values, edges, column, index.edges_before[column["first_interval"] :], starts)
    for i in range(len(values)):
        start = int64(starts[i]) if has_grid else 0
        bin_ = start + count(load(edges, start) < values[i]) + 1
        out[i] = bin_ if values[i] == values[i] else MISSING


def to_bins(values: Array, index: EdgeIndex, out: Array) -> None:
    """Bin `values[row, column]`. Bins count from 1, and a value on an edge goes below it."""
    _dense_to_bins(values[: len(out)], index, np.empty(_BATCH, index.edges.dtype), np.empty(_BATCH, np.uint32), out)


@kernel
def _dense_to_bins(values: Array, index: EdgeIndex, batch: Array, starts: Array, out: Array) -> None:
    for top in range(0, len(values), _BATCH):
        size = min(_BATCH, len(values) - top)
        for j in range(values.shape[1]):
            for i in range(size):
                batch[i] = values[uint64(top + i), j]
            _bin_batch(batch[:size], j, index, starts, out[top:, j])


def sparse_to_bins(data: Array, rows: Array, bounds: Array, index: EdgeIndex, out: Array) -> None:
    """Do as `to_bins`, for the three arrays of a matrix in compressed sparse columns."""
    to_bins(np.zeros((1, out.shape[1]), index.edges.dtype), index, out[:1])
    out[1:] = out[:1]
    _sparse_to_bins(data.astype(index.edges.dtype), rows, bounds, index, np.empty(_BATCH, np.uint32), out)


@kernel
def _sparse_to_bins(data: Array, rows: Array, bounds: Array, index: EdgeIndex, bins: Array, out: Array) -> None:
    for j in range(len(bounds) - 1):
        for first in range(bounds[j], bounds[j + 1], _BATCH):
            batch = data[first : min(first + _BATCH, bounds[j + 1])]
            _bin_batch(batch, j, index, bins, bins)  # Each start is used before its bin replaces it.
            for i in range(len(batch)):
                out[rows[first + i], j] = bins[i]
