"""Take a batch of rows through the top of a tree, by trying each of its busiest splits on all the rows at once.

That costs as much as a step for each of a few rows. The hundred or so splits with more rows take half of all steps.
Bins must lie column after column, from the batch's first row.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, uint64
from dask_frf.kernels.jit.lanes import BIN_LANES, aligned_zeros, broadcast, count, load, load_bins, store, where
from dask_frf.kernels.layouts import NUMERIC, Array, Record
from dask_frf.kernels.nodes import is_split, right_child, signed_lanes_go_left, signed_test

BATCH_ROWS = 256  # rows in a batch. They go down a level together, so that their cache misses overlap
_WORTH_A_SPLIT = 6  # rows
_MOST_HEAPS = 256


# Rows start in heap 0. Split k takes those that go right out of its `heap`, and makes heap k + 1 of them.
# Its `offset` and `limit` are those of `signed_test`.
_SPLIT = np.dtype([("column", "u8"), ("offset", "i2"), ("limit", "i2"), ("heap", "i2")], align=True)


class Sieve(NamedTuple):
    splits: Array
    n_splits: Array  # [1]
    places: Array  # [heap]: the record that its rows reach
    heaps: Array  # [row]


def new_sieve() -> Sieve:
    heaps = aligned_zeros(BATCH_ROWS // 4).view(np.int16)
    return Sieve(np.empty(_MOST_HEAPS, _SPLIT), np.empty(1, np.int64), np.empty(_MOST_HEAPS, np.uint64), heaps)


NO_SIEVE = Sieve(*(part[:0] for part in new_sieve()))


@inlined
def _divide(heaps: Array, split: Record, new_heap: int, bins: Array) -> None:
    column, offset, limit, heap = split["column"], split["offset"], split["limit"], split["heap"]
    for start in range(0, BATCH_ROWS, BIN_LANES):
        before = load(heaps, start)
        going_right = where(
            signed_lanes_go_left(load_bins(bins, column + uint64(start)), offset, limit),
            broadcast(np.int16(-1)),
            before,
        )
        store(heaps, start, where(going_right == heap, broadcast(np.int16(new_heap)), before))


@inlined
def _is_busy(heaps: Array, heap: int) -> bool:
    size = 0
    for start in range(0, BATCH_ROWS, BIN_LANES):
        size += count(load(heaps, start) == heap)
    return size >= _WORTH_A_SPLIT


@inlined
def weave(sieve: Sieve, nodes: Array, root: int, category_starts: Array, bins: Array, column_length: int) -> None:
    """As `sift`, but choose the splits on the way."""
    sieve.heaps[:] = 0
    sieve.places[0], heap, n_splits = root, 0, 0
    while heap <= n_splits < _MOST_HEAPS - 1:
        place, split = sieve.places[heap], sieve.splits[n_splits]
        node = nodes[place]
        if is_split(node) and category_starts[node["feature"]] == NUMERIC and _is_busy(sieve.heaps, heap):
            split["column"], split["heap"] = node["feature"] * column_length, heap
            split["offset"], split["limit"] = signed_test(node)
            n_splits += 1
            sieve.places[heap], sieve.places[n_splits] = place + uint64(1), uint64(right_child(node, int64(place)))
            _divide(sieve.heaps, split, n_splits, bins)
        else:
            heap += 1
    sieve.n_splits[0] = n_splits


@inlined
def sift(sieve: Sieve, bins: Array) -> None:
    """Put a batch's rows in their heaps."""
    sieve.heaps[:] = 0
    for k in range(sieve.n_splits[0]):
        _divide(sieve.heaps, sieve.splits[k], k + 1, bins)
