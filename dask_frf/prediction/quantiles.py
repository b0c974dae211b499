"""Predict quantiles, as in quantile regression forests.

Each leaf keeps the target of one of its rows, its leaf sample. A row's quantiles are those of its leaves' samples.
"""

from functools import partial
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.batch_limits import BatchLimits
from dask_frf.prediction.predict import Aggregator, predict, unchanged_votes
from dask_frf.prediction.votes import add_votes
from dask_frf.runtime.tasks import spans
from dask_frf.table.table import Table

_MAX_SAMPLES_IN_MEMORY = 2**23  # Larger batches pay only if each must read the forest from storage.


def check_quantiles(q: Any) -> Array:
    """Check the user's quantile or list of them, and return it as float64."""
    quantiles = np.asarray(q)
    are_numbers = quantiles.dtype.kind in "iuf" and quantiles.ndim <= 1 and quantiles.size
    if not (are_numbers and 0 <= quantiles.min() <= quantiles.max() <= 1):
        raise ValueError(f"q={q!r} is not a quantile or a list of them. Give numbers from 0 to 1, as in [0.05, 0.95].")
    return quantiles.astype(np.float64)


def predict_quantiles(trees: Trees, table: Table, quantiles: Array, limits: BatchLimits) -> Any:
    """Return `[row, quantile]`, from trees whose leaves vote with their samples. It is lazy if the table is."""
    # This is the inverted CDF: the least sample with such a share at or below it. Rounding keeps 0.07 x 100 at 7.
    n_at_or_below = np.ceil((quantiles * trees.n_trees).round(6)).astype(np.intp)
    ranks = n_at_or_below.clip(min=1) - 1
    max_samples = limits.rows * len(ranks)
    if trees.in_memory:
        max_samples = min(max_samples, _MAX_SAMPLES_IN_MEMORY)
    aggregate = partial(_order_statistics, ranks=ranks, max_rows=max(max_samples // trees.n_trees, 1))
    return predict(trees, table, unchanged_votes, limits, Aggregator(aggregate, width=len(ranks)))


def _order_statistics(trees: Trees, bins: Array, window: int, ranks: Array, max_rows: int) -> Array:
    """Return the samples at some `ranks` among each row's sorted leaf samples, as `[row, rank]`."""
    found = np.empty((len(bins), len(ranks)))
    for span in spans(range(len(bins)), max_rows):
        rows = slice(span.start, span.stop)
        # The kernels would copy a slice of a column-major array once for each tree.
        samples = _sorted_samples(trees, bins[rows].copy("K"), window)
        for column, rank in enumerate(ranks):
            found[rows, column] = samples[rank]
        del samples  # before the next batch's are made
    return found


def _sorted_samples(trees: Trees, bins: Array, window: int) -> Array:
    """Return each row's leaf samples, as `[rank, row]`."""
    rows = np.arange(len(bins), dtype=np.uint32)
    samples = np.zeros((trees.n_trees, len(bins), 1))
    for tree in range(trees.n_trees):
        add_votes(trees, range(tree, tree + 1), bins, rows, window, samples[tree])
    samples.sort(axis=0)
    return samples[:, :, 0]
