"""The forest sampling index (FSI): how much each row counts in each tree.

The index is never stored or sent. Whoever holds some rows works out their entries from a hash of
the tree's key and the row's number.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.compiler import inlined, kernel
from dask_frf.kernels.hashing import derive
from dask_frf.kernels.records import Array, Binned, Key, Rules

MAX_DRAWS = 15  # more than 32 bits of chance can give at a rate of 1; it bounds the fixed-point sums


class Sampling(NamedTuple):
    """A row's rate is its weight times its class's entry in `rates` (regression has one entry)."""

    bootstrap: bool
    rates: Array


@inlined
def _poisson(chance: float, rate: float, none: float) -> int:
    """The inverse distribution function, given `none = exp(-rate)`. Only 2% of draws take a branch."""
    one = none * rate
    two = one * rate * 0.5
    term = two * rate * (1 / 3)
    draws = (chance >= none) + (chance >= none + one) + (chance >= none + one + two)
    covered = none + one + two + term
    while chance >= covered and draws < MAX_DRAWS:
        draws += 1
        term *= rate / draws
        covered += term
    return draws


@kernel
def index_row(chunk: Binned, sampling: Sampling, key: Key, counts: Array) -> None:
    """One tree's entries for the rows of `chunk`, as whole float32 numbers.

    A rate above 1 draws at 1 and multiplies the count, so that heavy rows too are sometimes out of bag.
    """
    by_class, weighted = len(sampling.rates) > 1, len(chunk.weights) > 0
    drawn_at, none = 0.0, 1.0
    for i in range(len(counts)):
        rate = sampling.rates[chunk.labels[i] if by_class else 0]
        if weighted:
            rate *= chunk.weights[i]
        if not sampling.bootstrap:
            counts[i] = max(np.rint(rate), 1.0) if rate > 0 else 0.0
            continue
        if min(rate, 1.0) != drawn_at:
            drawn_at = min(rate, 1.0)
            none = math.exp(-drawn_at)
        bits = derive(key, chunk.first + i)
        draws = _poisson(np.uint32(bits >> np.uint64(32)) / 2**32, drawn_at, none)
        counts[i] = np.floor(draws * rate + np.uint32(bits) / 2**32) if rate > 1 else draws


@kernel
def fill_bag(chunk: Binned, counts: Array, rules: Rules, rows: Array) -> int:
    """Write a ROW for each row with a count, and return how many. `rows` needs one to spare."""
    size = 0
    for i in range(len(counts)):
        row = rows[np.uint64(size)]
        row["index"], row["weight"] = i, counts[i]
        if rules.n_classes:
            row["value"] = chunk.labels[i]
        else:
            row["value"] = np.rint((chunk.targets[i] - rules.centre) * rules.scale * counts[i])
        size += counts[i] > 0
    return size
