"""Find the votes that a tree would give if it were pruned to each of several minimum node sizes, in one pass over it.

A leaf of the pruned tree stands for a run of the full tree's records, and a larger size only joins such runs. So each
size keeps the sums of the pruned leaf that is being read, and hands them to the next size when that leaf ends.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import Nodes, is_split, leaf_component, leaf_has_more
from dask_frf.kernels.targets.compiled_target import CompiledTarget


class PrunedLeaves(NamedTuple):
    """How far one tree has been read, with the unfinished leaf of each size."""

    sizes: Array  # [size], rising: values of `min_samples_split`
    n_pending: Array  # [size]: splits whose right child is still to come, under the largest size that keeps each
    sums: Array  # [size, component + 1]: the leaf's weighted vote, and last its weight
    n_voted: Array  # [size]: how many of the `rows` have had their vote
    rows: Array  # in the order of their leaves
    leaves: Array  # the record that each of them reached in the full tree


def new_pruned_leaves(sizes: Array, vote_width: int, rows: Array, leaves: Array) -> PrunedLeaves:
    order = np.argsort(leaves)
    return PrunedLeaves(
        sizes=sizes,
        n_pending=np.zeros(len(sizes), np.int64),
        sums=np.zeros((len(sizes), vote_width + 1)),
        n_voted=np.zeros(len(sizes), np.int64),
        rows=rows[order],
        leaves=leaves[order],
    )


@inlined
def _add_vote(pruned: PrunedLeaves, size: int, n_reached: int, majority: bool, votes: Array) -> None:
    """Add the vote of one size's leaf to its rows, which are those up to `n_reached` that have not had one."""
    sums = pruned.sums[size]
    vote_width = votes.shape[1]
    largest = 0
    if majority:
        for component in range(vote_width):
            largest = component if sums[component] > sums[largest] else largest
    for component in range(vote_width):
        if sums[component]:
            value = np.float64(component == largest) if majority else sums[component] / sums[vote_width]
            for i in range(pruned.n_voted[size], n_reached):
                votes[pruned.rows[i], component, size] += value
    pruned.n_voted[size] = n_reached


@inlined
def _end_leaf(pruned: PrunedLeaves, size: int, n_reached: int, majority: bool, votes: Array) -> None:
    if pruned.n_voted[size] < n_reached:
        _add_vote(pruned, size, n_reached, majority, votes)
    sums = pruned.sums[size]
    next_size = min(size + 1, len(pruned.sizes) - 1)  # The last size's sums are only cleared.
    for k in range(len(sums)):
        pruned.sums[next_size, k] += sums[k]
        sums[k] = 0.0


@kernel
def add_pruned_votes(
    tree: Nodes, first: int, pruned: PrunedLeaves, target: CompiledTarget, majority: bool, votes: Array
) -> None:
    """Read a tree's next records, which start at the forest's record `first`. Add to `votes[row, component, size]`."""
    n_sizes = len(pruned.sizes)
    for at in range(len(tree.nodes)):
        node, detail = tree.nodes[at], tree.details[at]
        if is_split(node):
            size = 0
            while size + 1 < n_sizes and pruned.sizes[size + 1] <= detail["rows"]:
                size += 1
            pruned.n_pending[size] += 1
            continue

        vote, weight = target.weighted_vote(node, detail)
        pruned.sums[0, leaf_component(node)] += vote
        pruned.sums[0, -1] += weight
        if leaf_has_more(node):
            continue

        n_reached = pruned.n_voted[0]
        while n_reached < len(pruned.leaves) and pruned.leaves[n_reached] <= first + at:
            n_reached += 1
        # Next comes the right child of the deepest pending split. A leaf ends for each size that keeps that split.
        for size in range(n_sizes):
            _end_leaf(pruned, size, n_reached, majority, votes)
            if pruned.n_pending[size]:
                pruned.n_pending[size] -= 1
                break
