"""Sample one y for each regression leaf, by weight, for quantiles.

This is weighted reservoir sampling. Each row of a bag gets a priority, which is an exponential number over its weight,
and the row with the lowest priority in a leaf is its sample. A minimum can be taken in any order, so chunks, subtrees
and merged leaves all find the same row. Priorities go by row, since rows that share a y must each have their chance.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.hashing import LEAF_SAMPLES, derive
from dask_frf.kernels.jit.compiler import inlined, inlined_or_numpy, int64, uint64
from dask_frf.kernels.layouts import Array, Key, Record

# What a leaf needs of its rows besides their statistics. It is a plain tuple, so that it also fits an int64 array:
# 0. the sum of their `impurity_term`;
# 1. their lowest priority in the upper 32 bits, and a hash that breaks ties in the lower;
# 2. the bits of the y that has that priority.
LeafSummary = tuple[int, int, int]
_NO_PRIORITY = 2**63 - 1
EMPTY_SUMMARY = (0, _NO_PRIORITY, 0)


class LeafSampler(NamedTuple):
    """What decides the priorities of some rows: their tree, and their numbers in the table modulo 2 ** 32."""

    root_key: Key
    first: int = 0  # the number of the first row, if the rows are consecutive
    numbers: Array = np.empty(0, np.uint32)  # each row's number, if they are not


@inlined
def _bits(value: float) -> int:
    return int64(np.float64(value).view(np.int64))


@inlined
def _short_priority(exact: float) -> int:
    """Keep a priority's first two bytes, so that a saved leaf grows little. Rows that then tie get an even chance."""
    return int64(np.float32(exact).view(np.int32)) >> 16


@inlined
def _with_tie_breaker(priority: int, y_bits: int) -> int:
    return priority << 32 | int64(derive(y_bits, priority) >> uint64(32))


@inlined
def sample_rows(rows: Array, y: Array, sampler: LeafSampler) -> tuple[int, int]:
    """Return the lowest priority among some rows, and the bits of that row's y."""
    key = derive(sampler.root_key, LEAF_SAMPLES)
    best = _NO_PRIORITY, 0
    for i in range(len(rows)):
        index, weight = rows[i]["index"], rows[i]["weight"]
        number = sampler.numbers[index] if len(sampler.numbers) else np.uint32(sampler.first + index)
        uniform = int64(derive(key, int64(number)) >> uint64(11)) / 2**53
        if _short_priority(uniform / weight) <= best[0] >> 32:  # This lower bound spares most rows the logarithm.
            exponential = max(-math.log(1 - uniform), uniform)
            y_bits = _bits(y[index])
            own = _with_tie_breaker(_short_priority(exponential / weight), y_bits), y_bits
            best = own if own < best else best
    return best


@inlined_or_numpy
def merge_summaries(a: LeafSummary, b: LeafSummary) -> LeafSummary:
    """Return the summary of two sets of rows together."""
    priority, y_bits = b[1:] if b[1:] < a[1:] else a[1:]
    return a[0] + b[0], priority, y_bits


@inlined
def write_sample(summary: LeafSummary, leaf: Record, detail: Record) -> None:
    """Store the sample's bits XOR those of the leaf's value, so that a pure leaf stores a 0, which compresses well."""
    _, priority, y_bits = summary
    detail["priority"] = priority >> 32
    detail["sample"] = y_bits ^ _bits(leaf["value"])


@inlined
def read_sample(leaf: Record, detail: Record) -> LeafSummary:
    """Invert `write_sample`. The sum for the impurity is not stored, and comes back as 0."""
    y_bits = detail["sample"] ^ _bits(leaf["value"])
    return 0, _with_tie_breaker(int64(detail["priority"]), y_bits), y_bits


def put_samples_in_leaves(nodes: Array, details: Array) -> None:
    """Replace each leaf's value by its sampled y. A split stores a 0, and so stays as it is."""
    values = nodes["value"].view("<i8")
    values ^= details["sample"]
