"""Grow a whole subtree, depth first, from rows that are all at hand."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.criteria import (
    Node,
    add_totals,
    channel_count,
    describe,
    is_pure,
    second_moment,
    shared_target,
    write_leaf,
)
from dask_frf.kernels.hashing import LEFT, RIGHT, derive
from dask_frf.kernels.histogram import (
    CELLS,
    SMALL,
    Grid,
    bin_ranked,
    cells_for,
    fill,
    fill_small,
    gather,
    grid_over,
    last_bin,
    measure,
    measure_small,
    varies,
)
from dask_frf.kernels.lanes import BIN_LANES, choose
from dask_frf.kernels.lottery import NO_ENTRY, Lottery, draw
from dask_frf.kernels.partition import gap_at, partition
from dask_frf.kernels.records import ROW, Array, Key, Nodes, Record, Rules
from dask_frf.kernels.sheet import FULL, Laid, Sheet, blank_sheet, lay
from dask_frf.kernels.split import (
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

BATCH = 16  # features gathered in one pass over a node's rows

# A node that waits to be grown: its rows, and the split whose link must point to it.
_PENDING = np.dtype([("key", "u8"), ("start", "u4"), ("stop", "u4"), ("depth", "i4"), ("parent", "i4")], align=True)


class Bag(NamedTuple):
    """What a tree sees of the table."""

    bins: Array  # [row, column]
    targets: Array
    features: Array  # FEATURE
    ranks: Array  # the tree's order for the levels of categorical features
    lottery: Lottery


class Root(NamedTuple):
    """Where in its tree a node is."""

    key: Key
    depth: int = 0
    bag_weight: int = 0  # unknown at the top of the tree


class Workspace(NamedTuple):
    """Scratch arrays for one tree at a time. Pages that a tree does not reach are never touched."""

    rows: Array  # [2, row]: a split moves a node's rows to the same place on the other side
    columns: Array  # [slot, row]: a batch of features, and the best so far
    picked: Array
    slots: Array
    grids: Array  # by feature, as the (shift, origin) of its latest histogram
    sheet: Sheet
    totals: Array
    channels: Array
    order: Array
    swaps: Array
    constant_until: Array
    search: Array
    pending: Array


def workspace(max_rows: int, n_features: int, rules: Rules) -> Workspace:
    batch, channels = min(rules.max_features, BATCH), channel_count(rules) + 1
    return Workspace(
        rows=np.empty((2, max_rows + 1), ROW),
        columns=np.empty((batch + 1, max_rows + BIN_LANES), np.uint16),
        picked=np.empty(batch, np.uint32),
        slots=np.empty(batch, np.uint32),
        grids=np.empty((n_features, 2), np.int32),
        sheet=blank_sheet(rules),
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
def _draw_batch(search: Record, key: Key, n_features: int, start: int, size: int, kept: int, work: Workspace) -> int:
    """Pick the next features that may vary, and give each a slot other than the `kept` one."""
    picked, drawn = 0, search["drawn"]
    while picked < size and drawn < n_features:
        feature = draw_feature(key, drawn, n_features, work.order, work.swaps)
        work.picked[uint64(picked)], work.slots[uint64(picked)] = feature, picked + (picked >= kept)
        picked += start >= work.constant_until[feature]
        drawn += 1
    search["drawn"] = drawn
    return picked


@inlined
def _try_feature(
    bag: Bag, rows: Array, picked: int, column: Array, laid: Laid, node: Node, rules: Rules, work: Workspace
) -> Laid:
    """Put a feature's histogram on the sheet, unless it is constant."""
    if len(rows) <= SMALL:
        n_cells, (is_varied, has_missing) = len(rows), measure_small(column, len(rows))
        if not is_varied:
            return laid
        fill_small(column, rows, rules, node.counts_rows, work.sheet.sums, laid[1])
    else:
        extent = measure(column, len(rows))
        if not varies(extent):
            return laid
        grid = grid_over(extent.low, extent.high, CELLS if bag.features[picked]["one_level"] else cells_for(len(rows)))
        work.grids[picked, 0], work.grids[picked, 1] = grid.shift, grid.origin
        n_cells, has_missing = grid.n_cells, extent.has_missing
        fill(column, rows, grid, rules, node.counts_rows, work.sheet.sums, laid[1])
    return lay(work.sheet, laid, n_cells, bag.features, picked, has_missing, node)


@inlined
def _search(bag: Bag, rows: Array, start: int, key: Key, node: Node, rules: Rules, work: Workspace) -> int:
    """Leave the best split in `work.search`, and return the slot of its column."""
    search, kept = work.search[0], len(work.picked)
    search["drawn"], search["tried"], search["feature"] = 0, 0, NONE
    while wanted(search, node, rules) and search["drawn"] < len(bag.features):
        size = min(wanted(search, node, rules), len(work.picked))
        size = _draw_batch(search, key, len(bag.features), start, size, kept, work)
        gather(bag.bins, rows, bag.features, work.picked[:size], bag.ranks, work.columns, work.slots)
        laid = 0, 0
        for k in range(size):
            picked, before = work.picked[k], laid
            laid = _try_feature(bag, rows, picked, work.columns[work.slots[k]], laid, node, rules, work)
            if laid[0] > before[0]:
                search["tried"] += 1
            else:  # nodes come in the order of their rows, so this covers exactly the node's subtree
                work.constant_until[picked] = start + len(rows)
            if laid[0] and (k + 1 == size or laid[1] >= FULL or rules.has_bonus):
                consider(search, bag.features, work.sheet, laid, node, rules)
                laid = 0, 0
        for k in range(size):
            kept = choose(work.picked[k] == search["feature"], int64(work.slots[k]), kept)
    undo_draws(search["drawn"], work.order, work.swaps)
    return kept


@inlined
def _best_gap(column: Array, n_rows: int, work: Workspace) -> tuple[int, int]:
    """The occupied bins on either side of the best cut."""
    cell, grid = work.search[0]["cell"], work.grids[work.search[0]["feature"]]
    limit = bin_ranked(cell, column, n_rows) if n_rows <= SMALL else last_bin(cell, Grid(grid[0], grid[1], 0))
    return gap_at(column, n_rows, limit)


@inlined
def _postpone(pending: Record, key: Key, start: int, stop: int, depth: int, parent: int) -> None:
    pending["key"], pending["start"], pending["stop"] = key, start, stop
    pending["depth"], pending["parent"] = depth, parent


@kernel
def grow(bag: Bag, n_rows: int, root: Root, rules: Rules, work: Workspace, out: Nodes) -> int:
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
        add_totals(rows, rules, work.totals)
        node = describe(len(rows), shared_target(rows, bag.targets), work.totals, rules, work.channels, bag_weight)
        bag_weight = node.bag_weight
        if may_split(node, root.depth + depth, rules):
            column = work.columns[_search(bag, rows, start, key, node, rules, work)]
            if found_split(work.search[0], node, rules):
                write_split(work.search[0], bag.features, _best_gap(column, len(rows), work), node, rules, out, at)
                middle = start + partition(column, rows, out.nodes[at], work.rows[1 - (depth & 1)][start:stop])
                _postpone(work.pending[waiting], derive(key, RIGHT), middle, stop, depth + 1, at)
                _postpone(work.pending[waiting + 1], derive(key, LEFT), start, middle, depth + 1, NONE)
                waiting, at = waiting + 2, at + 1
                continue
        moment = 0 if is_pure(node) else second_moment(rows, bag.targets, rules)
        winner = NO_ENTRY if rules.n_classes else draw(rows, bag.targets, bag.lottery, NO_ENTRY)
        at = write_leaf(node, moment, winner, rules, out, at)
    return at
