"""Fine bins, coarse histograms: a node covers its own range of a feature's bins with a few cells.

A histogram is `[channel, cell]`, the paper's dictionary as a dense array. One more channel, the
last, counts distinct rows. Cell 0 is for missing values.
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
from dask_frf.kernels.jit.unroll import four, unroll_by_four
from dask_frf.kernels.layouts import LAST_BIN, MISSING, Array, Record, TreeParams
from dask_frf.kernels.targets.criteria import add_row

CELLS = 256  # besides the missing values' cell
PADDED_CELLS = CELLS + WORD_LANES
SMALL = BIN_LANES  # a node of up to this many rows gives each distinct bin a cell
TILE = 256  # rows whose cells are worked out at once
RANKED = -1  # in place of a grid's shift

# The histogram of a gathered column: its grid, and where its cells start among those of others.
PLOT = np.dtype([("feature", "u4"), ("slot", "u4"), ("start", "u4"), ("shift", "i2"), ("origin", "u2")])


class Extent(NamedTuple):
    """The bins that a node's rows have in one feature. If all are missing, `high` is MISSING."""

    low: int
    high: int
    has_missing: bool


class Grid(NamedTuple):
    """Cells of `2 ** shift` bins, aligned so that any two grids of one shift cut at the same bins."""

    shift: int
    origin: int  # the last bin before cell 1
    n_cells: int


@inlined
def measure(column: Array, n_rows: int) -> Extent:
    """Of a gathered column, whose padding repeats a row."""
    least = below_least = broadcast(np.uint16(LAST_BIN))
    most = broadcast(np.uint16(MISSING))
    for start in rolled(0, n_rows, BIN_LANES):
        bins = load(column, start)
        lower = bins - 1  # wraps, which puts missing values last
        least = where(bins < least, bins, least)
        below_least = where(lower < below_least, lower, below_least)
        most = where(bins > most, bins, most)
    return Extent(int64(lowest(below_least)) + 1, int64(highest(most)), lowest(least) == MISSING)


@inlined
def varies(extent: Extent) -> bool:
    return (extent.high > extent.low) | ((extent.high == extent.low) & extent.has_missing)


@inlined
def grid_over(low: int, high: int, cells: int) -> Grid:
    """The finest grid that covers bins `low` to `high` with at most so many cells, a power of two."""
    shift = max(leading_zeros(cells) - leading_zeros(high - low) + 1, 0)
    shift += ((high - 1) >> shift) - ((low - 1) >> shift) >= cells
    origin = (low - 1) >> shift << shift
    return Grid(shift, origin, ((high - 1 - origin) >> shift) + 2)


@inlined
def cells_for(n_rows: int) -> int:
    """More cells than rows would mostly be empty, and the sweep would pay for them."""
    return min(1 << (64 - leading_zeros(n_rows - 1)), CELLS)


@inlined
def survey_column(column: Array, n_rows: int, most_cells: int) -> tuple[Grid, bool]:
    """The grid for a node's bins, which has no cells if they are all the same, and whether any is missing."""
    if n_rows <= SMALL:
        bins = load(column, 0)
        n_cells = n_rows if count(bins == column[0]) < SMALL else 0
        return Grid(int64(RANKED), int64(0), n_cells), count(bins == MISSING) > 0
    extent = measure(column, n_rows)
    grid = grid_over(extent.low, extent.high, most_cells)
    return Grid(grid.shift, grid.origin, grid.n_cells if varies(extent) else 0), extent.has_missing


@inlined
def set_plot(plot: Record, feature: int, slot: int, start: int, grid: Grid) -> None:
    plot["feature"], plot["slot"], plot["start"] = feature, slot, start
    plot["shift"], plot["origin"] = grid.shift, grid.origin


@inlined
def cells_of(column: Array, start: int, n_rows: int, plot: Record) -> Lanes:
    """The cells of the next bins. A row of a small node gets that of its rank, which sorts them without a branch."""
    bins = load(column, start)
    if plot["shift"] != RANKED:
        return where(bins > MISSING, ((bins - (plot["origin"] + 1)) >> plot["shift"]) + 1, MISSING)
    cells = broadcast(np.uint16(0))
    for i in rolled(n_rows):
        cells = where(bins > column[i], cells + 1, cells)
    return cells


@inlined
def last_bin(cell: int, column: Array, n_rows: int, plot: Record) -> int:
    """The highest bin that a cell may have."""
    if plot["shift"] != RANKED:
        return int64(min(plot["origin"] + (cell << plot["shift"]), LAST_BIN))
    return int64(highest(where(cells_of(column, 0, n_rows, plot) == cell, load(column, 0), 0)))


@inlined
def _add_rows(first: int, width: int, rows: Array, cells: Array, params: TreeParams, sums: Array, base: int) -> None:
    """Several histograms at once, as updates of one would wait for each other."""
    a, b, c, d = four(first, width)
    for i in rolled(len(rows)):
        add_row(rows[i], (cells[a, i], cells[b, i], cells[c, i], cells[d, i]), width, params, sums, base)


@inlined
def find_cells(columns: Array, top: int, n_rows: int, plots: Array, cells: Array) -> None:
    """For a tile of rows, write where each falls in each plot to `cells[plot, row]`."""
    for k in rolled(len(plots)):
        column = columns[plots[k]["slot"]]
        for start in rolled(0, n_rows, BIN_LANES):
            store(cells[k], start, cells_of(column, top + start, n_rows, plots[k]) + plots[k]["start"])


@inlined
def fill(rows: Array, cells: Array, n_plots: int, params: TreeParams, with_rows: bool, sums: Array, base: int) -> None:
    """Add a tile of rows to their cells, which count from `sums[:, base]`."""
    unroll_by_four(_add_rows, n_plots, (rows, cells, params, sums, base))
    counts = sums[len(sums) - 1][base:]
    for k in rolled(n_plots if with_rows else 0):
        for i in rolled(len(rows)):
            counts[cells[k, i]] += 1
