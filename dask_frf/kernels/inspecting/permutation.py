"""Votes with shuffled features.

A *variant* is a row with one or two of its features shuffled. It follows the row itself down a tree
until a shuffled value first turns the other way. Only there does it *fork*, and need a walk of its own.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.evaluating.losses import EvalTargets, LossSums, enter, find_losses
from dask_frf.kernels.hashing import below, derive
from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.jit.lanes import prefetch, select
from dask_frf.kernels.layouts import Array, Key
from dask_frf.kernels.predicting.top_splits import BATCH_ROWS
from dask_frf.kernels.predicting.traverse import (
    LEVELS_AT_ONCE,
    Cursors,
    Window,
    has_vote,
    is_ranked,
    keep_moving,
    line_up,
    node_at,
    step,
    take_vote,
)

# A variant's slot in its row's votes, and 1 + the last tree in which it forked. Both are 0 until it does.
SEAT = np.dtype([("slot", "u4"), ("last_tree", "u4")])
VOTE = np.dtype([("output", "u8"), ("value", "f8")])


class Variants(NamedTuple):
    features: Array  # [variant, 2], with the same one twice if it is alone
    bounds: Array  # feature j is shuffled in the variants `shuffling[bounds[j]:bounds[j + 1]]`
    shuffling: Array  # with one to spare


class Forks(NamedTuple):
    """The variants that have left their rows in one tree."""

    walk: Cursors  # its bins have the rows one after another, and then the same rows with every feature shuffled
    variants: Array
    slots: Array
    turns: Array  # scratch, as [(walker, feature, the shuffled value's next place), ABREAST x LEVELS_AT_ONCE]


class Polls(NamedTuple):
    """Votes for some rows. A variant gets one of its row's slots when it first forks, so wide tables stay sparse."""

    voters: Array  # [row]
    latest: Array  # VOTE [row, number]: those of one tree
    n_latest: Array  # [row]
    seats: Array  # SEAT [row, variant]
    n_slots: Array  # [row]; with no room for the last in `votes`, the polls are void
    votes: Array  # [row, output, slot]: the row's own in slot 0, and then each variant's less those


@kernel
def shuffle(replacements: Array, key: Key, first: int, features: Array, out: Array) -> None:
    """Fill some columns with values from `replacements[feature, sample]`, picked by a hash of row and feature."""
    for i in range(len(out)):
        row_key = derive(key, first + i)
        for feature in features:
            out[i, feature] = replacements[feature, uint64(below(derive(row_key, feature), replacements.shape[1]))]


@inlined
def _is_plain(window: Window) -> bool:
    return window.whole and not is_ranked(window)


@inlined
def _step(window: Window, walk: Cursors, start: int, place: int, plain: bool) -> int:
    return step(window, 0, walk.bins, start, 1, place, plain, not plain and is_ranked(window))


@inlined
def _trace(window: Window, walk: Cursors, n_moving: int, turns: Array, plain: bool) -> int:
    """Take rows down a few levels. Note the `turns` where a shuffled value goes the other way, and count them."""
    who, starts, places = walk.moving[0], walk.moving[1], walk.moving[2]
    n_turns, shuffled = uint64(0), uint64(len(walk.bins) // 2)
    for _ in range(LEVELS_AT_ONCE):
        for j in range(n_moving):
            i, start, place = who[j], starts[j], places[j]
            own = _step(window, walk, start, place, plain)
            other = _step(window, walk, start + shuffled, place, plain)
            turns[0, n_turns], turns[1, n_turns], turns[2, n_turns] = i, node_at(window, place, plain)["feature"], other
            n_turns += uint64(own != other)
            places[j] = own
            prefetch(window.nodes, own)
    return int64(n_turns)


@inlined
def _fork(
    rows: Array, n_turns: int, first: int, tree: int, variants: Variants, forks: Forks, polls: Polls, n: int
) -> int:
    """Start a fork for each variant's first turn in this tree. Return the new number of forks."""
    for t in range(n_turns):
        prefetch(polls.seats[rows[forks.turns[0, t]]], variants.shuffling[variants.bounds[forks.turns[1, t]]])
    for t in range(n_turns):
        row, feature, at = rows[forks.turns[0, t]], forks.turns[1, t], int64(forks.turns[2, t]) + first
        for k in range(variants.bounds[feature], variants.bounds[feature + uint64(1)]):
            variant, i = variants.shuffling[k], uint64(n)
            seat = polls.seats[row, variant]
            polls.n_slots[row] += seat["slot"] == 0
            seat["slot"] = select(seat["slot"] == 0, int64(polls.n_slots[row]), int64(seat["slot"]))
            forks.walk.rows[i], forks.walk.at[i], forks.variants[i] = row, at, variant
            forks.slots[i] = min(seat["slot"], polls.votes.shape[2] - 1)
            n = min(n + (seat["last_tree"] != tree + 1), len(forks.variants) - 1)
            seat["last_tree"] = tree + 1
    return n


@inlined
def _follow(window: Window, n_moving: int, variants: Variants, forks: Forks, plain: bool) -> None:
    """Take forks down a few levels."""
    walk, features = forks.walk, forks.turns
    who, starts, places = walk.moving[0], walk.moving[1], walk.moving[2]
    for j in range(n_moving):
        variant = forks.variants[who[j]]
        features[0, j], features[1, j] = variants.features[variant, 0], variants.features[variant, 1]
    for _ in range(LEVELS_AT_ONCE):
        for j in range(n_moving):
            feature = node_at(window, places[j], plain)["feature"]
            shift = select((feature == features[0, j]) | (feature == features[1, j]), len(walk.bins) // 2, 0)
            places[j] = _step(window, walk, starts[j] + uint64(shift), places[j], plain)
            prefetch(window.nodes, places[j])


@kernel
def poll(
    window: Window,
    tree: int,
    walk: Cursors,
    majority: bool,
    variants: Variants,
    forks: Forks,
    polls: Polls,
    n_forks: int,
) -> int:
    """Take rows and their forks through a window of one tree. Return the tree's number of forks so far.

    It stops counting one short of the room in `forks`, and by then some row has run out of slots.
    """
    for start in range(0, len(walk.rows), BATCH_ROWS):
        stop = min(start + BATCH_ROWS, len(walk.rows))
        line_up(window, window.roots[0] - window.first, walk, start, stop)
        n_moving = stop - start
        while n_moving:
            if _is_plain(window):
                n_turns = _trace(window, walk, n_moving, forks.turns, True)
            else:
                n_turns = _trace(window, walk, n_moving, forks.turns, False)
            n_forks = _fork(walk.rows, n_turns, window.first, tree, variants, forks, polls, n_forks)
            n_moving = keep_moving(window, walk, n_moving, False)
        for i in range(uint64(start), uint64(stop)):
            while has_vote(window, walk, i):
                vote = polls.latest[walk.rows[i], polls.n_latest[walk.rows[i]]]
                vote["output"], vote["value"] = take_vote(window, walk, i, majority)
                polls.n_latest[walk.rows[i]] += 1
    for start in range(0, n_forks, BATCH_ROWS):
        stop = min(start + BATCH_ROWS, n_forks)
        for i in range(uint64(start), uint64(stop)):  # their votes arrive while they walk
            for output in int64(0), polls.votes.shape[1] - 1:
                prefetch(polls.votes[forks.walk.rows[i], output], forks.slots[i])
        line_up(window, -1, forks.walk, start, stop)
        n_moving = stop - start
        while n_moving:
            if _is_plain(window):
                _follow(window, n_moving, variants, forks, True)
            else:
                _follow(window, n_moving, variants, forks, False)
            n_moving = keep_moving(window, forks.walk, n_moving, False)
        for i in range(uint64(start), uint64(stop)):
            while has_vote(window, forks.walk, i):
                output, value = take_vote(window, forks.walk, i, majority)
                polls.votes[forks.walk.rows[i], output, forks.slots[i]] += value
    return n_forks


@inlined
def _add_latest(polls: Polls, row: int, slot: int, sign: float) -> None:
    for k in range(polls.n_latest[row]):
        polls.votes[row, polls.latest[row, k]["output"], slot] += sign * polls.latest[row, k]["value"]


@kernel
def close_poll(rows: Array, forks: Forks, n_forks: int, polls: Polls) -> None:
    """After a tree's last window, count its votes for the rows, and take them back from the variants that forked."""
    for i in range(n_forks):
        _add_latest(polls, forks.walk.rows[i], forks.slots[i], -1.0)
    for row in rows:
        _add_latest(polls, row, 0, 1.0)
        polls.voters[row] += 1
        polls.n_latest[row] = 0


@kernel
def score_polls(polls: Polls, truth: EvalTargets, loss_sums: LossSums, scratch: Array) -> None:
    """Enter each variant's loss, less its row's own. `scratch` is `[4, 1 + variant]`."""
    voters, by_slot, losses, spare = scratch[0], scratch[1], scratch[2], scratch[3]
    for row in range(len(polls.votes)):
        votes, n_versions = polls.votes[row], polls.n_slots[row] + 1
        if not polls.voters[row]:
            continue
        for slot in range(n_versions):
            voters[slot] = polls.voters[row]
        for output in range(len(votes)):
            own, changes = votes[output, 0], votes[output, 1:]
            for slot in range(n_versions - 1 if own else 0):
                changes[slot] += own
        find_losses(truth, row, votes, voters, by_slot[:n_versions], spare)
        for variant in range(polls.seats.shape[1]):
            losses[variant] = by_slot[polls.seats[row, variant]["slot"]] - by_slot[0]
        enter(loss_sums, truth, row, losses, spare)
