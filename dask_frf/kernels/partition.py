"""Apply a chosen split to a node's rows."""

import numpy as np

from dask_frf.kernels.compiler import inlined, int64, uint64
from dask_frf.kernels.lanes import BIN_LANES, choose, count, highest, lane_numbers, load, lowest, spread, where
from dask_frf.kernels.records import LAST_BIN, MISSING, Array, Record
from dask_frf.kernels.split import goes_left


@inlined
def gap_at(column: Array, n_rows: int, limit: int) -> tuple[int, int]:
    """The highest bin up to `limit`, and the lowest above it."""
    under, over = spread(np.uint16(MISSING)), spread(np.uint16(LAST_BIN))
    for start in range(0, n_rows, BIN_LANES):
        bins = load(column, start)
        used = lane_numbers(bins) < min(n_rows - start, BIN_LANES)
        under = where(used & (bins <= limit) & (bins > under), bins, under)
        over = where(used & (bins > limit) & (bins < over), bins, over)
    return int64(highest(under)), int64(lowest(over))


@inlined
def partition(column: Array, rows: Array, split: Record, out: Array) -> int:
    """Copy the left rows, then the right rows, and return the number on the left.

    Each side keeps its order, so that a node reads the table front to back.
    """
    n_left = 0
    for start in range(0, len(rows), BIN_LANES):
        bins = load(column, start)
        used = lane_numbers(bins) < min(len(rows) - start, BIN_LANES)
        n_left += count(used & (bins - split["offset"] <= split["span"]))
    lefts = 0
    for i in range(len(rows)):
        left = goes_left(column[i], split)
        out[uint64(choose(left, lefts, n_left + i - lefts))] = rows[i]
        lefts += left
    return n_left
