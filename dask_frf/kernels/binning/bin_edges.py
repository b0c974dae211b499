"""Find equal-frequency bin edges in a sample, by the paper's Algorithm 1."""

import math
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel
from dask_frf.kernels.layouts import Array

_FLOAT32_EPSILON = 2.0**-23
_HALF_A_FLOAT32_STEP = 2**28  # in float64 steps


class BinCount(NamedTuple):
    """How many bins a column may have."""

    most: int
    square_root: bool  # the paper's rule: no more than the square root of the number of distinct values


def find_bin_edges(sample: Array, bins: BinCount) -> tuple[Array, Array]:
    """Return the edges of all the columns of `sample[row, column]`, end to end, and how many each column has."""
    n_rows, n_columns = sample.shape
    sorted_columns = np.array(sample.T, np.promote_types(sample.dtype, np.float32), order="C")
    sorted_columns.sort()
    edges, n_edges = np.empty(n_columns * n_rows), np.empty(n_columns, np.int64)
    total = _find_edges(sorted_columns, bins, np.empty(n_rows), np.empty(n_rows, np.int64), edges, n_edges)
    return edges[:total].copy(), n_edges


@kernel
def _find_edges(
    sorted_columns: Array, bins: BinCount, values: Array, counts: Array, edges: Array, n_edges: Array
) -> int:
    total = 0
    for j in range(len(sorted_columns)):
        n_distinct = _count_distinct(sorted_columns[j], values, counts)
        n_bins = min(max(int(math.sqrt(n_distinct)), 2), bins.most) if bins.square_root else bins.most
        n_edges[j] = _equal_frequency_edges(values[:n_distinct], counts[:n_distinct], n_bins, edges[total:])
        total += n_edges[j]
    return total


@inlined
def _count_distinct(column: Array, values: Array, counts: Array) -> int:
    """Write a sorted column's distinct values and their counts, and return how many there are."""
    n_distinct = 0
    for i in range(len(column)):
        if np.isnan(column[i]):  # These sort last.
            break
        if i == 0 or column[i] != column[i - 1]:
            values[n_distinct] = column[i] + 0.0  # The sum drops the sign of a zero.
            counts[n_distinct] = 0
            n_distinct += 1
        counts[n_distinct - 1] += 1
    return n_distinct


@inlined
def _equal_frequency_edges(values: Array, counts: Array, n_bins: int, edges: Array) -> int:
    """Write the edges and return how many there are. Unlike in the paper, a heavy value also ends the bin before it."""
    has_a_bin_for_each = len(values) <= n_bins
    rows_left = rows_in_bin = n_edges = 0
    for i in range(len(counts)):
        rows_left += counts[i]
    for i in range(len(values) - 1):
        rows_in_bin += counts[i]
        bins_left = n_bins - n_edges
        is_full = max(rows_in_bin, counts[i + 1]) * bins_left >= rows_left
        if has_a_bin_for_each or (is_full and bins_left > 1):
            edges[n_edges] = _edge_between(values[i], values[i + 1])
            n_edges += 1
            rows_left -= rows_in_bin
            rows_in_bin = 0
    return n_edges


@inlined
def _edge_between(lower: float, upper: float) -> float:
    """Return an edge near the middle of two values, such that any value and its float32 copy lie on one side of it.

    The exact middle of two round decimals is a round decimal too, and its copy is a little above or below it.
    """
    middle = lower / 2 + upper / 2
    if not lower <= middle < upper:  # Neighbouring floats and infinities have no middle.
        return lower
    if middle == np.float32(middle) and middle * 4 == np.floor(middle * 4):  # such as 1.5, which rounds to itself
        return middle
    # The margin covers the rounding of the two values, so that training on their copies gives the same sides.
    single = np.float32(middle + max(abs(lower), abs(upper)) * _FLOAT32_EPSILON)
    boundary = _step_up(np.float64(single), _HALF_A_FLOAT32_STEP)
    edge = _step_up(boundary, 0 if np.float32(boundary) == single else -1)  # the last value that rounds to `single`
    return edge if lower <= edge < upper else middle


@inlined
def _step_up(value: float, steps: int) -> float:
    """Move up by some float64 steps. Calls to `nextafter` would slow a short fit by a tenth."""
    bits = np.float64(value).view(np.int64)
    return float(np.int64(bits + (steps if value >= 0 else -steps)).view(np.float64))
