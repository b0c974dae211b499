"""Histograms side by side, so that one sweep tries the cuts of several features.

Each way to split on a feature is a *strip* of cells whose running sum is what goes left. A strip adds up
to 0, so the next one starts afresh. Most nodes are tiny, and then several strips share a pass of the lanes.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.compiler import inlined, uint64
from dask_frf.kernels.criteria import Node, channel_count
from dask_frf.kernels.histogram import CELLS
from dask_frf.kernels.lanes import WORD_LANES, aligned_zeros, store
from dask_frf.kernels.records import MISSING, Array, Record, Rules

# What goes left. The first two take the cells up to the best one, with or without the missing values.
MISSING_LEFT, MISSING_RIGHT, ONE_CELL = 0, 1, 2

STRIP = np.dtype([("feature", "u4"), ("start", "u2"), ("side", "u1"), ("has_missing", "?")], align=True)
FULL = CELLS // 2  # a sheet with so many cells in use is swept, while it is still in the nearest cache
SHEET_CELLS = FULL + 2 * (CELLS + WORD_LANES)

Laid = tuple[int, int]  # the strips and the cells in use


class Sheet(NamedTuple):
    sums: Array  # [channel, cell], and 0 beyond those in use
    strips: Array
    carried: Array  # [channel, lane], for a sweep


def blank_sheet(rules: Rules) -> Sheet:
    channels = channel_count(rules) + 1
    return Sheet(aligned_zeros(channels, SHEET_CELLS), np.empty(FULL, STRIP), aligned_zeros(channels, WORD_LANES))


@inlined
def _close(cells: Array, start: int, stop: int, total: int, side: int) -> None:
    """Turn one channel of a histogram into its strips. `side` is that of the last one."""
    if side == ONE_CELL:
        for cell in range(stop, start, -1):
            cells[cell] -= cells[cell - 1]
        return
    cells[uint64(stop - 1)] -= total
    if side == MISSING_RIGHT:
        for cell in range(MISSING + 1, stop - start):
            cells[uint64(stop + cell)] = cells[uint64(start + cell)]
        cells[2 * stop - start - 1] += cells[start + MISSING]


@inlined
def _label(strip: Record, feature: int, start: int, side: int, has_missing: bool) -> None:
    strip["feature"], strip["start"], strip["side"], strip["has_missing"] = feature, start, side, has_missing


@inlined
def lay(sheet: Sheet, laid: Laid, n_cells: int, features: Array, picked: int, has_missing: bool, node: Node) -> Laid:
    """Make strips of the histogram that has just been filled in after the cells in use."""
    n_strips, start = laid
    stop, one_level = start + n_cells, features[uint64(picked)]["one_level"]
    side = ONE_CELL if one_level else MISSING_RIGHT if has_missing else MISSING_LEFT
    for k in range(node.n_channels):
        _close(sheet.sums[node.channels[k]], start, stop, node.totals[node.channels[k]], side)
    if node.counts_rows:
        _close(sheet.sums[len(sheet.sums) - 1], start, stop, node.rows, side)
    _label(sheet.strips[uint64(n_strips)], picked, start, ONE_CELL if one_level else MISSING_LEFT, has_missing)
    if side != MISSING_RIGHT:
        return n_strips + 1, stop + one_level
    _label(sheet.strips[uint64(n_strips + 1)], picked, stop, MISSING_RIGHT, has_missing)
    return n_strips + 2, stop + n_cells


@inlined
def strip_at(sheet: Sheet, laid: Laid, cell: int) -> Record:
    found = -1
    for k in range(laid[0]):
        found += sheet.strips[k]["start"] <= cell
    return sheet.strips[uint64(found)]


@inlined
def erase(sheet: Sheet, laid: Laid, node: Node) -> None:
    for start in range(0, laid[1], WORD_LANES):
        store(sheet.sums[len(sheet.sums) - 1], start, 0)
        for k in range(node.n_channels):
            store(sheet.sums[node.channels[k]], start, 0)
