"""Each tree's vote on each row.

One walk notes the votes. Then a row at a time, in cache, they are scored tree by tree or added up for every panel.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.evaluating.losses import (
    ERROR,
    SQUARED_ERROR,
    EvalTargets,
    LossSums,
    enter,
    find_losses,
    wanted_vote,
)
from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.jit.lanes import prefetch
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.predicting.top_splits import BATCH_ROWS
from dask_frf.kernels.predicting.traverse import Cursors, Window, descend_some, has_vote, take_vote

PANELS_ABREAST = 32  # with panels in multiples of this, the vectorised loop over them has no remainder


def ballot_layout(n_trees: int) -> np.dtype[Any]:
    """As small as can be, since writing the ballots is most of what they add to a walk."""
    return np.dtype([("tree", "u2" if n_trees <= 2**16 else "u4"), ("output", "u2"), ("value", "f4")], align=True)


class Ballots(NamedTuple):
    cast: Array  # [number, row], in tree order. Room that no row needs is never touched
    counts: Array  # [row]; above the room in `cast`, the ballots are void
    centre: float  # a ballot's value is (vote - centre) / reach, which float32 can hold
    reach: float


class Desk(NamedTuple):
    """Scratch for one row. Each array has room for a version of its vote for every panel, or for every tree."""

    votes: Array  # float32 [output, version]
    voters: Array  # float32
    losses: Array
    other_losses: Array
    spare: Array
    trees: Array  # those that voted, and one to spare
    total: Array  # float32 [output]
    outputs: Array  # those that the loss depends on, and one to spare


@kernel
def cast_ballots(window: Window, tree: int, walk: Cursors, majority: bool, ballots: Ballots) -> None:
    """Note the votes in a window of one tree."""
    last, scale = uint64(len(ballots.cast) - 1), 1 / ballots.reach
    for start in range(0, len(walk.rows), BATCH_ROWS):
        stop = min(start + BATCH_ROWS, len(walk.rows))
        for row in walk.rows[start:stop]:  # the next ballots lie far apart, and arrive while the rows walk
            prefetch(ballots.cast[ballots.counts[row]], row)
        descend_some(window, 0, walk, start, stop)
        for i in range(uint64(start), uint64(stop)):
            while has_vote(window, walk, i):
                output, value = take_vote(window, walk, i, majority)
                row = walk.rows[i]
                ballot = ballots.cast[min(uint64(ballots.counts[row]), last), row]
                ballot["tree"], ballot["output"], ballot["value"] = tree, output, (value - ballots.centre) * scale
                ballots.counts[row] += 1


@inlined
def _fill(values: Array, length: int, value: float) -> None:
    for k in range(length):
        values[k] = value


@inlined
def _product_for_the_mean(mean_outcome: Array, truth: EvalTargets, row: int) -> float:
    """Return the row's centred outcome times a vote for the mean outcome."""
    product = 0.0
    for output in truth.outputs:
        product += mean_outcome[output] * (wanted_vote(truth, row, output) - mean_outcome[output])
    return product


@kernel
def enter_covariances(
    ballots: Ballots, mean_outcome: Array, truth: EvalTargets, loss_sums: LossSums, scratch: Array
) -> None:
    """Enter each tree's vote times the row's centred outcome, less the mean of that over the row's other trees.

    `scratch` is `[2, trees + 1]`. The score after the last tree's is that of a vote for the mean outcome.
    """
    scores, voted = scratch[0], scratch[1]
    n_trees = len(scores) - 1
    for row in range(len(ballots.counts)):
        cast = ballots.cast[: ballots.counts[row], row]
        _fill(scores, n_trees, 0.0)
        _fill(voted, n_trees, 0.0)
        total, n_voters = 0.0, 0
        for k in range(len(cast)):
            tree, output, vote = cast[k]["tree"], cast[k]["output"], cast[k]["value"]
            product = vote * (wanted_vote(truth, row, output) - mean_outcome[output])
            scores[tree] += product
            total += product
            n_voters += voted[tree] == 0
            voted[tree] = 1.0
        if n_voters < 2:
            continue
        # Every row counts alike, however seldom it is out of bag.
        mean, scale = total / n_voters, n_trees / (n_voters - 1)
        for tree in range(n_trees):
            scores[tree] = (scores[tree] - mean) * scale * voted[tree]
        scores[n_trees] = _product_for_the_mean(mean_outcome, truth, row) - mean
        enter(loss_sums, truth, row, scores, scratch[1])


@inlined
def _sum_up(cast: Array, truth: EvalTargets, row: int, desk: Desk) -> EvalTargets:
    """Total one row's votes, and keep to the outputs that matter. Of many classes, most get no vote."""
    _fill(desk.total, len(desk.total), 0.0)
    for k in range(len(cast)):
        desk.total[cast[k]["output"]] += cast[k]["value"]
    vote_width, right = 0, truth.outcomes[row] if truth.loss != SQUARED_ERROR else 0.0
    for output in range(len(desk.total)):
        desk.outputs[uint64(vote_width)] = output
        vote_width += (desk.total[output] != 0) | (output == right)
    return EvalTargets(truth.loss, truth.outcomes, truth.weights, truth.pools, desk.outputs[:vote_width])


@inlined
def _count_panels(cast: Array, outputs: Array, seats: Array, desk: Desk) -> int:
    """Add up one row's votes for each panel. Return how many trees voted."""
    n_panels, n_trees, voters = seats.shape[1], 0, desk.voters
    _fill(voters, n_panels, 0.0)
    for output in outputs:
        _fill(desk.votes[output], n_panels, 0.0)
    for k in range(len(cast)):
        tree, value = cast[k]["tree"], cast[k]["value"]
        sits, votes = seats[tree], desk.votes[cast[k]["output"]]
        is_first = (k == 0) | (tree != cast[max(k - 1, 0)]["tree"])  # of its leaf's ballots
        desk.trees[uint64(n_trees)] = tree
        n_trees += is_first
        for panel in range(n_panels):
            seat = np.float32(sits[panel])
            votes[panel] += value * seat
            voters[panel] += np.float32(is_first) * seat
    return n_trees


@inlined
def _lean(cast: Array, n_trees: int, share: float, truth: EvalTargets, row: int, desk: Desk, losses: Array) -> None:
    """For each tree that voted, the row's loss if its vote moved a `share` of the way to that tree's."""
    _fill(desk.voters, n_trees, 1.0)
    for output in truth.outputs:
        _fill(desk.votes[output], n_trees, desk.total[output] * (1 - share) / n_trees)
    t = uint64(0)
    for k in range(len(cast)):
        t += uint64(cast[k]["tree"] != desk.trees[t])
        desk.votes[cast[k]["output"], t] += share * cast[k]["value"]
    find_losses(truth, row, desk.votes, desk.voters, losses[:n_trees], desk.spare)


@inlined
def _credit(cast: Array, n_trees: int, truth: EvalTargets, row: int, desk: Desk, influences: Array) -> None:
    """Add how much each tree lowers the row's loss, less their mean, to `influences[tree, (sum, sum of squares)]`."""
    if truth.loss == ERROR:  # a step, whose slope shows only over as wide a span as panels differ by
        away = toward = 1 / math.sqrt(n_trees)
        _lean(cast, n_trees, toward, truth, row, desk, desk.other_losses)
    else:
        away, toward = 1 / n_trees, 0.0
        _fill(desk.other_losses, n_trees, 0.0)
    _lean(cast, n_trees, -away, truth, row, desk, desk.losses)
    mean, scale = 0.0, truth.weights[row] / ((away + toward) * n_trees)
    for k in range(n_trees):
        mean += desk.losses[k] - desk.other_losses[k]
    mean /= n_trees
    for k in range(n_trees):
        influence = scale * (desk.losses[k] - desk.other_losses[k] - mean)
        influences[desk.trees[k], 0] += influence
        influences[desk.trees[k], 1] += influence * influence


@kernel
def score_ballots(
    ballots: Ballots, seats: Array, truth: EvalTargets, loss_sums: LossSums, desk: Desk, influences: Array
) -> None:
    """Enter each panel's loss. `seats[tree, panel]` is 1 if the tree sits on the panel, and else 0."""
    for row in range(len(ballots.counts)):
        cast = ballots.cast[: ballots.counts[row], row]
        own = _sum_up(cast, truth, row, desk)
        n_trees = _count_panels(cast, own.outputs, seats, desk)
        if n_trees > 1:  # a measure takes two panels or more
            find_losses(own, row, desk.votes, desk.voters, desk.losses[: loss_sums.terms.size], desk.spare)
            enter(loss_sums, own, row, desk.losses, desk.spare)
            if len(own.outputs) > 1 or truth.loss == SQUARED_ERROR:  # else every tree was right, and none stands out
                _credit(cast, n_trees, own, row, desk, influences)
