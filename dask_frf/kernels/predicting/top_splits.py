"""Take a batch of rows through the top of a tree, by testing each of its busiest splits on all the rows at once.

Such a test costs as much as one step for each of a few rows. The hundred or so splits that more rows reach account for
half of all steps. The bins must be column-major, and start at the batch's first row.

The splits divide a batch into *parts*. Every row starts in part 0. Split k applies to one part, and moves those of its
rows that go right to the new part k + 1.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, uint64
from dask_frf.kernels.jit.lanes import BIN_LANES, aligned_zeros, broadcast, count, load, load_bins, store, where
from dask_frf.kernels.layouts import NUMERIC, Array, Record
from dask_frf.kernels.nodes import is_split, right_child, signed_lanes_go_left, signed_test

BATCH_ROWS = 256  # These rows take each step down a tree together, so that their cache misses overlap.
_MIN_BUSY_ROWS = 6  # For fewer rows, a step for each is cheaper than a test of the whole batch.
_MAX_PARTS = 256
_NO_PART = -1

_TOP_SPLIT = np.dtype(
    [
        ("column", "u8"),  # where its feature's bins start
        ("offset", "i2"),  # from `signed_test`
        ("limit", "i2"),  # the same
        ("part", "i2"),  # the part that it divides
    ],
    align=True,
)


class TopSplits(NamedTuple):
    """The splits that were chosen from one tree, and how they divide the latest batch."""

    splits: Array  # _TOP_SPLIT
    n_splits: Array  # [1]
    positions: Array  # [part]: the record that its rows reach
    parts: Array  # int16 [row]


def new_top_splits() -> TopSplits:
    return TopSplits(
        splits=np.empty(_MAX_PARTS, _TOP_SPLIT),
        n_splits=np.empty(1, np.int64),
        positions=np.empty(_MAX_PARTS, np.uint64),
        parts=aligned_zeros(BATCH_ROWS // 4).view(np.int16),  # A word holds four int16.
    )


NO_TOP_SPLITS = TopSplits(*(array[:0] for array in new_top_splits()))


@inlined
def _apply_split(parts: Array, split: Record, new_part: int, bins: Array) -> None:
    column, part = split["column"], split["part"]
    offset, limit = split["offset"], split["limit"]
    for start in range(0, BATCH_ROWS, BIN_LANES):
        before = load(parts, start)
        go_left = signed_lanes_go_left(load_bins(bins, column + uint64(start)), offset, limit)
        parts_going_right = where(go_left, broadcast(np.int16(_NO_PART)), before)
        store(parts, start, where(parts_going_right == part, broadcast(np.int16(new_part)), before))


@inlined
def _is_busy(parts: Array, part: int) -> bool:
    n_rows = 0
    for start in range(0, BATCH_ROWS, BIN_LANES):
        n_rows += count(load(parts, start) == part)
    return n_rows >= _MIN_BUSY_ROWS


@inlined
def choose_top_splits(
    top: TopSplits, nodes: Array, root: int, category_starts: Array, bins: Array, column_stride: int
) -> None:
    """Choose the numeric splits that are busy in this batch, from the root down, and divide the batch by them."""
    top.parts[:] = 0
    top.positions[0] = root
    part = 0
    n_splits = 0
    while part <= n_splits < _MAX_PARTS - 1:
        position = top.positions[part]
        node = nodes[position]
        if is_split(node) and category_starts[node["feature"]] == NUMERIC and _is_busy(top.parts, part):
            split = top.splits[n_splits]
            split["column"] = node["feature"] * column_stride
            split["offset"], split["limit"] = signed_test(node)
            split["part"] = part
            n_splits += 1
            top.positions[part] = position + uint64(1)
            top.positions[n_splits] = uint64(right_child(node, int64(position)))
            _apply_split(top.parts, split, n_splits, bins)
        else:
            part += 1
    top.n_splits[0] = n_splits


@inlined
def apply_top_splits(top: TopSplits, bins: Array) -> None:
    """Divide a batch by the splits that were chosen for an earlier one."""
    top.parts[:] = 0
    for k in range(top.n_splits[0]):
        _apply_split(top.parts, top.splits[k], k + 1, bins)
