"""Add up the trees' votes on binned rows."""

from collections.abc import Callable

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.predicting.traverse import add_window_votes, new_cursors
from dask_frf.model.forest import Trees

_FEW_ROWS = 64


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
