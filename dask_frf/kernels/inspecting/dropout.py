"""Note each tree's vote on each row, and score those votes for dropout importance.

One traversal notes the votes. They are then read a row at a time, which stays in the cache. The adjusted measure scores
them tree by tree, and the unadjusted one adds them up for each of its tree groups.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.evaluating.losses import (
    ERROR,
    SQUARED_LOSS,
    EvalTargets,
    LossSums,
    add_contrasts,
    find_losses,
    perfect_vote,
)
from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.jit.lanes import prefetch
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.predicting.top_splits import BATCH_ROWS
from dask_frf.kernels.predicting.traverse import Cursors, Window, descend_batch, has_vote, take_vote

GROUP_MULTIPLE = 32  # With tree groups in multiples of this, the vectorised loop over them has no remainder.


def entry_layout(n_trees: int) -> np.dtype[Any]:
    """Return the layout for one component of one tree's vote. It is small, since writing these is most of the cost."""
    tree = "u2" if n_trees <= 2**16 else "u4"
    return np.dtype([("tree", tree), ("component", "u2"), ("value", "f4")], align=True)


class TreeVotes(NamedTuple):
    """Each tree's vote on some rows, with an entry for each component that is not 0."""

    entries: Array  # `entry_layout` [number, row], in tree order. Memory that no row needs is never touched.
    n_entries: Array  # [row]. If one of these is above `len(entries)`, the entries are not valid.
    centre: float  # An entry's value is `(vote - centre) / max_deviation`, which float32 can hold.
    max_deviation: float


class RowScratch(NamedTuple):
    """Scratch for one row, with a version of its vote for each tree group or for each tree."""

    votes: Array  # float32 [component, version]
    n_voters: Array  # float32 [version]
    losses: Array  # [version]
    other_losses: Array  # [version]
    spare: Array  # [version]
    trees: Array  # those that voted, and one to spare
    total: Array  # float32 [component]: the sum of their votes
    components: Array  # those that the loss depends on, and one to spare


def new_row_scratch(n_versions: int, vote_width: int) -> RowScratch:
    return RowScratch(
        votes=np.empty((vote_width, n_versions), np.float32),
        n_voters=np.empty(n_versions, np.float32),
        losses=np.zeros(n_versions),
        other_losses=np.zeros(n_versions),
        spare=np.empty(n_versions),
        trees=np.empty(n_versions + 1, np.uint32),
        total=np.empty(vote_width, np.float32),
        components=np.empty(vote_width + 1, np.uint32),
    )


@kernel
def note_tree_votes(window: Window, tree: int, cursors: Cursors, majority: bool, votes: TreeVotes) -> None:
    """Move the cursors through a window of one tree, and append their leaves' votes to their rows' entries."""
    last = uint64(len(votes.entries) - 1)
    scale = 1 / votes.max_deviation
    for start in range(0, len(cursors.rows), BATCH_ROWS):
        stop = min(start + BATCH_ROWS, len(cursors.rows))
        for row in cursors.rows[start:stop]:  # The next entries lie far apart, and arrive during the traversal.
            prefetch(votes.entries[min(uint64(votes.n_entries[row]), last)], row)
        descend_batch(window, 0, cursors, start, stop)
        for i in range(uint64(start), uint64(stop)):
            while has_vote(window, cursors, i):
                component, value = take_vote(window, cursors, i, majority)
                row = cursors.rows[i]
                entry = votes.entries[min(uint64(votes.n_entries[row]), last), row]
                entry["tree"] = tree
                entry["component"] = component
                entry["value"] = (value - votes.centre) * scale
                votes.n_entries[row] += 1


@inlined
def _fill(values: Array, length: int, value: float) -> None:
    for k in range(length):
        values[k] = value


# The adjusted measure


@inlined
def _product_of_mean_vote(mean_vote: Array, targets: EvalTargets, row: int) -> float:
    """Return the dot product of the best constant vote with the row's centred target."""
    product = 0.0
    for component in targets.components:
        product += mean_vote[component] * (perfect_vote(targets, row, component) - mean_vote[component])
    return product


@kernel
def score_covariances(
    votes: TreeVotes, mean_vote: Array, targets: EvalTargets, loss_sums: LossSums, scratch: Array
) -> None:
    """Add to the sums each tree's part in the covariance of its votes with the target.

    On one row, that is the dot product of its vote with the centred target, less the mean of that over the row's other
    trees. `scratch` is `[2, tree + 1]`. The version after the last tree's is that of the constant `mean_vote`.
    """
    scores, has_voted = scratch[0], scratch[1]
    n_trees = len(scores) - 1
    for row in range(len(votes.n_entries)):
        entries = votes.entries[: votes.n_entries[row], row]
        _fill(scores, n_trees, 0.0)
        _fill(has_voted, n_trees, 0.0)
        total = 0.0
        n_voters = 0
        for k in range(len(entries)):
            tree, component, value = entries[k]["tree"], entries[k]["component"], entries[k]["value"]
            product = value * (perfect_vote(targets, row, component) - mean_vote[component])
            scores[tree] += product
            total += product
            n_voters += has_voted[tree] == 0
            has_voted[tree] = 1.0
        if n_voters < 2:
            continue
        mean = total / n_voters
        scale = n_trees / (n_voters - 1)  # Every row counts alike, however seldom it is out of bag.
        for tree in range(n_trees):
            scores[tree] = (scores[tree] - mean) * scale * has_voted[tree]
        scores[n_trees] = _product_of_mean_vote(mean_vote, targets, row) - mean
        add_contrasts(loss_sums, targets, row, scores, scratch[1])


# The unadjusted measure


@inlined
def _sum_votes(entries: Array, targets: EvalTargets, row: int, scratch: RowScratch) -> EvalTargets:
    """Add up one row's votes in `scratch.total`. Return the targets, with only the components that affect its loss.

    Those are its own class and the classes that got a vote, which of many classes are few.
    """
    _fill(scratch.total, len(scratch.total), 0.0)
    for k in range(len(entries)):
        scratch.total[entries[k]["component"]] += entries[k]["value"]
    own_component = 0.0 if targets.loss == SQUARED_LOSS else targets.y[row]
    n_kept = 0
    for component in range(len(scratch.total)):
        scratch.components[uint64(n_kept)] = component  # The next one overwrites it, unless it is counted.
        n_kept += (scratch.total[component] != 0) | (component == own_component)
    return EvalTargets(targets.loss, targets.y, targets.weights, targets.folds, scratch.components[:n_kept])


@inlined
def _sum_by_group(entries: Array, components: Array, in_group: Array, scratch: RowScratch) -> int:
    """Add up one row's votes for each tree group. List the trees that voted, and return how many they are."""
    n_groups = in_group.shape[1]
    n_voters = scratch.n_voters
    _fill(n_voters, n_groups, 0.0)
    for component in components:
        _fill(scratch.votes[component], n_groups, 0.0)
    n_trees = 0
    for k in range(len(entries)):
        tree, value = entries[k]["tree"], entries[k]["value"]
        tree_in_group = in_group[tree]
        votes = scratch.votes[entries[k]["component"]]
        is_first = (k == 0) | (tree != entries[max(k - 1, 0)]["tree"])  # of its tree's entries
        scratch.trees[uint64(n_trees)] = tree
        n_trees += is_first
        for group in range(n_groups):  # Products in place of tests let this vectorise.
            is_member = np.float32(tree_in_group[group])
            votes[group] += value * is_member
            n_voters[group] += np.float32(is_first) * is_member
    return n_trees


@inlined
def _find_shifted_losses(
    entries: Array, n_trees: int, share: float, targets: EvalTargets, row: int, scratch: RowScratch, losses: Array
) -> None:
    """For each tree that voted, find the row's loss if its mean vote moved a `share` of the way to that tree's."""
    _fill(scratch.n_voters, n_trees, 1.0)
    for component in targets.components:
        _fill(scratch.votes[component], n_trees, scratch.total[component] * (1 - share) / n_trees)
    voter = uint64(0)
    for k in range(len(entries)):
        voter += uint64(entries[k]["tree"] != scratch.trees[voter])
        scratch.votes[entries[k]["component"], voter] += share * entries[k]["value"]
    find_losses(targets, row, scratch.votes, scratch.n_voters, losses[:n_trees], scratch.spare)


@inlined
def _add_influences(
    entries: Array, n_trees: int, targets: EvalTargets, row: int, scratch: RowScratch, influences: Array
) -> None:
    """Add how much each tree lowers the row's loss, by a finite difference and less the mean over the trees."""
    losses_away, losses_toward = scratch.losses, scratch.other_losses
    if targets.loss == ERROR:  # It is a step, whose slope shows only over as wide a span as tree groups differ by.
        away = toward = 1 / math.sqrt(n_trees)
        _find_shifted_losses(entries, n_trees, toward, targets, row, scratch, losses_toward)
    else:
        away, toward = 1 / n_trees, 0.0
        _fill(losses_toward, n_trees, 0.0)  # Any constant will do, since the mean is subtracted.
    _find_shifted_losses(entries, n_trees, -away, targets, row, scratch, losses_away)

    mean = 0.0
    for k in range(n_trees):
        mean += losses_away[k] - losses_toward[k]
    mean /= n_trees
    scale = targets.weights[row] / ((away + toward) * n_trees)
    for k in range(n_trees):
        influence = scale * (losses_away[k] - losses_toward[k] - mean)
        influences[scratch.trees[k], 0] += influence
        influences[scratch.trees[k], 1] += influence * influence


@kernel
def score_tree_groups(
    votes: TreeVotes, in_group: Array, targets: EvalTargets, loss_sums: LossSums, scratch: RowScratch, influences: Array
) -> None:
    """Add each tree group's loss to the sums, and each tree's influence to `influences[tree, (sum, sum of squares)]`.

    `in_group[tree, group]` is 1 or 0.
    """
    n_groups = loss_sums.contrasts.versions.size  # without the padding of `in_group`
    for row in range(len(votes.n_entries)):
        entries = votes.entries[: votes.n_entries[row], row]
        row_targets = _sum_votes(entries, targets, row, scratch)
        n_trees = _sum_by_group(entries, row_targets.components, in_group, scratch)
        if n_trees < 2:  # Every estimate compares at least two groups.
            continue
        find_losses(row_targets, row, scratch.votes, scratch.n_voters, scratch.losses[:n_groups], scratch.spare)
        add_contrasts(loss_sums, row_targets, row, scratch.losses, scratch.spare)
        # If only the row's own class got votes, no tree stands out.
        if len(row_targets.components) > 1 or targets.loss == SQUARED_LOSS:
            _add_influences(entries, n_trees, row_targets, row, scratch, influences)
