"""Sum the weights and the targets' sizes over a table, exactly, so that the sums are the same on any chunking."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import RARE, Array, BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.binned_table import combined, fingerprint
from dask_frf.training.binning.summarize import TableStats

_DIGIT = 2**31  # A fraction is summed as two digits in this base.
_ONE = _DIGIT**2
_TINY_WEIGHT = 2.0**-300  # The rates and factors of smaller weights could overflow.


class TableTotals(NamedTuple):
    fingerprints: list[int]  # [block]
    weight_exponent: int  # The weights below were multiplied by 2 to this power, which is 0 unless they are tiny.
    weights: Array  # [class]
    max_weight: float
    magnitude: float  # at least the sum of the target's `magnitudes`
    weighted_magnitude: float  # the same, with each times its row's weight
    with_rare: frozenset[int]  # the categorical columns that have a row in the RARE bin

    @property
    def fingerprint(self) -> int:
        return combined(self.fingerprints)


class ChunkTotals(NamedTuple):
    """One chunk's part in the `TableTotals`. Its sums are Python integers, which count in units of `1 / _ONE`."""

    fingerprint: int
    weights: Array  # [class], as shares of `_weight_scale`
    magnitude: int
    weighted_magnitude: int
    with_rare: frozenset[int]


def chunk_totals(chunk: BinnedChunk, stats: TableStats, bin_mapper: BinMapper) -> ChunkTotals:
    classes, n_classes = bin_mapper.target.class_numbers(chunk.y), len(stats.y.class_rows)
    if len(chunk.weights):
        weights = chunk.weights / _weight_scale(stats)
        by_class = _exact_sums(weights, classes, n_classes)
    else:
        weights = np.full(1, 1 / _weight_scale(stats))
        by_class = np.bincount(classes, minlength=n_classes).astype(object) * int(_ONE / _weight_scale(stats))

    magnitude = weighted_magnitude = 0
    if (magnitudes := stats.y.magnitudes(chunk.y)) is not None:
        # A row without weight is in no bag, and so its target must not coarsen the others' fixed point.
        magnitudes = np.where(weights > 0, magnitudes, 0.0)
        magnitude = _exact_sums(magnitudes, classes, n_classes).sum()
        weighted_magnitude = _exact_sums(weights * magnitudes, classes, n_classes).sum()
    with_rare = frozenset(column for column in bin_mapper.category_names if (chunk.bins[:, column] == RARE).any())
    return ChunkTotals(fingerprint(chunk), by_class, magnitude, weighted_magnitude, with_rare)


def table_totals(chunks: Sequence[ChunkTotals], stats: TableStats) -> TableTotals:
    scale = _weight_scale(stats)
    exponent = -math.frexp(scale)[1] if scale < _TINY_WEIGHT else 0
    unit = math.ldexp(scale, exponent)
    return TableTotals(
        fingerprints=[each.fingerprint for each in chunks],
        weight_exponent=exponent,
        weights=np.sum([each.weights for each in chunks], axis=0).astype(np.float64) / _ONE * unit,
        max_weight=math.ldexp(stats.max_weight, exponent),
        magnitude=sum(each.magnitude for each in chunks) / _ONE,
        weighted_magnitude=sum(each.weighted_magnitude for each in chunks) / _ONE * unit,
        with_rare=frozenset().union(*(each.with_rare for each in chunks)),
    )


def _weight_scale(stats: TableStats) -> float:
    """Return a power of two above every weight."""
    return math.ldexp(1.0, math.frexp(stats.max_weight)[1])


def _exact_sums(fractions: Array, classes: Array, n_classes: int) -> Array:
    """Sum numbers between -1 and 1 by class, each rounded up to a whole number of `1 / _ONE`."""

    def sum_digits(digits: Array) -> Array:
        sums = np.zeros(n_classes, np.int64)
        np.add.at(sums, classes, digits.astype(np.int64))
        return sums.astype(object)

    high = np.floor(fractions * _DIGIT)
    low = np.ceil((fractions * _DIGIT - high) * _DIGIT)
    return sum_digits(high) * _DIGIT + sum_digits(low)
