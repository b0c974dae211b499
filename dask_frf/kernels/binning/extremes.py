"""Find four values of each column that a sample might miss: its lowest, its highest, and the two nearest to 0.

They are kept as `[4, column]` minima, so that those of several blocks merge by a minimum: of the values, of the
positive values, and of the same two after negation.
"""

from typing import TYPE_CHECKING

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.jit.lanes import WORD_LANES, Lanes, broadcast, load, lowest, store, where
from dask_frf.kernels.layouts import Array

if TYPE_CHECKING:
    from scipy.sparse import sparray

_BATCH = 128  # rows. Taking so many of each column in turn suits both memory orders.


def no_extremes(n_columns: int) -> Array:
    return np.full((4, n_columns), np.inf)


def find_extremes(values: "Array | sparray") -> Array:
    batch, extremes = np.empty(_BATCH + WORD_LANES), no_extremes(values.shape[1])
    if isinstance(values, np.ndarray):
        _scan_dense(values, batch, extremes)
    else:
        columns = values.tocsc()
        _scan_sparse(columns.data, columns.indptr, values.shape[0], batch, extremes)
    return extremes


def extreme_rows(extremes: Array) -> Array:
    """Return the extremes as four rows of the table, with NaN where a column has no such value."""
    signs = np.array([[1], [1], [-1], [-1]])
    return np.where(extremes == np.inf, np.nan, extremes * signs)


@inlined
def _minimum(values: Lanes, least: Lanes) -> Lanes:
    return where(values < least, values, least)  # NaN compares false.


@inlined
def _update(batch: Array, size: int, column: int, extremes: Array) -> None:
    store(batch, size, np.nan)
    for k, sign in (0, 1.0), (2, -1.0):
        least = broadcast(extremes[k, column])
        least_positive = broadcast(extremes[k + 1, column])
        for start in range(0, size, WORD_LANES):
            values = load(batch, start) * sign
            least = _minimum(values, least)
            least_positive = _minimum(where(values > 0.0, values, np.inf), least_positive)
        extremes[k, column] = lowest(least)
        extremes[k + 1, column] = lowest(least_positive)


@kernel
def _scan_dense(values: Array, batch: Array, extremes: Array) -> None:
    for top in range(0, len(values), _BATCH):
        size = min(_BATCH, len(values) - top)
        for column in range(values.shape[1]):
            for i in range(size):
                batch[i] = values[uint64(top + i), column]
            _update(batch, size, column, extremes)


@kernel
def _scan_sparse(data: Array, starts: Array, n_rows: int, batch: Array, extremes: Array) -> None:
    for column in range(len(starts) - 1):
        start, stop = starts[column], starts[column + 1]
        if stop - start < n_rows:  # The column has a zero that is not stored.
            batch[0] = 0.0
            _update(batch, 1, column, extremes)
        for first in range(start, stop, _BATCH):
            size = min(_BATCH, stop - first)
            for i in range(size):
                batch[i] = data[uint64(first + i)]
            _update(batch, size, column, extremes)
