"""The split search for a node whose rows lie in many chunks: tally each chunk, then resume on the sum."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import Bag, gather, pick
from dask_frf.kernels.growing.histogram import (
    CELLS,
    PADDED_CELLS,
    TILE,
    Extent,
    fill,
    find_cells,
    grid_over,
    set_plot,
    varies,
)
from dask_frf.kernels.growing.histogram_batch import lay
from dask_frf.kernels.growing.partition import partition
from dask_frf.kernels.growing.split_search import (
    consider,
    draw_feature,
    found_split,
    goes_left,
    may_split,
    wanted,
    write_split,
)
from dask_frf.kernels.growing.subtree import NodeContext, Workspace
from dask_frf.kernels.jit.compiler import inlined, int64, kernel
from dask_frf.kernels.layouts import LAST_BIN, MISSING, Array, Key, Nodes, Record, TreeParams
from dask_frf.kernels.targets.criteria import (
    add_totals,
    channel_count,
    describe,
    second_moment,
    shared_target,
    write_leaf,
)
from dask_frf.kernels.targets.leaf_sample import NO_ENTRY, draw

# A histogram that a node needs: the feature, and bins known to enclose the node's rows.
ASK = np.dtype([("feature", "u4"), ("low", "i4"), ("high", "i4")])


class Partial(NamedTuple):
    """What some rows say about one open node: the paper's partial dictionaries."""

    totals: Array  # by channel; the last counts rows
    moment: Array  # of one element: the `second_moment`
    winner: Array  # the best `Entry` in the lottery
    targets: Array  # the lowest and highest regression target, or NaN once two are known to differ
    histograms: Array  # [channel, cell], with PADDED_CELLS for each ask
    least: Array  # [cell]: the lowest bin seen in each cell
    most: Array


class Verdict(NamedTuple):
    """`records` is 0 while the node needs more histograms. A leaf has no `left_rows`."""

    records: int
    left_rows: int
    bag_weight: int


def empty_partial(n_asks: int, params: TreeParams) -> Partial:
    channels = channel_count(params) + 1
    return Partial(
        np.zeros(channels, np.int64),
        np.zeros(1, np.int64),
        np.array(NO_ENTRY),
        np.array([np.inf, -np.inf]),
        np.zeros((channels, n_asks * PADDED_CELLS), np.int64),
        np.full(n_asks * PADDED_CELLS, LAST_BIN, np.uint16),
        np.full(n_asks * PADDED_CELLS, MISSING, np.uint16),
    )


def merge(a: Partial, b: Partial) -> Partial:
    return Partial(
        a.totals + b.totals,
        a.moment + b.moment,
        min(a.winner, b.winner, key=tuple),
        np.array([np.minimum(a.targets[0], b.targets[0]), np.maximum(a.targets[1], b.targets[1])]),
        a.histograms + b.histograms,
        np.minimum(a.least, b.least),
        np.maximum(a.most, b.most),
    )


@kernel
def route(bag: Bag, n_rows: int, nodes: Array, picked: Array, work: Workspace, runs: Array) -> None:
    """Take the rows in `work.rows[0]` down a trunk's splits, whose features are `bag.features[picked]`.

    The rows of a record with no link end up in `work.rows[side, start:stop]`, as `runs[record]` gives them.
    """
    runs[0, 0], runs[0, 1], runs[0, 2] = 0, 0, n_rows
    for at in range(len(nodes)):
        side, start, stop, right = runs[at, 0], runs[at, 1], runs[at, 2], at + nodes[at]["link"]
        if right > at:
            rows = work.rows[side][start:stop]
            pick(work.picks, 0, bag.features, picked[at], 0)
            gather(bag, rows, work.picks[:1], work.columns)
            middle = start + partition(work.columns[0], rows, nodes[at], work.rows[1 - side][start:stop])
            runs[at + 1, 0], runs[at + 1, 1], runs[at + 1, 2] = 1 - side, start, middle
            runs[right, 0], runs[right, 1], runs[right, 2] = 1 - side, middle, stop


@inlined
def _count_and_widen(bins: Array, cells: Array, counts: Array, least: Array, most: Array) -> None:
    for i in range(len(cells)):
        cell, bin_ = cells[i], bins[i]
        counts[cell] += 1
        if not least[cell] <= bin_ <= most[cell]:
            least[cell], most[cell] = min(least[cell], bin_), max(most[cell], bin_)


@kernel
def tally(bag: Bag, rows: Array, asks: Array, params: TreeParams, work: Workspace, partial: Partial) -> None:
    """Add some of a node's rows, at least one, to its partial."""
    add_totals(rows, params, work.totals)
    work.totals[len(work.totals) - 1] = len(rows)
    for channel in range(len(work.totals)):
        partial.totals[channel] += work.totals[channel]
    partial.moment[0] += second_moment(rows, bag.targets, params)
    if not params.n_classes:
        winner = partial.winner
        winner[0], winner[1] = draw(rows, bag.targets, bag.leaf_sampler, (winner[0], winner[1]))
    target = shared_target(rows, bag.targets)
    partial.targets[0] = np.minimum(partial.targets[0], target)
    partial.targets[1] = np.maximum(partial.targets[1], target)

    for first in range(0, len(asks), len(work.picks)):
        size = min(len(work.picks), len(asks) - first)
        for k in range(size):
            ask = asks[first + k]
            pick(work.picks, k, bag.features, ask["feature"], k)
            set_plot(work.plots[k], ask["feature"], k, k * PADDED_CELLS, grid_over(ask["low"], ask["high"], CELLS))
        base = first * PADDED_CELLS
        counts, least, most = partial.histograms[-1, base:], partial.least[base:], partial.most[base:]
        gather(bag, rows, work.picks[:size], work.columns)
        for top in range(0, len(rows), TILE):
            tile = rows[top : top + TILE]
            find_cells(work.columns, top, len(tile), work.plots[:size], work.cells)
            fill(tile, work.cells, size, params, False, partial.histograms, base)
            for k in range(size):
                _count_and_widen(work.columns[k, top:], work.cells[k, : len(tile)], counts, least, most)


@kernel
def draw_order(key: Key, n_drawn: int, order: Array, swaps: Array) -> None:
    """Leave a node's first `n_drawn` features at the front of `order`, which starts as 0, 1, 2, ..."""
    for drawn in range(n_drawn):
        draw_feature(key, drawn, len(order), order, swaps)


@inlined
def _lowest_after(least: Array, cell: int) -> int:
    lowest = LAST_BIN
    for later in range(cell + 1, len(least)):
        lowest = min(lowest, least[later])
    return lowest


@inlined
def _extent(least: Array, most: Array) -> Extent:
    high = MISSING
    for cell in range(PADDED_CELLS):
        high = max(high, most[cell])
    return Extent(_lowest_after(least, MISSING), high, least[MISSING] == MISSING)


@inlined
def _left_rows(most: Array, rows: Array, split: Record) -> int:
    left = 0
    for cell in range(PADDED_CELLS):
        left += goes_left(most[cell], split) * rows[cell]
    return left


@inlined
def _copy_cells(histogram: Array, n_cells: int, out: Array) -> None:
    for channel in range(len(histogram)):
        for cell in range(n_cells):
            out[channel, cell] = histogram[channel, cell]


@kernel
def resume(
    state: Array,
    asks: Array,
    partial: Partial,
    root: NodeContext,
    features: Array,
    params: TreeParams,
    work: Workspace,
    out: Nodes,
) -> Verdict:
    """Carry a node's search on with the histograms that it asked for.

    `state` holds its SEARCH and `out` its best split so far, or in the end its leaf. Each ask comes
    back narrowed to the bins that the rows really have. If that calls for a finer grid, the search
    stops there, because a branch would use the finer one.
    """
    search, winner = state[0], (partial.winner[0], partial.winner[1])
    target = partial.targets[0] if partial.targets[0] == partial.targets[1] else np.nan
    node = describe(partial.totals[-1], target, partial.totals, params, work.channels, root.bag_weight)
    if not may_split(node, root.depth, params):
        return Verdict(write_leaf(node, partial.moment[0], winner, params, out, 0), 0, node.bag_weight)

    stalled = False
    for k in range(len(asks)):
        cells = slice(k * PADDED_CELLS, (k + 1) * PADDED_CELLS)
        histogram, least, most = partial.histograms[:, cells], partial.least[cells], partial.most[cells]
        ask, extent = asks[k], _extent(least, most)
        grid = grid_over(ask["low"], ask["high"], CELLS)
        if extent.high != MISSING:
            ask["low"], ask["high"] = extent.low, extent.high
        stalled |= varies(extent) & (grid_over(ask["low"], ask["high"], CELLS).shift != grid.shift)
        if stalled or not wanted(search, node, params):
            continue
        search["drawn"] += 1
        if not varies(extent):
            continue
        search["tried"] += 1
        _copy_cells(histogram[: len(histogram) - (not node.counts_rows)], grid.n_cells, work.sheet.sums)
        laid = lay(work.sheet, (0, 0), features, ask["feature"], grid.n_cells, extent.has_missing)
        if consider(search, features, work.sheet, laid, node, params):
            gap = int64(most[search["cell"]]), _lowest_after(least, search["cell"])
            write_split(search, features, gap, node, params, out, 0)
            search["left_rows"] = _left_rows(most, histogram[-1], out.nodes[0])

    if wanted(search, node, params) and search["drawn"] < len(features):
        return Verdict(0, 0, node.bag_weight)
    if not found_split(search, node, params):
        return Verdict(write_leaf(node, partial.moment[0], winner, params, out, 0), 0, node.bag_weight)
    return Verdict(1, search["left_rows"], node.bag_weight)
