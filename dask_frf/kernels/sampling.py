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

MAX_DRAWS = 15  # This bounds the fixed-point sums. At a rate of 1, 32 random bits cannot give more.
_USUAL_DRAWS = 3  # Only 2% of rows get more.
_INVERSES = 1 / np.arange(MAX_DRAWS + 1).clip(min=1)


class Sampling(NamedTuple):
    """How rows are drawn. Each array has an entry for each class, or one for all.

    Without `factors`, a row is drawn at its weight times its rate. With them, it is drawn at its rate
    alone, and then counts for its weight times its factor, in fixed point.
    """

    bootstrap: bool  # Without it, every row is drawn once.
    rates: Array
    factors: Array


@inlined
def _poisson(bits: Key, rate: float, p_zero: float, branchless_steps: int) -> int:
    """Draw from a Poisson distribution by inverting it, given `p_zero = exp(-rate)`.

    The first steps are taken whether or not they are needed, which saves mispredicted branches.
    """
    uniform = float(np.uint32(bits >> uint64(32))) / 2**32
    draws = 0
    probability = cumulative = p_zero
    for step in range(1, MAX_DRAWS + 1):
        if step > branchless_steps and uniform < cumulative:
            break
        draws += uniform >= cumulative
        probability *= rate * _INVERSES[step]
        cumulative += probability
    return draws


@kernel
def draw_counts(chunk: BinnedChunk, sampling: Sampling, key: Key, counts: Array) -> None:
    """Write one tree's entries for the rows of `chunk`, as whole float32 numbers. This is the Poisson bootstrap.

    A rate above 1 draws at 1 and multiplies the count, so that heavy rows too are sometimes out of bag.
    """
    drawn_rate = min(sampling.rates[0], 1.0)
    p_zero = math.exp(-drawn_rate)
    all_alike = len(sampling.rates) == 1 and not (len(chunk.weights) or len(chunk.groups) or len(sampling.factors))
    if sampling.bootstrap and all_alike and sampling.rates[0] <= 1:  # This is the usual case, and it vectorises.
        for i in range(len(counts)):
            counts[i] = _poisson(derive(key, chunk.first + i), drawn_rate, p_zero, MAX_DRAWS)
        return
    for i in range(len(counts)):
        weight = chunk.weights[i] if len(chunk.weights) else 1.0
        rate = _for_row(sampling.rates, chunk.y, i)
        rate = min(rate, 1.0) if len(sampling.factors) else rate * weight
        count = 1.0
        if sampling.bootstrap:
            if min(rate, 1.0) != drawn_rate:
                drawn_rate = min(rate, 1.0)
                p_zero = math.exp(-drawn_rate)
            bits = derive(key, int64(chunk.groups[i]) if len(chunk.groups) else chunk.first + i)
            count = _poisson(bits, drawn_rate, p_zero, _USUAL_DRAWS)
            if rate > 1:  # The other half of the bits rounds the count up or down at random.
                count = np.floor(count * rate + np.uint32(bits) / 2**32)
        if len(sampling.factors):
            count *= _round_weight(weight * _for_row(sampling.factors, chunk.y, i))
        counts[i] = count


@inlined
def _for_row(by_class: Array, y: Array, i: int) -> float:
    return by_class[int64(y[i]) if len(by_class) > 1 else 0]


@inlined
def _round_weight(weight: float) -> float:
    """Round to a whole number, but keep a positive weight above 0."""
    return max(np.rint(weight), 1.0) if weight > 0 else 0.0


@kernel
def fill_bag(chunk: BinnedChunk, counts: Array, class_factors: Array, target: CompiledTarget, rows: Array) -> int:
    """Write a ROW for each row with a count, and return how many. `rows` needs one to spare."""
    size = 0
    for i in range(len(counts)):
        row = rows[uint64(size)]
        row["index"] = i
        row["weight"] = counts[i]
        if len(class_factors):
            row["weight"] = _round_weight(counts[i] * class_factors[int64(chunk.y[i])])
        row["payload"] = target.payload(chunk.y[i], counts[i])
        size += counts[i] > 0  # The next row overwrites one without a count, with no branch.
    return size
