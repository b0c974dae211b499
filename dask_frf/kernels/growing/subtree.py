"""Grow a whole subtree, depth first, from rows that are all at hand."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import PICK, Bag, gather, pick
from dask_frf.kernels.growing.histogram import (
    CELLS,
    PLOT,
    TILE,
    cells_for,
    fill,
    find_cells,
    last_bin,
    set_plot,
    survey_column,
)
from dask_frf.kernels.growing.histogram_batch import BATCH, Sheet, blank_sheet, is_full, lay
from dask_frf.kernels.growing.partition import gap_at, partition
from dask_frf.kernels.growing.split_search import (
    NONE,
    SEARCH,
    consider,
    draw_feature,
    found_split,
    may_split,
    undo_draws,
    wanted,
    write_split,
)
from dask_frf.kernels.hashing import LEFT, RIGHT, derive
from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.jit.lanes import BIN_LANES, select
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.layouts import ROW, Array, Key, Nodes, Record, TreeParams
from dask_frf.kernels.targets.criteria import (
    Node,
    add_totals,
    channel_count,
    describe,
    is_pure,
    second_moment,
    shared_target,
    write_leaf,
)
from dask_frf.kernels.targets.leaf_sample import NO_ENTRY, draw

# A node that waits to be grown: its rows, and the split whose link must point to it.
_PENDING = np.dtype([("key", "u8"), ("start", "u4"), ("stop", "u4"), ("depth", "i4"), ("parent", "i4")], align=True)


class NodeContext(NamedTuple):
    """Where in its tree a node is."""

    key: Key
    depth: int = 0
    bag_weight: int = 0  # unknown at the top of the tree


class Workspace(NamedTuple):
    """Scratch arrays for one tree at a time. Pages that a tree does not reach are never touched."""

    rows: Array  # [2, row]: a split moves a node's rows to the same place on the other side
    columns: Array  # [slot, row]: a batch of features, and the best so far
    picks: Array
    plots: Array  # those on the sheet, and last the best so far
    cells: Array  # [plot, row of a tile]
    sheet: Sheet
    totals: Array
    channels: Array
    order: Array
    swaps: Array
    constant_until: Array
    search: Array
    pending: Array


def workspace(max_rows: int, n_features: int, params: TreeParams) -> Workspace:
    batch, channels = min(params.max_features, BATCH), channel_count(params) + 1
    return Workspace(
        rows=np.empty((2, max_rows + 1), ROW),
        columns=np.empty((batch + 1, max_rows + BIN_LANES), np.uint16),
        picks=np.empty(batch, PICK),
        plots=np.empty(batch + 1, PLOT),
        cells=np.empty((batch, TILE), np.uint16),
        sheet=blank_sheet(params),
        totals=np.empty(channels, np.int64),
        channels=np.empty(channels, np.uint32),
        order=np.arange(n_features, dtype=np.uint32),
        swaps=np.empty(n_features, np.uint32),
        constant_until=np.empty(n_features, np.uint32),
        search=np.empty(1, SEARCH),
        pending=np.empty(max_rows + 1, _PENDING),
    )


def most_records(n_rows: int) -> int:
    """A subtree has fewer splits than rows, and each row adds at most one record to a leaf."""
    return 2 * n_rows


@inlined
def _draw_batch(search: Record, key: Key, features: Array, start: int, size: int, work: Workspace) -> int:
    """Pick the next features that may vary, and give each a slot other than that of the best so far."""
    picked, drawn, kept = 0, search["drawn"], work.plots[-1]["slot"]
    while picked < size and drawn < len(features):
        feature = draw_feature(key, drawn, len(features), work.order, work.swaps)
        pick(work.picks, picked, features, feature, picked + (picked >= kept))
        picked += start >= work.constant_until[feature]
        drawn += 1
    search["drawn"] = drawn
    return picked


@inlined
def _try_batch(bag: Bag, rows: Array, stop: int, size: int, node: Node, params: TreeParams, work: Workspace) -> None:
    """Try the gathered features, as many at a time as fill a sheet."""
    search, k = work.search[0], 0
    while k < size:
        laid, n_plots = (0, 0), 0
        while k < size and not is_full(laid, node) and not (params.has_bonus and n_plots):
            feature, slot = work.picks[uint64(k)]["feature"], work.picks[uint64(k)]["slot"]
            most_cells = CELLS if bag.features[feature]["one_level"] else cells_for(len(rows))
            grid, has_missing = survey_column(work.columns[slot], len(rows), most_cells)
            if grid.n_cells:
                set_plot(work.plots[uint64(n_plots)], feature, slot, laid[1], grid)
                laid, n_plots = lay(work.sheet, laid, bag.features, feature, grid.n_cells, has_missing), n_plots + 1
            else:  # nodes come in the order of their rows, so this covers exactly the node's subtree
                work.constant_until[feature] = stop
            k += 1
        if not n_plots:
            return
        for top in rolled(0, len(rows), TILE):
            tile = rows[top : top + TILE]
            find_cells(work.columns, top, len(tile), work.plots[:n_plots], work.cells)
            fill(tile, work.cells, n_plots, params, node.counts_rows, work.sheet.sums, 0)
        search["tried"] += n_plots
        if consider(search, bag.features, work.sheet, laid, node, params):
            best = 0
            for j in rolled(n_plots):
                best = select(work.plots[j]["feature"] == search["feature"], j, best)
            work.plots[-1] = work.plots[uint64(best)]


@inlined
def _search(bag: Bag, rows: Array, start: int, key: Key, node: Node, params: TreeParams, work: Workspace) -> None:
    """Leave the best split in `work.search`, and its plot last in `work.plots`."""
    search = work.search[0]
    search["drawn"], search["tried"], search["feature"], work.plots[-1]["slot"] = 0, 0, NONE, len(work.picks)
    while wanted(search, node, params) and search["drawn"] < len(bag.features):
        size = _draw_batch(search, key, bag.features, start, min(wanted(search, node, params), len(work.picks)), work)
        gather(bag, rows, work.picks[:size], work.columns)
        _try_batch(bag, rows, start + len(rows), size, node, params, work)
    undo_draws(search["drawn"], work.order, work.swaps)


@inlined
def _postpone(pending: Record, key: Key, start: int, stop: int, depth: int, parent: int) -> None:
    pending["key"], pending["start"], pending["stop"] = key, start, stop
    pending["depth"], pending["parent"] = depth, parent


@kernel
def grow(bag: Bag, n_rows: int, root: NodeContext, params: TreeParams, work: Workspace, out: Nodes) -> int:
    """Grow from the rows in `work.rows[0, :n_rows]`, and return the number of records written."""
    for feature in range(len(work.order)):
        work.constant_until[feature] = 0
    _postpone(work.pending[0], root.key, 0, n_rows, 0, NONE)
    waiting, at, bag_weight = 1, 0, root.bag_weight
    while waiting:
        waiting -= 1
        pending = work.pending[waiting]
        key, depth, parent = pending["key"], int64(pending["depth"]), pending["parent"]
        start, stop = int64(pending["start"]), int64(pending["stop"])
        if parent != NONE:
            out.nodes[parent]["link"] = at - parent

        rows = work.rows[depth & 1][start:stop]
        add_totals(rows, params, work.totals)
        node = describe(len(rows), shared_target(rows, bag.targets), work.totals, params, work.channels, bag_weight)
        bag_weight = node.bag_weight
        if may_split(node, root.depth + depth, params):
            _search(bag, rows, start, key, node, params, work)
            if found_split(work.search[0], node, params):
                column = work.columns[work.plots[-1]["slot"]]
                gap = gap_at(column, len(rows), last_bin(work.search[0]["cell"], column, len(rows), work.plots[-1]))
                write_split(work.search[0], bag.features, gap, node, params, out, at)
                middle = start + partition(column, rows, out.nodes[at], work.rows[1 - (depth & 1)][start:stop])
                _postpone(work.pending[waiting], derive(key, RIGHT), middle, stop, depth + 1, at)
                _postpone(work.pending[waiting + 1], derive(key, LEFT), start, middle, depth + 1, NONE)
                waiting, at = waiting + 2, at + 1
                continue
        moment = 0 if is_pure(node) else second_moment(rows, bag.targets, params)
        winner = NO_ENTRY if params.n_classes else draw(rows, bag.targets, bag.leaf_sampler, NO_ENTRY)
        at = write_leaf(node, moment, winner, params, out, at)
    return at
