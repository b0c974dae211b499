"""Quantile regression forests: a row's quantiles are those of the targets drawn for its leaves."""

import sys
from functools import partial
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.predict import Poll, predict, shares
from dask_frf.prediction.votes import BatchLimits, add_votes
from dask_frf.runtime.tasks import spans
from dask_frf.table.table import Table

_VOTES_IN_MEMORY = 2**23  # larger batches pay only if each must read the forest from storage


def checked_quantiles(q: Any) -> Array:
    levels = np.asarray(q)
    are_numbers = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size
    if not (are_numbers and 0 <= levels.min() <= levels.max() <= 1):
        raise ValueError(f"q={q!r} is not a quantile or a list of them. Give numbers from 0 to 1, as in [0.05, 0.95].")
    return levels.astype(np.float64)


def predict_quantiles(drawn: Trees, table: Table, levels: Array, limits: BatchLimits) -> Any:
    """As `[row, level]`, for trees whose leaves hold their drawn targets. It is lazy if the table is."""
    # The least draw that has such a share at or below it. Rounding keeps 0.07 x 100 from passing 7.
    ranks = np.ceil((levels * drawn.n_trees).round(6)).astype(np.intp).clip(min=1) - 1
    n_votes = min(limits.rows * len(ranks), _VOTES_IN_MEMORY if drawn.in_memory else sys.maxsize)
    poll = Poll(partial(_ranked_draws, ranks=ranks, batch=max(n_votes // drawn.n_trees, 1)), len(ranks))
    return predict(drawn, table, shares, limits, poll)


def _ranked_draws(trees: Trees, bins: Array, window: int, ranks: Array, batch: int) -> Array:
    found = np.empty((len(bins), len(ranks)))
    for some in spans(range(len(bins)), batch):
        here, rows = slice(some.start, some.stop), np.arange(len(some), dtype=np.uint32)
        own = bins[here].copy("K")  # a slice of columns would be copied for each tree
        draws = np.zeros((trees.n_trees, len(some), 1))
        for tree, votes in enumerate(draws):
            add_votes(trees, range(tree, tree + 1), own, rows, window, votes)
        draws.sort(axis=0)
        for column, rank in enumerate(ranks):
            found[here, column] = draws[rank, :, 0]
        del own, draws, votes  # before the next batch's are made
    return found
