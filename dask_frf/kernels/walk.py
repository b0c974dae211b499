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
def step(window: Window, ranks: Array, bins: Array, row: int, place: int) -> int:
    """The place after the split at `place`. It has no branch that a row could mispredict."""
    split = window.nodes[place]
    bin_ = int64(bins[row, split["feature"]])
    if len(ranks):
        levels = int64(window.rank_starts[split["feature"]])
        categorical = -int64(levels != NUMERIC)
        bin_ += (ranks[uint64((levels + bin_) & categorical)] - bin_) & categorical
    return place + uint64(choose(goes_left(bin_, split), 1, int64(split["link"])))


@inlined
def line_up(window: Window, root: int, walk: Walkers, start: int, stop: int) -> None:
    """Put some walkers in `moving`: at the place `root` or, if that is negative, where they were."""
    who, rows, places = walk.moving[0], walk.moving[1], walk.moving[2]
    for j in range(stop - start):
        i = uint64(start + j)
        who[j], rows[j], places[j] = i, walk.rows[i], root if root >= 0 else walk.at[i] - window.first


@inlined
def keep_moving(window: Window, walk: Walkers, n_moving: int) -> int:
    """Drop from `moving` those that are at a leaf or have left the window. Return how many stay."""
    who, rows, places = walk.moving[0], walk.moving[1], walk.moving[2]
    still, last = uint64(0), uint64(len(window.nodes) - 1)
    for j in range(n_moving):
        i, place = who[j], places[j]
        walk.at[i] = int64(place) + window.first
        who[still], rows[still], places[still] = i, rows[j], place
        still += uint64((place <= last) & (window.nodes[min(place, last)]["link"] > 0))
    return int64(still)


@inlined
def descend_some(window: Window, tree: int, walk: Walkers, start: int, stop: int) -> None:
    """Move some rows on until each is at a leaf or has left the window."""
    rows, places = walk.moving[1], walk.moving[2]
    line_up(window, window.roots[tree] - window.first, walk, start, stop)
    n_moving = stop - start
    while n_moving:
        n_moving = keep_moving(window, walk, n_moving)
        for j in range(n_moving):
            places[j] = step(window, window.ranks[tree], walk.bins, rows[j], places[j])
            prefetch(window.nodes, places[j])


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
    for tree in range(len(window.roots)):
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
