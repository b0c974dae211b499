"""Take rows down trees. Rows only move forward, so a forest can be read one window at a time."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, kernel, leading_zeros, uint64
from dask_frf.kernels.jit.lanes import prefetch, select
from dask_frf.kernels.layouts import NUMERIC, Array, Record
from dask_frf.kernels.nodes import (
    NODE,
    copy_with_self_loops,
    distance_in_copy,
    distance_to_child,
    is_split,
    leaf_component,
    leaf_has_more,
)
from dask_frf.kernels.predicting.top_splits import BATCH_ROWS, NO_SIEVE, Sieve, new_sieve, sift, weave

LEVELS_AT_ONCE, _LOOPED_LEVELS = 4, 3  # between looks for rows that have stopped
_LOOPED_RECORDS, _LOOPED_FOR_A_ROW = 400_000, 6  # a tree is copied if it stays in some cache, and enough rows walk it
_NEAR_RECORDS = 50_000  # stay in a near cache, and need no prefetch
_SIFTED_LEVELS = 7  # about
_ROWS_TO_A_SIEVE = 32 * BATCH_ROWS  # in a sorted table, other rows keep other splits busy
COPY_BYTES = _LOOPED_FOR_A_ROW * NODE.itemsize
DONE = -1
_NO_TREES = np.empty(0, np.uint32)


class Window(NamedTuple):
    """Consecutive records of a forest, with the trees that they belong to."""

    nodes: Array
    first: int  # the forest's number for `nodes[0]`
    roots: Array  # [tree], in the same numbering
    category_order: Array  # [tree, level]
    category_starts: Array  # [feature]: where its levels start in `category_order`, or NUMERIC
    whole: bool  # whether it has all of its trees


class Cursors(NamedTuple):
    """Rows on their way down a window's trees: one tree after another or, if they have `trees`, each its own."""

    bins: Array  # flat
    row_stride: int
    column_stride: int
    rows: Array  # uint32
    trees: Array  # uint32, rising
    at: Array  # the record that each has reached, or DONE
    moving: Array  # scratch, as [(walker, where its bins start, its place in the window), ABREAST]
    looped: Array  # scratch, for `copy_with_self_loops`
    sieve: Sieve  # NO_SIEVE, unless the rows are all those of bins that lie column after column


def new_cursors(bins: Array, rows: Array, trees: Array = _NO_TREES, copies: bool = False) -> Cursors:
    """With `copies`, they have room to copy a whole tree, at up to COPY_BYTES a row. Without `trees`, `rows` rise."""
    at, moving = np.empty(len(rows), np.int64), np.empty((3, BATCH_ROWS), np.uint64)
    copies &= bins.size < 2**32  # a copy's features are offsets in them
    looped = np.empty(copies * min(_LOOPED_FOR_A_ROW * len(rows), _LOOPED_RECORDS), NODE)
    if not bins.flags.f_contiguous:
        return Cursors(bins.ravel(), bins.shape[1], 1, rows, trees, at, moving, looped, NO_SIEVE)
    sifts = len(rows) == len(bins) >= 2 * BATCH_ROWS and not len(trees)
    return Cursors(bins.ravel("F"), 1, len(bins), rows, trees, at, moving, looped, new_sieve() if sifts else NO_SIEVE)


@inlined
def node_at(window: Window, place: int, whole: bool) -> Record:
    """For a place beyond the window, any record."""
    return window.nodes[place if whole else min(place, uint64(len(window.nodes) - 1))]


@inlined
def step(window: Window, tree: int, bins: Array, start: int, stride: int, place: int, whole: bool, ranked: bool) -> int:
    """The place after the split at `place`. A row that has stopped stays put, and no row mispredicts a branch.

    Its bins are `stride` apart from `start`. Callers pass that, `whole` and `ranked` as constants where they can.
    """
    node = node_at(window, place, whole)
    feature = uint64(min(node["feature"], np.uint32(len(window.category_starts) - 1)))  # a leaf has anything there
    bin_ = int64(bins[start + feature * uint64(stride)])
    if ranked:
        levels = int64(window.category_starts[feature])
        rank = int64(window.category_order[uint64(tree), uint64(select(levels == NUMERIC, 0, levels + bin_))])
        bin_ = select(levels == NUMERIC, bin_, rank)
    return place + uint64(distance_to_child(bin_, node, whole or place < uint64(len(window.nodes))))


@inlined
def is_ranked(window: Window) -> bool:
    return bool(window.category_order.shape[1])


@inlined
def line_up(window: Window, root: int, walk: Cursors, start: int, stop: int) -> None:
    """Put some walkers in `moving`: at the place `root` or, if that is negative, where they were."""
    who, starts, places = walk.moving[0], walk.moving[1], walk.moving[2]
    for j in range(stop - start):
        i = uint64(start + j)
        who[j], starts[j] = i, walk.rows[i] * walk.row_stride
        places[j] = root if root >= 0 else walk.at[i] - window.first
    for j in range(stop - start if len(walk.trees) else 0):
        places[j] = window.roots[walk.trees[who[j]]] - window.first


@inlined
def keep_moving(window: Window, walk: Cursors, n_moving: int, whole: bool) -> int:
    """Drop from `moving` those that are at a leaf or have left the window. Return how many stay."""
    who, starts, places = walk.moving[0], walk.moving[1], walk.moving[2]
    still = uint64(0)
    for j in range(n_moving):
        i, place = who[j], places[j]
        walk.at[i] = int64(place) + window.first
        who[still], starts[still], places[still] = i, starts[j], place
        still += uint64((whole or place < uint64(len(window.nodes))) & is_split(node_at(window, place, whole)))
    return int64(still)


@inlined
def _descend(window: Window, tree: int, walk: Cursors, n_moving: int, whole: bool, ranked: bool) -> None:
    who, starts, places = walk.moving[0], walk.moving[1], walk.moving[2]
    while n_moving:
        for _ in range(LEVELS_AT_ONCE):
            for j in range(n_moving):
                own = int64(walk.trees[who[j]]) if ranked and len(walk.trees) else tree
                places[j] = step(window, own, walk.bins, starts[j], walk.column_stride, places[j], whole, ranked)
                prefetch(window.nodes, places[j])
        n_moving = keep_moving(window, walk, n_moving, whole)


@inlined
def _go_down_looped(walk: Cursors, n_moving: int, n_levels: int, is_large: bool) -> None:
    starts, places = walk.moving[1], walk.moving[2]
    for _ in range(n_levels):
        for j in range(n_moving):
            node = walk.looped[places[j]]
            places[j] += distance_in_copy(walk.bins[starts[j] + node["feature"]], node)
            if is_large:
                prefetch(walk.looped, places[j])


@inlined
def _descend_looped(tree: Window, walk: Cursors, n_moving: int) -> None:
    copy = Window(walk.looped, tree.first, tree.roots, tree.category_order, tree.category_starts, True)
    # Few rows stop above a balanced tree's leaves.
    n_levels = 63 - leading_zeros(len(tree.nodes)) - (_SIFTED_LEVELS if len(walk.sieve.heaps) else 0)
    while n_moving:
        if len(tree.nodes) > _NEAR_RECORDS:
            _go_down_looped(walk, n_moving, n_levels, True)
        else:
            _go_down_looped(walk, n_moving, n_levels, False)
        n_moving, n_levels = keep_moving(copy, walk, n_moving, True), _LOOPED_LEVELS


@inlined
def _skip_the_top(window: Window, root: int, walk: Cursors, start: int, stop: int) -> None:
    first = stop - BATCH_ROWS  # a short last batch overlaps the one before
    if start % _ROWS_TO_A_SIEVE == 0:
        weave(walk.sieve, window.nodes, root, window.category_starts, walk.bins[first:], walk.column_stride)
    else:
        sift(walk.sieve, walk.bins[first:])
    heaps, places = walk.sieve.heaps[start - first :], walk.moving[2]
    for j in range(stop - start):
        places[j] = walk.sieve.places[uint64(heaps[j])]


@inlined
def descend_some(window: Window, tree: int, walk: Cursors, start: int, stop: int) -> None:
    """Move some rows on until each is at a leaf or has left the window. For each tree, `start` rises from 0."""
    first, root = window.roots[tree], window.roots[tree] - window.first
    end = window.roots[tree + 1] - window.first if tree + 1 < len(window.roots) else len(window.nodes)
    is_looped = window.whole and not is_ranked(window) and end - root <= len(walk.looped)
    if is_looped:
        window, root = (
            Window(window.nodes[root:end], first, window.roots, window.category_order, window.category_starts, True),
            0,
        )
    if is_looped and start == 0:
        copy_with_self_loops(window.nodes, walk.column_stride, walk.looped)
    line_up(window, root, walk, start, stop)
    if window.whole and len(walk.sieve.heaps):
        _skip_the_top(window, root, walk, start, stop)
    if is_looped:
        _descend_looped(window, walk, stop - start)
    elif not window.whole:
        _descend(window, tree, walk, stop - start, False, is_ranked(window))
    elif is_ranked(window):
        _descend(window, tree, walk, stop - start, True, True)
    else:
        _descend(window, tree, walk, stop - start, True, False)


@inlined
def has_vote(window: Window, walk: Cursors, i: int) -> bool:
    """Whether a walker that has stopped is at a leaf's record in this window."""
    return uint64(walk.at[i] - window.first) < uint64(len(window.nodes))


@inlined
def take_vote(window: Window, walk: Cursors, i: int, majority: bool) -> tuple[int, float]:
    """The output and value of the walker's record. It moves on to the leaf's next record, if that counts."""
    leaf = window.nodes[uint64(walk.at[i] - window.first)]
    walk.at[i] = walk.at[i] + 1 if leaf_has_more(leaf) and not majority else DONE
    return uint64(leaf_component(leaf)), 1.0 if majority else leaf["value"]


@kernel
def descend(window: Window, walk: Cursors) -> None:
    """Take the rows to their leaves in a window of one tree."""
    for start in range(0, len(walk.rows), BATCH_ROWS):
        descend_some(window, 0, walk, start, min(start + BATCH_ROWS, len(walk.rows)))


@kernel
def vote(window: Window, walk: Cursors, majority: bool, votes: Array) -> None:
    """Add the leaves' values to `votes[row, output]` in tree order or, by `majority`, 1 for each favourite."""
    for tree in range(1 if len(walk.trees) else len(window.roots)):
        for start in range(0, len(walk.rows), BATCH_ROWS):
            stop = min(start + BATCH_ROWS, len(walk.rows))
            descend_some(window, tree, walk, start, stop)
            for i in range(uint64(start), uint64(stop)):
                while has_vote(window, walk, i):
                    output, value = take_vote(window, walk, i, majority)
                    votes[walk.rows[i], output] += value
