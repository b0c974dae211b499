"""Fine bins, coarse histograms: a node covers its own range of a feature's bins with a few cells.

A histogram is `[channel, cell]`, the paper's dictionary as a dense array. One more channel, the
last, counts distinct rows. Cell 0 is for missing values.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe import numbers

from dask_frf.kernels.compiler import inlined, int64, uint64
from dask_frf.kernels.criteria import add_row
from dask_frf.kernels.lanes import (
    BIN_LANES,
    WORD_LANES,
    choose,
    count,
    highest,
    lane_numbers,
    load,
    lowest,
    prefetch,
    spread,
    where,
)
from dask_frf.kernels.records import LAST_BIN, MISSING, NUMERIC, Array, Rules

CELLS = 256  # besides the missing values' cell
PADDED_CELLS = CELLS + WORD_LANES
SMALL = BIN_LANES  # a node of up to this many rows gives each distinct bin a cell
_UNCACHED = 2048  # past this many rows, a node is probably not in the cache yet
_TILE = 128  # rows that stay in the nearest cache while their features are picked out

leading_zeros: Any = numbers.leading_zeros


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
def gather(
    bins: Array, rows: Array, features: Array, picked: Array, ranks: Array, columns: Array, slots: Array
) -> None:
    """Copy the rows' bins of each picked feature to `columns[slot]`, with levels in the tree's order."""
    for start in range(0, len(rows), _TILE):
        stop = uint64(min(start + _TILE, len(rows)))
        far = (len(rows) > _UNCACHED) & (start + 2 * _TILE <= len(rows))
        for k in range(len(picked)):
            source, column = features[picked[k]]["column"], columns[slots[k]]
            for i in range(uint64(start), stop):
                column[i] = bins[rows[i]["index"], source]
                if far:
                    prefetch(bins[rows[i + uint64(_TILE)]["index"]], source)
    for k in range(len(picked) if len(ranks) else 0):
        levels, column = features[picked[k]]["ranks"], columns[slots[k]]
        for i in range(len(rows) if levels != NUMERIC else 0):
            column[i] = ranks[uint64(levels) + column[i]]


@inlined
def measure(column: Array, n_rows: int) -> Extent:
    least = below_least = spread(np.uint16(LAST_BIN))
    most = spread(np.uint16(MISSING))
    for start in range(0, n_rows, BIN_LANES):
        bins = load(column, start)
        used = lane_numbers(bins) < min(n_rows - start, BIN_LANES)
        lower = bins - 1  # wraps, which puts missing values last
        least = where(used & (bins < least), bins, least)
        below_least = where(used & (lower < below_least), lower, below_least)
        most = where(used & (bins > most), bins, most)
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
def cell_of(bin_: int, grid: Grid) -> int:
    return (max(int64(bin_), grid.origin) + ((1 << grid.shift) - 1 - grid.origin)) >> grid.shift


@inlined
def last_bin(cell: int, grid: Grid) -> int:
    return min(grid.origin + (cell << grid.shift), LAST_BIN)


@inlined
def fill(column: Array, rows: Array, grid: Grid, rules: Rules, with_rows: bool, sums: Array, start: int) -> None:
    """Add the rows to a histogram that starts at `sums[:, start]`."""
    for i in range(len(rows)):
        add_row(sums, start + cell_of(column[i], grid), rows[i], rules)
    if with_rows:
        for i in range(len(rows)):
            sums[len(sums) - 1, uint64(start + cell_of(column[i], grid))] += 1


@inlined
def measure_small(column: Array, n_rows: int) -> tuple[bool, bool]:
    """Whether the bins vary, and whether any is missing."""
    bins = load(column, 0)
    used = lane_numbers(bins) < n_rows
    return count(used & (bins == column[0])) < n_rows, count(used & (bins == MISSING)) > 0


@inlined
def fill_small(column: Array, rows: Array, rules: Rules, with_rows: bool, sums: Array, start: int) -> None:
    """As `fill`, but each row gets the cell of its rank, which sorts the rows without a branch."""
    bins = load(column, 0)
    bins = where(lane_numbers(bins) < len(rows), bins, LAST_BIN)
    for i in range(len(rows)):
        cell = start + count(bins < column[i])
        add_row(sums, cell, rows[i], rules)
        if with_rows:
            sums[len(sums) - 1, uint64(cell)] += 1


@inlined
def bin_ranked(rank: int, column: Array, n_rows: int) -> int:
    """The bin to which `fill_small` gave this cell."""
    bins, found = load(column, 0), MISSING
    bins = where(lane_numbers(bins) < n_rows, bins, LAST_BIN)
    for i in range(n_rows):
        found = choose(count(bins < column[i]) == rank, int64(column[i]), found)
    return found
