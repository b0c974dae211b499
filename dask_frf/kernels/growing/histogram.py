"""Build a node's histograms. Bins are fine, so a node covers its own range of them with a few coarser *cells*.

A histogram is `[statistic, cell]`, which is the paper's dictionary as a dense array. One more row, the last, counts
the distinct rows of the bag. Cell 0 is for missing values.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, leading_zeros
from dask_frf.kernels.jit.lanes import (
    BIN_LANES,
    WORD_LANES,
    Lanes,
    broadcast,
    count,
    highest,
    load,
    lowest,
    store,
    where,
)
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.jit.unroll import four_indices, unroll_by_four
from dask_frf.kernels.layouts import LAST_BIN, MISSING, Array, Record
from dask_frf.kernels.targets.compiled_target import CompiledTarget

MAX_CELLS = 256  # besides the cell of the missing values
PADDED_CELLS = MAX_CELLS + WORD_LANES
TILE_ROWS = 256  # The cells of so many rows are worked out at once.
_SMALL_NODE = BIN_LANES  # A node of up to so many rows gives each distinct bin a cell of its own.
_BY_RANK = -1  # The grid of a small node has this in place of a shift.

# How to build the histogram of a gathered feature.
HISTOGRAM_SPEC = np.dtype(
    [
        ("feature", "u4"),
        ("buffer", "u4"),  # that has its bins
        ("start", "u4"),  # of its cells, among those of other histograms
        ("shift", "i2"),  # as in its `Grid`
        ("origin", "u2"),
    ]
)


class BinRange(NamedTuple):
    """The bins that a node's rows have in one feature. If all are missing, `high` is MISSING."""

    low: int
    high: int
    has_missing: bool


class Grid(NamedTuple):
    """Cells of `2 ** shift` bins, aligned so that any two grids of one shift have their edges at the same bins."""

    shift: int
    origin: int  # the last bin before cell 1
    n_cells: int


@inlined
def _bin_range(column: Array, n_rows: int) -> BinRange:
    least = before_least = broadcast(np.uint16(LAST_BIN))
    most = broadcast(np.uint16(MISSING))
    for start in rolled(0, n_rows, BIN_LANES):
        bins = load(column, start)
        before = bins - 1  # This wraps around, which puts missing values last.
        least = where(bins < least, bins, least)
        before_least = where(before < before_least, before, before_least)
        most = where(bins > most, bins, most)
    return BinRange(int64(lowest(before_least)) + 1, int64(highest(most)), lowest(least) == MISSING)


@inlined
def varies(bins: BinRange) -> bool:
    return (bins.high > bins.low) | ((bins.high == bins.low) & bins.has_missing)


@inlined
def grid_over(low: int, high: int, max_cells: int) -> Grid:
    """Return the finest grid that covers the bins from `low` to `high`. `max_cells` is a power of two."""
    shift = max(leading_zeros(max_cells) - leading_zeros(high - low) + 1, 0)
    shift += ((high - 1) >> shift) - ((low - 1) >> shift) >= max_cells  # Alignment can cost one more cell.
    origin = (low - 1) >> shift << shift
    return Grid(shift, origin, ((high - 1 - origin) >> shift) + 2)


@inlined
def max_cells_for(n_rows: int) -> int:
    """Round a node's size up to a power of two. More cells would mostly be empty, and would still be scanned."""
    return min(1 << (64 - leading_zeros(n_rows - 1)), MAX_CELLS)


@inlined
def choose_grid(column: Array, n_rows: int, max_cells: int) -> tuple[Grid, bool]:
    """Return a gathered feature's grid, which has no cells if it is constant, and whether it has missing values."""
    if n_rows <= _SMALL_NODE:
        bins = load(column, 0)
        is_constant = count(bins == column[0]) == _SMALL_NODE
        return Grid(int64(_BY_RANK), int64(0), 0 if is_constant else n_rows), count(bins == MISSING) > 0
    bin_range = _bin_range(column, n_rows)
    grid = grid_over(bin_range.low, bin_range.high, max_cells)
    return Grid(grid.shift, grid.origin, grid.n_cells if varies(bin_range) else 0), bin_range.has_missing


@inlined
def set_spec(spec: Record, feature: int, buffer: int, start: int, grid: Grid) -> None:
    spec["feature"] = feature
    spec["buffer"] = buffer
    spec["start"] = start
    spec["shift"] = grid.shift
    spec["origin"] = grid.origin


@inlined
def _cells_of(column: Array, start: int, n_rows: int, spec: Record) -> Lanes:
    """Return the cells of the next bins. In a small node a row's cell is its rank, which sorts without a branch."""
    bins = load(column, start)
    if spec["shift"] != _BY_RANK:
        return where(bins > MISSING, ((bins - (spec["origin"] + 1)) >> spec["shift"]) + 1, MISSING)
    cells = broadcast(np.uint16(0))
    for i in rolled(n_rows):
        cells = where(bins > column[i], cells + 1, cells)
    return cells


@inlined
def last_bin_of_cell(cell: int, column: Array, n_rows: int, spec: Record) -> int:
    if spec["shift"] != _BY_RANK:
        return int64(min(spec["origin"] + (cell << spec["shift"]), LAST_BIN))
    return int64(highest(where(_cells_of(column, 0, n_rows, spec) == cell, load(column, 0), 0)))


@inlined
def find_cells(buffers: Array, top: int, n_rows: int, specs: Array, cells: Array) -> None:
    """For the tile of rows from `top`, write each row's cell in each histogram to `cells[histogram, row]`."""
    for k in rolled(len(specs)):
        column = buffers[specs[k]["buffer"]]
        for start in rolled(0, n_rows, BIN_LANES):
            store(cells[k], start, _cells_of(column, top + start, n_rows, specs[k]) + specs[k]["start"])


@inlined
def add_statistics(
    rows: Array, cells: Array, n_histograms: int, target: CompiledTarget, sums: Array, base: int
) -> None:
    """Add a tile of rows to their `cells`, which count from `sums[statistic, base]`."""
    unroll_by_four(_add_to_four, n_histograms, (rows, cells, target, sums, base))


@inlined
def _add_to_four(
    first: int, width: int, rows: Array, cells: Array, target: CompiledTarget, sums: Array, base: int
) -> None:
    """Fill several histograms at once, since successive updates of one would wait for each other."""
    a, b, c, d = four_indices(first, width)
    for i in rolled(len(rows)):
        target.add_to_cells(rows[i], (cells[a, i], cells[b, i], cells[c, i], cells[d, i]), width, sums, base)


@inlined
def add_row_counts(n_rows: int, cells: Array, n_histograms: int, sums: Array) -> None:
    """Count a tile of rows in the last row of `sums`."""
    counts = sums[len(sums) - 1]
    for k in rolled(n_histograms):
        for i in rolled(n_rows):
            counts[cells[k, i]] += 1
