"""Divide a node's rows between its children."""

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, uint64
from dask_frf.kernels.jit.lanes import (
    BIN_LANES,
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
from dask_frf.kernels.nodes import lanes_go_left


@inlined
def gap_at(column: Array, n_rows: int, limit: int) -> tuple[int, int]:
    """Return the highest bin of a gathered feature up to `limit`, and the lowest above it if there is one."""
    nearest = broadcast(np.uint16(LAST_BIN))
    farthest = broadcast(np.uint16(0))
    for start in rolled(0, n_rows, BIN_LANES):
        beyond = load(column, start) - (limit + 1)  # This wraps around, which puts the bins up to the limit last.
        nearest = where(beyond < nearest, beyond, nearest)
        farthest = where(beyond > farthest, beyond, farthest)
    under = (highest(farthest) + limit + 1) & LAST_BIN
    over = min(lowest(nearest) + limit + 1, LAST_BIN)
    return under, over


@inlined
def partition(column: Array, rows: Array, split: Record, out: Array) -> int:
    """Copy the left rows and then the right rows to `out`, and return the number on the left.

    Each side keeps its order, so that a node reads the table from front to back.
    """
    n_left = 0
    for start in rolled(0, len(rows), BIN_LANES):
        bins = load(column, start)
        is_row = lane_numbers(bins) < min(len(rows) - start, BIN_LANES)
        n_left += count(is_row & lanes_go_left(bins, split))
    left_so_far = 0
    for start in rolled(0, len(rows), BIN_LANES):
        sides = as_bits(lanes_go_left(load(column, start), split))  # In bits, no row's side waits for a load.
        for i in rolled(start, min(start + BIN_LANES, len(rows))):
            position = select(sides & 1 == 1, left_so_far, n_left + i - left_so_far)
            out[uint64(position)] = rows[uint64(i)]
            left_so_far += sides & 1
            sides >>= 1
    return n_left
