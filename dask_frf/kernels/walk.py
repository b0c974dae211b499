"""Take rows down trees. Rows only move forward, so a forest can be read one window at a time."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.compiler import inlined, int64, kernel, leading_zeros, uint64
from dask_frf.kernels.lanes import choose, prefetch
from dask_frf.kernels.records import MAX_LINK, NODE, NUMERIC, Array, Record
from dask_frf.kernels.split import goes_left

ABREAST = 256  # rows that go down a level together, so that their cache misses overlap
LEVELS_AT_ONCE = 4  # between looks for rows that have stopped
_LOOPED_RECORDS, _LOOPED_FOR_A_ROW = 400_000, 6  # a tree is copied if it stays in some cache, and enough rows walk it
_NEAR_RECORDS = 50_000  # stay in a near cache, and need no prefetch
COPY_BYTES = _LOOPED_FOR_A_ROW * NODE.itemsize
DONE = -1
_NO_TREES = np.empty(0, np.uint32)


class Window(NamedTuple):
    """Consecutive records of a forest, with the trees that they belong to."""

    nodes: Array
    first: int  # the forest's number for `nodes[0]`
    roots: Array  # [tree], in the same numbering
    ranks: Array  # [tree, level]
    rank_starts: Array  # [feature]: where its levels start in `ranks`, or NUMERIC
    whole: bool  # whether it has all of its trees


class Walkers(NamedTuple):
    """Rows on their way down a window's trees: one tree after another or, if they have `trees`, each its own."""

    bins: Array  # flat
    width: int  # of a row of bins
    rows: Array  # uint32
    trees: Array  # uint32, rising
    at: Array  # the record that each has reached, or DONE
    moving: Array  # scratch, as [(walker, where its bins start, its place in the window), ABREAST]
    looped: Array  # scratch, for `_loop_leaves`


def walkers(bins: Array, rows: Array, trees: Array = _NO_TREES, copies: bool = False) -> Walkers:
    """With `copies`, they have room to copy a whole tree, at up to COPY_BYTES a row."""
    moving = np.empty((3, ABREAST), np.uint64)
    looped = np.empty(copies * min(_LOOPED_FOR_A_ROW * len(rows), _LOOPED_RECORDS), NODE)
    return Walkers(bins.reshape(-1), bins.shape[1], rows, trees, np.empty(len(rows), np.int64), moving, looped)


@inlined
def node_at(window: Window, place: int, whole: bool) -> Record:
    """For a place beyond the window, any record."""
    return window.nodes[place if whole else min(place, uint64(len(window.nodes) - 1))]


@inlined
def step(window: Window, tree: int, bins: Array, start: int, place: int, whole: bool, ranked: bool) -> int:
    """The place after the split at `place`. A row that has stopped stays put, and no row mispredicts a branch.

    Callers pass the window's `whole`, and whether it has ranks, as constants where they can.
    """
    node = node_at(window, place, whole)
    link = max(int64(node["link"]), 0) * (whole or place < uint64(len(window.nodes)))
    feature = uint64(min(node["feature"], np.uint32(len(window.rank_starts) - 1)))  # a leaf has anything there
    bin_ = int64(bins[start + feature])
    if ranked:
        levels = int64(window.rank_starts[feature])
        rank = int64(window.ranks[uint64(tree), uint64(choose(levels == NUMERIC, 0, levels + bin_))])
        bin_ = choose(levels == NUMERIC, bin_, rank)
    return place + uint64(min(link, choose(goes_left(bin_, node), 1, MAX_LINK)))


@inlined
def is_ranked(window: Window) -> bool:
    return bool(window.ranks.shape[1])


@inlined
def line_up(window: Window, root: int, walk: Walkers, start: int, stop: int) -> None:
    """Put some walkers in `moving`: at the place `root` or, if that is negative, where they were."""
    who, starts, places = walk.moving[0], walk.moving[1], walk.moving[2]
    for j in range(stop - start):
        i = uint64(start + j)
        who[j], starts[j], places[j] = i, walk.rows[i] * walk.width, root if root >= 0 else walk.at[i] - window.first
    for j in range(stop - start if len(walk.trees) else 0):
        places[j] = window.roots[walk.trees[who[j]]] - window.first


@inlined
def keep_moving(window: Window, walk: Walkers, n_moving: int, whole: bool) -> int:
    """Drop from `moving` those that are at a leaf or have left the window. Return how many stay."""
    who, starts, places = walk.moving[0], walk.moving[1], walk.moving[2]
    still = uint64(0)
    for j in range(n_moving):
        i, place = who[j], places[j]
        walk.at[i] = int64(place) + window.first
        who[still], starts[still], places[still] = i, starts[j], place
        still += uint64((whole or place < uint64(len(window.nodes))) & (node_at(window, place, whole)["link"] > 0))
    return int64(still)


@inlined
def _descend(window: Window, tree: int, walk: Walkers, n_moving: int, whole: bool, ranked: bool) -> None:
    who, starts, places = walk.moving[0], walk.moving[1], walk.moving[2]
    while n_moving:
        for _ in range(LEVELS_AT_ONCE):
            for j in range(n_moving):
                own = int64(walk.trees[who[j]]) if ranked and len(walk.trees) else tree
                places[j] = step(window, own, walk.bins, starts[j], places[j], whole, ranked)
                prefetch(window.nodes, places[j])
        n_moving = keep_moving(window, walk, n_moving, whole)


@inlined
def _loop_leaves(nodes: Array, out: Array) -> None:
    """Copy a tree so that a step needs no test for a leaf: no bin is below its span, and its link is to itself."""
    for at in range(len(nodes)):
        node, copy = nodes[at], out[at]
        is_split = -int64(node["link"] > 0)
        copy["feature"], copy["offset"] = node["feature"] & is_split, node["offset"]
        copy["span"], copy["link"] = (node["span"] + 1) & is_split, node["link"] & is_split


@inlined
def _go_down_looped(walk: Walkers, n_moving: int, n_levels: int, is_large: bool) -> None:
    starts, places = walk.moving[1], walk.moving[2]
    for _ in range(n_levels):
        for j in range(n_moving):
            node = walk.looped[places[j]]
            left = np.uint16(walk.bins[starts[j] + node["feature"]] - node["offset"]) < node["span"]
            places[j] += uint64(choose(left, 1, int64(node["link"])))
            if is_large:
                prefetch(walk.looped, places[j])


@inlined
def _descend_looped(tree: Window, walk: Walkers, start: int, stop: int) -> None:
    if start == 0:
        _loop_leaves(tree.nodes, walk.looped)
    copy = Window(walk.looped, tree.first, tree.roots, tree.ranks, tree.rank_starts, True)
    line_up(copy, 0, walk, start, stop)
    n_moving = stop - start
    n_levels = 63 - leading_zeros(len(tree.nodes))  # at first, as few rows stop above a balanced tree's leaves
    while n_moving:
        if len(tree.nodes) > _NEAR_RECORDS:
            _go_down_looped(walk, n_moving, n_levels, True)
        else:
            _go_down_looped(walk, n_moving, n_levels, False)
        n_moving, n_levels = keep_moving(copy, walk, n_moving, True), LEVELS_AT_ONCE


@inlined
def descend_some(window: Window, tree: int, walk: Walkers, start: int, stop: int) -> None:
    """Move some rows on until each is at a leaf or has left the window. For each tree, `start` rises from 0."""
    root = window.roots[tree] - window.first
    end = window.roots[tree + 1] - window.first if tree + 1 < len(window.roots) else len(window.nodes)
    if window.whole and not is_ranked(window) and end - root <= len(walk.looped):
        alone = Window(window.nodes[root:end], window.roots[tree], window.roots, window.ranks, window.rank_starts, True)
        _descend_looped(alone, walk, start, stop)
        return
    line_up(window, root, walk, start, stop)
    if not window.whole:
        _descend(window, tree, walk, stop - start, False, is_ranked(window))
    elif is_ranked(window):
        _descend(window, tree, walk, stop - start, True, True)
    else:
        _descend(window, tree, walk, stop - start, True, False)


@inlined
def has_vote(window: Window, walk: Walkers, i: int) -> bool:
    """Whether a walker that has stopped is at a leaf's record in this window."""
    return uint64(walk.at[i] - window.first) < uint64(len(window.nodes))


@inlined
def take_vote(window: Window, walk: Walkers, i: int, majority: bool) -> tuple[int, float]:
    """The output and value of the walker's record. It moves on to the leaf's next record, if that counts."""
    leaf = window.nodes[uint64(walk.at[i] - window.first)]
    walk.at[i] = walk.at[i] + 1 if leaf["link"] & 1 and not majority else DONE
    return uint64(-leaf["link"] >> 1), 1.0 if majority else leaf["value"]


@kernel
def descend(window: Window, walk: Walkers) -> None:
    """Take the rows to their leaves in a window of one tree."""
    for start in range(0, len(walk.rows), ABREAST):
        descend_some(window, 0, walk, start, min(start + ABREAST, len(walk.rows)))


@kernel
def vote(window: Window, walk: Walkers, majority: bool, votes: Array) -> None:
    """Add the leaves' values to `votes[row, output]` in tree order or, by `majority`, 1 for each favourite."""
    for tree in range(1 if len(walk.trees) else len(window.roots)):
        for start in range(0, len(walk.rows), ABREAST):
            stop = min(start + ABREAST, len(walk.rows))
            descend_some(window, tree, walk, start, stop)
            for i in range(uint64(start), uint64(stop)):
                while has_vote(window, walk, i):
                    output, value = take_vote(window, walk, i, majority)
                    votes[walk.rows[i], output] += value


@kernel
def is_sound(nodes: Array, first: int, tree_ends: Array, n_features: int, n_outputs: int) -> bool:
    """Whether every record keeps a walk in bounds. `tree_ends` starts with that of `nodes[0]`.

    Windows must overlap by one record, because a leaf's records are checked in pairs.
    """
    tree, sound = 0, True
    for i in range(len(nodes)):
        tree += first + i == tree_ends[tree]
        link, room = int64(nodes[i]["link"]), tree_ends[tree] - first - i
        split_is_sound = (nodes[i]["feature"] < n_features) & (link < room)
        leaf_is_sound = (-link >> 1 < n_outputs) & (link & 1 < room)
        if link & 1 and i + 1 < len(nodes):
            leaf_is_sound &= nodes[i + 1]["link"] <= 0
        sound &= split_is_sound if link > 0 else leaf_is_sound
    return sound
