"""Histograms side by side, so that one sweep tries the cuts of several features.

Each way to split on a feature is a *strip* of cells whose running sum is what goes left. A strip adds up
to 0, so the next one starts afresh. Most nodes are tiny, and then several strips share a pass of the lanes.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.histogram import CELLS
from dask_frf.kernels.jit.compiler import inlined, int64, uint64
from dask_frf.kernels.jit.lanes import WORD_LANES, aligned_zeros, store
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.layouts import MISSING, Array, Record, TreeParams
from dask_frf.kernels.targets.criteria import Node, channel_count

# What goes left. The first two take the cells up to the best one, with or without the missing values.
MISSING_LEFT, MISSING_RIGHT, ONE_CELL = 0, 1, 2

STRIP = np.dtype(
    [("feature", "u4"), ("start", "u4"), ("n_cells", "u4"), ("side", "u2"), ("has_missing", "?")], align=True
)
_FULL_CELLS, _FULL_WORDS = 3 * (CELLS + 1), 2048  # a full sheet is still in the nearest cache
SHEET_CELLS = (_FULL_CELLS + 2 * (CELLS + 1)) // WORD_LANES * WORD_LANES + 2 * WORD_LANES
BATCH = 16  # features gathered in one pass over a node's rows, and the most on a sheet

Laid = tuple[int, int]  # the strips and the cells in use


class Sheet(NamedTuple):
    sums: Array  # [channel, cell], and 0 beyond those in use
    strips: Array
    carried: Array  # [channel, lane], for a sweep


def blank_sheet(params: TreeParams) -> Sheet:
    sums, carried = (aligned_zeros(channel_count(params) + 1, n, dtype=np.int64) for n in (SHEET_CELLS, WORD_LANES))
    return Sheet(sums, np.empty(2 * BATCH, STRIP), carried)


@inlined
def is_full(laid: Laid, node: Node) -> bool:
    return (laid[1] > _FULL_CELLS) | (laid[1] * node.n_channels > _FULL_WORDS)


@inlined
def _add_strip(sheet: Sheet, laid: Laid, feature: int, n_cells: int, side: int, has_missing: bool) -> Laid:
    strip = sheet.strips[uint64(laid[0])]
    strip["feature"], strip["start"], strip["n_cells"] = feature, laid[1], n_cells
    strip["side"], strip["has_missing"] = side, has_missing
    return laid[0] + 1, laid[1] + n_cells + (side == ONE_CELL)


@inlined
def lay(sheet: Sheet, laid: Laid, features: Array, feature: int, n_cells: int, has_missing: bool) -> Laid:
    """Set aside a feature's strips. Its histogram goes where the first one starts."""
    one_vs_rest = features[uint64(feature)]["one_level"]
    laid = _add_strip(sheet, laid, feature, n_cells, ONE_CELL if one_vs_rest else MISSING_LEFT, has_missing)
    if has_missing and not one_vs_rest:
        return _add_strip(sheet, laid, feature, n_cells, MISSING_RIGHT, has_missing)
    return laid


@inlined
def _close_channel(cells: Array, strips: Array, total: int) -> None:
    for k in range(len(strips)):
        start, n_cells, side = int64(strips[k]["start"]), int64(strips[k]["n_cells"]), strips[k]["side"]
        if side == MISSING_LEFT:
            cells[uint64(start + n_cells - 1)] -= total
        elif side == MISSING_RIGHT:  # the strip before it, with the missing values last
            for cell in range(start + 1, start + n_cells):
                cells[uint64(cell)] = cells[uint64(cell - n_cells)]
            cells[start + n_cells - 1] += cells[start - n_cells + MISSING]
        else:
            for cell in range(start + n_cells, start, -1):
                cells[uint64(cell)] -= cells[uint64(cell - 1)]


@inlined
def close(sheet: Sheet, laid: Laid, node: Node) -> None:
    """Turn the histograms, once they are filled, into their strips."""
    for k in rolled(node.n_channels):
        _close_channel(sheet.sums[node.channels[k]], sheet.strips[: laid[0]], node.totals[node.channels[k]])
    if node.counts_rows:
        _close_channel(sheet.sums[len(sheet.sums) - 1], sheet.strips[: laid[0]], node.rows)


@inlined
def strip_at(sheet: Sheet, laid: Laid, cell: int) -> Record:
    found = -1
    for k in rolled(laid[0]):
        found += sheet.strips[k]["start"] <= cell
    return sheet.strips[uint64(found)]


@inlined
def erase(sheet: Sheet, laid: Laid, node: Node) -> None:
    for start in rolled(0, laid[1], WORD_LANES):
        for k in rolled(node.n_channels):
            store(sheet.sums[node.channels[k]], start, 0)
    for start in rolled(0, laid[1] if node.counts_rows else 0, WORD_LANES):
        store(sheet.sums[len(sheet.sums) - 1], start, 0)
