"""Votes with shuffled features.

A *variant* is a row with one or two of its features shuffled. It follows the row itself down a tree
until a shuffled value first turns the other way. Only there does it *fork*, and need a walk of its own.
"""

from typing import NamedTuple

from dask_frf.kernels.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.hashing import below, derive
from dask_frf.kernels.lanes import prefetch
from dask_frf.kernels.losses import Ledger, Truth, enter, find_losses
from dask_frf.kernels.records import Array, Key
from dask_frf.kernels.walk import ABREAST, Walkers, Window, has_vote, keep_moving, line_up, step, take_vote


class Variants(NamedTuple):
    features: Array  # [variant, 2], with the same one twice if it is alone
    bounds: Array  # feature j is shuffled in the variants `shuffling[bounds[j]:bounds[j + 1]]`
    shuffling: Array


class Forks(NamedTuple):
    """The variants that have left their rows in one tree."""

    walk: Walkers  # its bins have the rows, and then the same rows with every feature shuffled
    variants: Array
    turns: Array  # scratch, as [(row, feature, the shuffled value's next place), ABREAST]


class Polls(NamedTuple):
    """Votes for some rows. A variant gets one of its row's slots when it first forks, so wide tables stay sparse."""

    votes: Array  # [row, output, 1], summed over trees
    voters: Array  # [row]
    latest: Array  # [row, output]: one tree's votes
    last_fork: Array  # [row, variant]: 1 + the last tree in which it forked, or 0
    slots: Array  # [row, variant]: 1 + its slot, or 0
    n_slots: Array  # [row]; above the room in `changes`, the polls are void
    changes: Array  # [row, slot, output, 1]: the variant's votes less the row's


@kernel
def shuffle(donors: Array, key: Key, first: int, features: Array, out: Array) -> None:
    """Fill some columns with values from `donors[feature, donor]`, picked by a hash of the row and the feature."""
    for i in range(len(out)):
        row_key = derive(key, first + i)
        for feature in features:
            out[i, feature] = donors[feature, uint64(below(derive(row_key, feature), donors.shape[1]))]


@inlined
def _trace(
    window: Window,
    tree: int,
    walk: Walkers,
    n_moving: int,
    variants: Variants,
    forks: Forks,
    polls: Polls,
    n_forks: int,
) -> int:
    """Take the rows that are lined up through the window, and start their forks. Return the new number of forks."""
    rows, places, turns = walk.moving[1], walk.moving[2], forks.turns
    ranks, shuffled = window.ranks[0], uint64(len(polls.votes))
    n, last = uint64(n_forks), uint64(len(forks.variants) - 1)
    while n_moving:
        n_moving = keep_moving(window, walk, n_moving)
        n_turns = uint64(0)
        for j in range(n_moving):
            row, place = rows[j], places[j]
            own, other = (
                step(window, ranks, walk.bins, row, place),
                step(window, ranks, walk.bins, row + shuffled, place),
            )
            turns[0, n_turns], turns[1, n_turns], turns[2, n_turns] = row, window.nodes[place]["feature"], other
            n_turns += uint64(own != other)
            places[j] = own
            prefetch(window.nodes, own)
        for t in range(n_turns):
            row, feature = turns[0, t], turns[1, t]
            for k in range(variants.bounds[feature], variants.bounds[feature + uint64(1)]):
                variant = variants.shuffling[k]
                forks.walk.rows[n], forks.walk.at[n] = row, int64(turns[2, t]) + window.first
                forks.variants[n] = variant
                n = min(n + uint64(polls.last_fork[row, variant] != tree + 1), last)
                polls.last_fork[row, variant] = tree + 1
    return int64(n)


@inlined
def _follow(window: Window, n_moving: int, variants: Variants, forks: Forks, shuffled: int) -> None:
    """Take the forks that are lined up through the window."""
    walk = forks.walk
    who, rows, places = walk.moving[0], walk.moving[1], walk.moving[2]
    while n_moving:
        n_moving = keep_moving(window, walk, n_moving)
        for j in range(n_moving):
            feature, variant = window.nodes[places[j]]["feature"], forks.variants[who[j]]
            is_shuffled = (feature == variants.features[variant, 0]) | (feature == variants.features[variant, 1])
            row = rows[j] + uint64(is_shuffled) * uint64(shuffled)
            places[j] = step(window, window.ranks[0], walk.bins, row, places[j])
            prefetch(window.nodes, places[j])


@inlined
def _slot(forks: Forks, i: int, polls: Polls) -> int:
    row, variant = forks.walk.rows[i], forks.variants[i]
    if not polls.slots[row, variant]:
        polls.n_slots[row] += 1
        polls.slots[row, variant] = polls.n_slots[row]
    return uint64(min(polls.slots[row, variant], polls.changes.shape[1]) - 1)


@kernel
def poll(
    window: Window,
    tree: int,
    walk: Walkers,
    majority: bool,
    variants: Variants,
    forks: Forks,
    polls: Polls,
    n_forks: int,
) -> int:
    """Take rows and their forks through a window of one tree. Return the tree's number of forks so far.

    It stops counting one short of the room in `forks`, and by then some row has run out of slots.
    """
    for start in range(0, len(walk.rows), ABREAST):
        stop = min(start + ABREAST, len(walk.rows))
        line_up(window, window.roots[0] - window.first, walk, start, stop)
        n_forks = _trace(window, tree, walk, stop - start, variants, forks, polls, n_forks)
        for i in range(uint64(start), uint64(stop)):
            while has_vote(window, walk, i):
                output, value = take_vote(window, walk, i, majority)
                polls.latest[walk.rows[i], output] += value
    for start in range(0, n_forks, ABREAST):
        stop = min(start + ABREAST, n_forks)
        line_up(window, -1, forks.walk, start, stop)
        _follow(window, stop - start, variants, forks, len(polls.votes))
        for i in range(uint64(start), uint64(stop)):
            while has_vote(window, forks.walk, i):
                output, value = take_vote(window, forks.walk, i, majority)
                polls.changes[forks.walk.rows[i], _slot(forks, i, polls), output, 0] += value
    return n_forks


@kernel
def close_poll(rows: Array, forks: Forks, n_forks: int, polls: Polls) -> None:
    """After a tree's last window, count its votes for the rows, and take them back from the variants that forked."""
    n_outputs = polls.latest.shape[1]
    for i in range(n_forks):
        row, slot = forks.walk.rows[i], _slot(forks, i, polls)
        for output in range(n_outputs):
            polls.changes[row, slot, output, 0] -= polls.latest[row, output]
    for row in rows:
        polls.voters[row] += 1
        for output in range(n_outputs):
            polls.votes[row, output, 0] += polls.latest[row, output]
            polls.latest[row, output] = 0.0


@kernel
def score_polls(polls: Polls, truth: Truth, ledger: Ledger, losses: Array, spare: Array) -> None:
    """Enter each variant's loss, less its row's own."""
    for row in range(len(polls.votes)):
        votes, voters = polls.votes[row], polls.voters[row : row + 1]
        if not voters[0]:
            continue
        find_losses(truth, row, votes, voters, losses[:1], spare)
        own = losses[0]
        for variant in range(len(losses)):
            losses[variant] = 0.0
            if polls.slots[row, variant]:
                changed = polls.changes[row, polls.slots[row, variant] - 1]
                for output in range(len(votes)):
                    changed[output, 0] += votes[output, 0]
                find_losses(truth, row, changed, voters, losses[variant : variant + 1], spare)
                losses[variant] -= own
        enter(ledger, truth, row, losses, spare)
