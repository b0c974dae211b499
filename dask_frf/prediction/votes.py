"""Add up the trees' votes on binned rows, and say how many rows and records one task may hold to do so."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import NODE
from dask_frf.kernels.predicting.traverse import COPY_BYTES, add_window_votes, new_cursors
from dask_frf.model.forest import Trees
from dask_frf.runtime.budget import BudgetError, Resources

STORE_THE_FOREST = "save the forest where the workers can read it, and load it while their client is active"

_FEW_ROWS = 64
_BIN_COPIES = 3  # a block's own, those of several blocks joined, and a batch's
_RESULT_BYTES = 16  # a float64 vote, and what is made of it
_CURSOR_BYTES = 32  # with its temporaries
_WINDOWS_PER_TASK = 16  # A window takes at most this part of a task's bytes.
_MAX_WINDOW_BYTES = 32 << 20


class BatchLimits(NamedTuple):
    """How much one voting task may hold at once."""

    rows: int
    window: int  # records of a stored forest


def task_bytes(trees: Trees, resources: Resources) -> int:
    """Return the bytes that one task may use beside the forest, and refuse a forest that is over the budget."""
    held = trees.nodes.nbytes if trees.in_memory else sys.getsizeof(trees.nodes)
    if held > resources.budget:
        raise BudgetError.needing(2 * held, resources.budget, "this forest", STORE_THE_FOREST)
    return max(resources.budget - held, resources.budget // 4) // resources.threads


def voting_bytes(bin_bytes: int, width: int, forest_in_memory: bool) -> int:
    """Return what a task holds for each row, given the size of a row's bins and the number of its results."""
    copy_bytes = COPY_BYTES if forest_in_memory else 0
    return _BIN_COPIES * bin_bytes + _RESULT_BYTES * width + _CURSOR_BYTES + copy_bytes


def batch_limits(trees: Trees, resources: Resources, width: int = 0) -> BatchLimits:
    """Return limits with as many rows as fit, since each batch reads a stored forest from end to end.

    `width` is the number of results for each row, if that is not the `vote_width`.
    """
    per_task = task_bytes(trees, resources)
    bin_bytes = trees.bin_mapper.schema.n_features * trees.bin_mapper.dtype.itemsize
    per_row = voting_bytes(bin_bytes, width or trees.vote_width, trees.in_memory)
    window_bytes = min(per_task // _WINDOWS_PER_TASK, _MAX_WINDOW_BYTES)
    return BatchLimits(rows=max(per_task // per_row, 1), window=max(window_bytes // NODE.itemsize, 1))


def mean_votes(trees: Trees, bins: Array, window: int, row_mask: Callable[[int], Array] | None = None) -> Array:
    """Return the trees' mean vote on each row of `bins[row, feature]`, as `[row, component]`.

    `row_mask(tree)` can limit a tree to some of the rows. A row on which no tree voted gets NaN.
    """
    votes = np.zeros((len(bins), trees.vote_width))
    if row_mask is None:
        add_votes(trees, range(trees.n_trees), bins, np.arange(len(bins), dtype=np.uint32), window, votes)
        votes /= trees.n_trees
        return votes
    n_voters = np.zeros(len(bins), np.uint32)
    for tree in range(trees.n_trees):
        mask = row_mask(tree)
        n_voters += mask
        add_votes(trees, range(tree, tree + 1), bins, np.flatnonzero(mask).astype(np.uint32), window, votes)
    with np.errstate(invalid="ignore"):
        votes /= n_voters[:, None]
    return votes


def add_votes(trees: Trees, tree_range: range, bins: Array, rows: Array, window: int, votes: Array) -> None:
    """Add some trees' votes on some `rows`, which are uint32 and rising, to `votes[row, component]`."""
    if trees.in_memory and len(rows) < _FEW_ROWS:
        # A cursor for each tree and row takes them down all the trees at once, so that cache misses overlap.
        numbers = np.arange(len(tree_range) * len(rows), dtype=np.uint32)
        cursor_trees, cursor_rows = np.divmod(numbers, np.uint32(len(rows)))
        cursors = new_cursors(bins, rows[cursor_rows], cursor_trees)
    else:
        cursors = new_cursors(bins, rows, may_copy=trees.in_memory)
    for records in trees.windows(tree_range, window):
        add_window_votes(records, cursors, trees.majority, votes)
