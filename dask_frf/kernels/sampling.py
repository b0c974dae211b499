"""The forest sampling index (FSI): how much each row counts in each tree.

The index is never stored or sent. Whoever holds some rows works out their entries from a hash of
the tree's key and the row's number.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.hashing import derive
from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.layouts import Array, BinnedChunk, Key
from dask_frf.kernels.targets.compiled_target import CompiledTarget

MAX_DRAWS = 15  # more than 32 bits of chance can give at a rate of 1; it bounds the fixed-point sums
_USUAL_DRAWS = 3  # 2% of rows get more
_INVERSES = 1 / np.arange(MAX_DRAWS + 1).clip(min=1)


class Sampling(NamedTuple):
    """How rows are drawn. Each array has an entry for each class, or one for all.

    Without `factors`, a row is drawn at its weight times its rate. With them, it is drawn at its rate
    alone, and then counts for its weight times its factor, in fixed point.
    """

    bootstrap: bool  # else every row is drawn once
    rates: Array
    factors: Array


@inlined
def _poisson(bits: Key, rate: float, none: float, unasked: int) -> int:
    """The inverse distribution function, given `none = exp(-rate)`. The first steps are `unasked`, with no branch."""
    chance, draws, term, covered = float(np.uint32(bits >> uint64(32))) / 2**32, 0, none, none
    for step in range(1, MAX_DRAWS + 1):
        if step > unasked and chance < covered:
            break
        draws += chance >= covered
        term *= rate * _INVERSES[step]
        covered += term
    return draws


@kernel
def index_row(chunk: BinnedChunk, sampling: Sampling, key: Key, counts: Array) -> None:
    """One tree's entries for the rows of `chunk`, as whole float32 numbers.

    A rate above 1 draws at 1 and multiplies the count, so that heavy rows too are sometimes out of bag.
    """
    drawn_at, none = min(sampling.rates[0], 1.0), math.exp(-min(sampling.rates[0], 1.0))
    all_alike = len(sampling.rates) == 1 and not (len(chunk.weights) or len(chunk.groups) or len(sampling.factors))
    if sampling.bootstrap and all_alike and sampling.rates[0] <= 1:  # the usual case, which then vectorises
        for i in range(len(counts)):
            counts[i] = _poisson(derive(key, chunk.first + i), drawn_at, none, MAX_DRAWS)
        return
    for i in range(len(counts)):
        weight = chunk.weights[i] if len(chunk.weights) else 1.0
        rate = sampling.rates[int64(chunk.y[i]) if len(sampling.rates) > 1 else 0]
        rate = min(rate, 1.0) if len(sampling.factors) else rate * weight
        count = 1.0
        if sampling.bootstrap:
            if min(rate, 1.0) != drawn_at:
                drawn_at = min(rate, 1.0)
                none = math.exp(-drawn_at)
            bits = derive(key, int64(chunk.groups[i]) if len(chunk.groups) else chunk.first + i)
            count = _poisson(bits, drawn_at, none, _USUAL_DRAWS)
            if rate > 1:
                count = np.floor(count * rate + np.uint32(bits) / 2**32)
        if len(sampling.factors):
            count *= _whole(weight * sampling.factors[int64(chunk.y[i]) if len(sampling.factors) > 1 else 0])
        counts[i] = count


@inlined
def _whole(weight: float) -> float:
    """Rounded, but never to 0."""
    return max(np.rint(weight), 1.0) if weight > 0 else 0.0


@kernel
def fill_bag(chunk: BinnedChunk, counts: Array, class_factors: Array, target: CompiledTarget, rows: Array) -> int:
    """Write a ROW for each row with a count, and return how many. `rows` needs one to spare."""
    size = 0
    for i in range(len(counts)):
        row = rows[uint64(size)]
        row["index"] = i
        row["weight"] = _whole(counts[i] * class_factors[int64(chunk.y[i])]) if len(class_factors) else counts[i]
        row["payload"] = target.payload(chunk.y[i], counts[i])
        size += counts[i] > 0
    return size
