"""The one loop over rows and trees."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import NODE
from dask_frf.kernels.predicting.traverse import COPY_BYTES, new_cursors, vote
from dask_frf.model.forest import Trees
from dask_frf.runtime.budget import BudgetError, Resources

_FEW_ROWS = 64
STORE_THE_FOREST = "save the forest where the workers can read it, and load it while their client is active"


class BatchLimits(NamedTuple):
    """What one voting task may hold."""

    rows: int
    window: int  # records of a stored forest


def task_bytes(trees: Trees, resources: Resources) -> int:
    """The bytes that one task may use beside the forest."""
    held = trees.nodes.nbytes if trees.in_memory else sys.getsizeof(trees.nodes)
    if held > resources.budget:
        raise BudgetError.needing(2 * held, resources.budget, "this forest", STORE_THE_FOREST)
    return max(resources.budget - held, resources.budget // 4) // resources.threads


def voting_bytes(bin_bytes: int, width: int, forest_in_memory: bool) -> int:
    """Return what a task holds for each row, given the size of a row's bins and the number of its results."""
    return 3 * bin_bytes + 16 * width + 32 + COPY_BYTES * forest_in_memory


def batch_limits(trees: Trees, resources: Resources, width: int = 0) -> BatchLimits:
    """Each task reads a stored forest from end to end, so it should take as many rows as fit.

    `width` is the number of results for each row, if they are not the trees' outputs.
    """
    per_task = task_bytes(trees, resources)
    bin_mapper = trees.bin_mapper
    bin_bytes = bin_mapper.schema.n_features * bin_mapper.dtype.itemsize
    per_row = voting_bytes(bin_bytes, width or trees.vote_width, trees.in_memory)
    window = min(per_task // 16, 32 << 20) // NODE.itemsize
    return BatchLimits(max(per_task // per_row, 1), max(window, 1))


def mean_votes(trees: Trees, bins: Array, window: int, voters: Callable[[int], Array] | None = None) -> Array:
    """Class shares or predictions, as `[row, output]`.

    `voters(tree)` can limit a tree to some rows. A row on which no tree voted gets NaN.
    """
    votes = np.zeros((len(bins), trees.vote_width))
    if voters is None:
        add_votes(trees, range(trees.n_trees), bins, np.arange(len(bins), dtype=np.uint32), window, votes)
        votes /= trees.n_trees
        return votes
    counts = np.zeros(len(bins), np.uint32)
    for tree in range(trees.n_trees):
        chosen = voters(tree)
        counts += chosen
        add_votes(trees, range(tree, tree + 1), bins, np.flatnonzero(chosen).astype(np.uint32), window, votes)
    with np.errstate(invalid="ignore"):
        votes /= counts[:, None]
    return votes


def add_votes(trees: Trees, which: range, bins: Array, rows: Array, window: int, votes: Array) -> None:
    if trees.in_memory and len(rows) < _FEW_ROWS:  # they go down all the trees at once, so that cache misses overlap
        by_tree, by_row = np.divmod(np.arange(len(which) * len(rows), dtype=np.uint32), np.uint32(len(rows)))
        walk = new_cursors(bins, rows[by_row], by_tree)
    else:
        walk = new_cursors(bins, rows, copies=trees.in_memory)
    for part in trees.windows(which, window):
        vote(part, walk, trees.majority, votes)
