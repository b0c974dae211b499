"""Take rows down trees. Rows only move forward, so a forest can be read one window at a time."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.lanes import choose, prefetch
from dask_frf.kernels.records import NUMERIC, Array
from dask_frf.kernels.split import goes_left

ABREAST = 256  # rows that go down a level together, so that their cache misses overlap
DONE = -1


class Window(NamedTuple):
    """Consecutive records of a forest, with the trees that they belong to."""

    nodes: Array
    first: int  # the forest's number for `nodes[0]`
    roots: Array  # [tree], in the same numbering
    ranks: Array  # [tree, level]
    rank_starts: Array  # [feature]: where its levels start in `ranks`, or NUMERIC


class Walkers(NamedTuple):
    """Rows on their way down one tree."""

    bins: Array
    rows: Array  # uint32 positions in `bins`
    at: Array  # the record that each has reached, or DONE
    moving: Array  # scratch, as [(walker, its row, its place in the window), ABREAST]


def walkers(bins: Array, rows: Array) -> Walkers:
    return Walkers(bins, rows, np.empty(len(rows), np.int64), np.empty((3, ABREAST), np.uint64))


@inlined
def _step(window: Window, ranks: Array, bins: Array, row: int, place: int) -> int:
    """The place after the split at `place`. It has no branch that a row could mispredict."""
    split = window.nodes[place]
    bin_ = int64(bins[row, split["feature"]])
    if len(ranks):
        levels = int64(window.rank_starts[split["feature"]])
        categorical = -int64(levels != NUMERIC)
        bin_ += (ranks[uint64((levels + bin_) & categorical)] - bin_) & categorical
    return place + uint64(choose(goes_left(bin_, split), 1, int64(split["link"])))


@inlined
def _descend(window: Window, tree: int, walk: Walkers, start: int, stop: int) -> None:
    """Move some rows on until each is at a leaf or has left the window."""
    who, rows, places = walk.moving[0], walk.moving[1], walk.moving[2]
    root, last = window.roots[tree] - window.first, uint64(len(window.nodes) - 1)
    n_moving = stop - start
    for j in range(n_moving):
        i = uint64(start + j)
        who[j], rows[j], places[j] = i, walk.rows[i], root if root >= 0 else walk.at[i] - window.first
    while n_moving:
        still = uint64(0)
        for j in range(n_moving):
            i, place = who[j], places[j]
            walk.at[i] = int64(place) + window.first
            who[still], rows[still], places[still] = i, rows[j], place
            still += uint64((place <= last) & (window.nodes[min(place, last)]["link"] > 0))
        n_moving = int64(still)
        for j in range(n_moving):
            places[j] = _step(window, window.ranks[tree], walk.bins, rows[j], places[j])
            prefetch(window.nodes, places[j])


@kernel
def descend(window: Window, walk: Walkers) -> None:
    """Take the rows to their leaves in a window of one tree."""
    for start in range(0, len(walk.rows), ABREAST):
        _descend(window, 0, walk, start, min(start + ABREAST, len(walk.rows)))


@kernel
def vote(window: Window, walk: Walkers, majority: bool, votes: Array) -> None:
    """Add the leaves' values to `votes[row, output]` in tree order or, by `majority`, 1 for each favourite."""
    for tree in range(len(window.roots)):
        for start in range(0, len(walk.rows), ABREAST):
            stop = min(start + ABREAST, len(walk.rows))
            _descend(window, tree, walk, start, stop)
            for i in range(uint64(start), uint64(stop)):
                while uint64(walk.at[i] - window.first) < uint64(len(window.nodes)):
                    leaf = window.nodes[uint64(walk.at[i] - window.first)]
                    votes[walk.rows[i], uint64(-leaf["link"] >> 1)] += 1.0 if majority else leaf["value"]
                    walk.at[i] = walk.at[i] + 1 if leaf["link"] & 1 and not majority else DONE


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
