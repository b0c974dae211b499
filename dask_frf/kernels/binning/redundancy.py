"""Measure the paper's redundancy of a feature (equations 1, 4 and 5)."""

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel
from dask_frf.kernels.layouts import Array


def redundancies(bins: Array, partners: Array) -> Array:
    """Return R(a) for each column a of `bins[row, column]`: the mean over its partners b of Gini(a) - Gini(a | b)."""
    n_bins = int(bins.max(initial=0)) + 1
    out = np.empty(bins.shape[1])
    _redundancies(np.ascontiguousarray(bins.T), partners, np.zeros((n_bins, n_bins), np.int64), out)
    return out


@kernel
def _redundancies(columns: Array, partners: Array, joint: Array, out: Array) -> None:
    n_rows = columns.shape[1]
    for a in range(len(columns)):
        for i in range(n_rows):
            joint[0, columns[a, i]] += 1
        purity_alone = _purity(joint, n_rows)
        explained, n_partners = 0.0, 0
        for b in partners:
            if b != a:
                for i in range(n_rows):
                    joint[columns[b, i], columns[a, i]] += 1
                explained = explained + _purity(joint, n_rows) - purity_alone
                n_partners += 1
        out[a] = explained / n_partners if n_partners else 0.0


@inlined
def _purity(joint: Array, n_rows: int) -> float:
    """Return 1 - Gini(a | b) from the counts in `joint[bin of b, bin of a]`, and clear those."""
    purity = 0.0
    for b in range(len(joint)):
        size = squares = 0
        for a in range(joint.shape[1]):
            size += joint[b, a]
            squares += joint[b, a] ** 2
            joint[b, a] = 0
        purity += squares / size if size else 0.0
    return purity / n_rows
