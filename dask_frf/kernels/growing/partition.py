"""Apply a chosen split to a node's rows."""

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, uint64
from dask_frf.kernels.jit.lanes import (
    BIN_LANES,
    Lanes,
    as_bits,
    broadcast,
    count,
    highest,
    lane_numbers,
    load,
    lowest,
    select,
    where,
)
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.layouts import LAST_BIN, Array, Record


@inlined
def gap_at(column: Array, n_rows: int, limit: int) -> tuple[int, int]:
    """The highest bin of a gathered column up to `limit`, and the lowest above it if there is one."""
    nearest, farthest = broadcast(np.uint16(LAST_BIN)), broadcast(np.uint16(0))
    for start in rolled(0, n_rows, BIN_LANES):
        beyond = load(column, start) - (limit + 1)  # wraps, which puts the bins up to the limit last
        nearest, farthest = where(beyond < nearest, beyond, nearest), where(beyond > farthest, beyond, farthest)
    return (highest(farthest) + limit + 1) & LAST_BIN, min(lowest(nearest) + limit + 1, LAST_BIN)


@inlined
def _go_left(column: Array, start: int, split: Record) -> Lanes:
    """`goes_left`, for the next bins."""
    return load(column, start) - split["offset"] <= split["span"]


@inlined
def partition(column: Array, rows: Array, split: Record, out: Array) -> int:
    """Copy the left rows, then the right rows, and return the number on the left.

    Each side keeps its order, so that a node reads the table front to back.
    """
    n_left = lefts = 0
    for start in rolled(0, len(rows), BIN_LANES):
        used = lane_numbers(load(column, start)) < min(len(rows) - start, BIN_LANES)
        n_left += count(used & _go_left(column, start, split))
    for start in rolled(0, len(rows), BIN_LANES):
        sides = as_bits(_go_left(column, start, split))  # so that no row's place waits for a load
        for i in rolled(start, min(start + BIN_LANES, len(rows))):
            out[uint64(select(sides & 1 == 1, lefts, n_left + i - lefts))] = rows[uint64(i)]
            lefts, sides = lefts + (sides & 1), sides >> 1
    return n_left
