"""The paper's redundancy of a feature (equations 1, 4 and 5)."""

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel
from dask_frf.kernels.layouts import Array


@inlined
def _purity(joint: Array, n_rows: int) -> float:
    """1 - Gini(a | b), from counts as `joint[b, a]`, which it clears."""
    purity = 0.0
    for b in range(len(joint)):
        size = squares = 0
        for a in range(joint.shape[1]):
            size, squares = size + joint[b, a], squares + joint[b, a] ** 2
            joint[b, a] = 0
        purity += squares / size if size else 0.0
    return purity / n_rows


@kernel
def _redundancies(columns: Array, partners: Array, joint: Array, out: Array) -> None:
    n_rows = columns.shape[1]
    for a in range(len(columns)):
        for i in range(n_rows):
            joint[0, columns[a, i]] += 1
        alone, explained, others = _purity(joint, n_rows), 0.0, 0
        for b in partners:
            if b != a:
                for i in range(n_rows):
                    joint[columns[b, i], columns[a, i]] += 1
                explained, others = explained + _purity(joint, n_rows) - alone, others + 1
        out[a] = explained / others if others else 0.0


def redundancies(bins: Array, partners: Array) -> Array:
    """R(a) for each column a: the mean over its partners b of Gini(a) - Gini(a | b)."""
    out, size = np.empty(bins.shape[1]), int(bins.max(initial=0)) + 1
    _redundancies(np.ascontiguousarray(bins.T), partners, np.zeros((size, size), np.int64), out)
    return out
