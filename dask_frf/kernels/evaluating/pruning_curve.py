"""A tree's votes at every minimum node size, from one reading of its records.

Cut back to a size, a tree's leaves are runs of its records, and a larger size only joins runs. So each
size keeps the sums of the run that it is in, and hands them to the next size when that run ends.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.evaluating.losses import EvalTargets, LossSums, enter, find_losses
from dask_frf.kernels.jit.compiler import inlined, kernel
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import Nodes, is_split, leaf_component, leaf_has_more
from dask_frf.kernels.targets.compiled_target import CompiledTarget


class Runs(NamedTuple):
    """How far a tree has been read. A split's *level* is that of the largest size that keeps it."""

    sizes: Array  # [level], rising
    waiting: Array  # [level]: splits whose right side is still to come
    sums: Array  # [level, output], and last their weight
    served: Array  # [level]: how many of the rows have had their vote
    rows: Array  # in the order of their leaves
    leaves: Array  # the record that each reached


def runs_for(sizes: Array, vote_width: int, rows: Array, leaves: Array) -> Runs:
    order, (waiting, served) = np.argsort(leaves), np.zeros((2, len(sizes)), np.int64)
    return Runs(sizes, waiting, np.zeros((len(sizes), vote_width + 1)), served, rows[order], leaves[order])


@inlined
def _end_run(runs: Runs, level: int, reached: int, majority: bool, votes: Array) -> None:
    """Vote on the rows that this size has not served, up to `reached`."""
    sums, vote_width = runs.sums[level], votes.shape[1]
    if runs.served[level] < reached:
        favourite = 0
        for output in range(vote_width if majority else 0):
            favourite = output if sums[output] > sums[favourite] else favourite
        for output in range(vote_width):
            if sums[output]:
                value = 1.0 * (output == favourite) if majority else sums[output] / sums[vote_width]
                for i in range(runs.served[level], reached):
                    votes[runs.rows[i], output, level] += value
        runs.served[level] = reached
    for k in range(len(sums)):
        runs.sums[min(level + 1, len(runs.sizes) - 1), k] += sums[k]
        sums[k] = 0.0


@kernel
def vote_by_size(tree: Nodes, first: int, runs: Runs, target: CompiledTarget, majority: bool, votes: Array) -> None:
    """Read a tree's next records, which start at `first`, and add to `votes[row, output, level]`."""
    top = len(runs.sizes) - 1
    for at in range(len(tree.nodes)):
        node, detail, level = tree.nodes[at], tree.details[at], 0
        if is_split(node):
            while level < top and runs.sizes[level + 1] <= detail["rows"]:
                level += 1
            runs.waiting[level] += 1
            continue
        vote, weight = target.weighted_vote(node, detail)
        runs.sums[0, leaf_component(node)] += vote
        runs.sums[0, -1] += weight
        if leaf_has_more(node):
            continue
        reached = runs.served[0]
        while reached < len(runs.leaves) and runs.leaves[reached] <= first + at:
            reached += 1
        # Next comes the right side of the deepest waiting split. A run ends for each size that keeps that split.
        for level in range(top + 1):
            _end_run(runs, level, reached, majority, votes)
            if runs.waiting[level]:
                runs.waiting[level] -= 1
                break


@kernel
def score_sizes(votes: Array, counts: Array, truth: EvalTargets, loss_sums: LossSums, scratch: Array) -> None:
    """Enter the loss of each row, on which `counts[row]` trees voted. `scratch` is `[3, level]`."""
    voters, losses, spare = scratch[0], scratch[1], scratch[2]
    for row in range(len(votes)):
        for level in range(len(voters)):
            voters[level] = counts[row]
        find_losses(truth, row, votes[row], voters, losses, spare)
        enter(loss_sums, truth, row, losses, spare)
