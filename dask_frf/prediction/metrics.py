"""Scores from one pass in bounded memory: each block gives a tally, and tallies add up."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from dask_frf.kernels.records import Array
from dask_frf.table.block import Coded

THRESHOLDS = np.arange(1, 20) / 20
_TINY = float(np.finfo(np.float64).eps)
# Probabilities are binned by their leading bits, in from both ends, so that bins are fine near 0 and 1.
_DIGITS, _OCTAVES = 10, 30
_HALF = _OCTAVES << _DIGITS


@dataclass(frozen=True)
class Sparse:
    """Weights by key, where the keys are few of many possible."""

    keys: Array  # sorted
    weights: Array

    @classmethod
    def of(cls, keys: Array, weights: Array | None) -> "Sparse":
        if len(keys) and keys.max() < 16 * len(keys):
            dense = np.bincount(keys, weights)
            return cls(np.flatnonzero(dense), dense[dense != 0].astype(np.float64))
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(distinct, np.bincount(places, weights, len(distinct)).astype(np.float64))

    def __add__(self, other: "Sparse") -> "Sparse":
        return Sparse.of(np.append(self.keys, other.keys), np.append(self.weights, other.weights))


@dataclass(frozen=True)
class ClassTally:
    n_rows: int
    confusion: dict[tuple[Any, Any], float]  # by (true label, predicted label)
    log_loss: float  # summed
    scores: tuple[Sparse, ...]  # for each class, by 2 x probability bin + whether the row has the class
    passed: Array  # [class, whether the row has the class, number of THRESHOLDS reached]

    def __add__(self, other: "ClassTally") -> "ClassTally":
        confusion = self.confusion | {pair: self.confusion.get(pair, 0.0) + w for pair, w in other.confusion.items()}
        scores = tuple(map(add, self.scores, other.scores))
        return ClassTally(
            self.n_rows + other.n_rows, confusion, self.log_loss + other.log_loss, scores, self.passed + other.passed
        )

    @property
    def score(self) -> float:
        """Accuracy."""
        right = math.fsum(weight for (true, predicted), weight in self.confusion.items() if true == predicted)
        return ratio(right, math.fsum(self.confusion.values()))


@dataclass(frozen=True)
class RegressionTally:
    n_rows: int
    weight: float
    mean: float  # of the targets
    spread: float  # their summed squares about it
    squared_error: float
    absolute_error: float

    def __add__(self, other: "RegressionTally") -> "RegressionTally":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        return RegressionTally(
            self.n_rows + other.n_rows,
            weight,
            self.mean + gap * share,
            self.spread + other.spread + gap * share * gap * self.weight,
            self.squared_error + other.squared_error,
            self.absolute_error + other.absolute_error,
        )

    @property
    def score(self) -> float:
        """R2, which for a constant target is 1 or 0, as in scikit-learn."""
        if self.n_rows < 2 or not self.weight:
            return math.nan
        return 1 - self.squared_error / self.spread if self.spread else float(self.squared_error == 0)


Tally = ClassTally | RegressionTally


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def total(*tallies: Tally) -> Tally:
    return reduce(add, tallies)


def tally_classes(
    shares: Array, labels: Coded, numbers: Array, classes: Array, weights: Array | None, ranking: bool
) -> ClassTally:
    """`numbers` has the class number of each distinct label. Without `ranking`, only the confusion is kept."""
    pairs = Sparse.of(labels.codes.astype(np.int64) * len(classes) + shares.argmax(axis=1), weights)
    true, predicted = np.divmod(pairs.keys, len(classes))
    named = zip(labels.distinct[true].tolist(), classes[predicted].tolist(), strict=True)
    confusion = dict(zip(named, pairs.weights.tolist(), strict=True))
    if not ranking:
        return ClassTally(len(shares), confusion, 0.0, (), np.zeros(0))

    actual = numbers[labels.codes]
    own_share = np.where(actual < 0, 0.0, shares[np.arange(len(shares)), actual])
    losses = -np.log(own_share.clip(_TINY, 1 - _TINY))
    scores, passed = [], np.zeros((len(classes), 2, len(THRESHOLDS) + 1))
    for number, column in enumerate(shares.T):
        has_it = actual == number
        scores.append(Sparse.of(2 * _probability_bins(column) + has_it, weights))
        reached = (column * 20).astype(np.intp).clip(1, len(THRESHOLDS))
        reached -= column < THRESHOLDS[reached - 1]  # the product may have rounded up
        passed[number].flat = np.bincount(has_it * passed.shape[2] + reached, weights, passed[number].size)
    log_loss = losses.sum() if weights is None else (losses * weights).sum()
    return ClassTally(len(shares), confusion, float(log_loss), tuple(scores), passed)


def _probability_bins(shares: Array) -> Array:
    half_a_bin = 1 << (51 - _DIGITS)  # rounds to nearest, so that 0.5 and the like sit mid-bin
    bits = np.minimum(shares, 1 - shares).view(np.int64) + half_a_bin >> (52 - _DIGITS)
    steps = ((1022 << _DIGITS) - bits).clip(0, _HALF)  # out from 0.5
    return _HALF + np.where(shares < 0.5, -steps, steps)


def tally_regression(predicted: Array, targets: Array, weights: Array | None) -> RegressionTally:
    weights = np.ones(len(targets)) if weights is None else weights
    weight, errors = float(weights.sum()), np.abs(predicted - targets)
    if not weight:
        return RegressionTally(len(targets), 0.0, 0.0, 0.0, 0.0, 0.0)
    mean = targets[0] + (weights * (targets - targets[0])).sum() / weight  # exact for a constant target
    sums = (float((weights * term).sum()) for term in ((targets - mean) ** 2, errors**2, errors))
    return RegressionTally(len(targets), weight, float(mean), *sums)
