"""A classifier's `MetricState`, from which all its figures follow."""

from dataclasses import dataclass, field
from operator import add
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.block import Block
from dask_frf.targets.classification.labels import find_labels
from dask_frf.targets.evaluation import ratio

THRESHOLDS = np.arange(1, 20) / 20
_TINY = float(np.finfo(np.float64).eps)
# Probabilities are binned by their leading bits, in from both ends, so that bins are fine near 0 and 1.
_DIGITS, _OCTAVES = 10, 30
_HALF = _OCTAVES << _DIGITS
_MOST_KEYS, _FEWEST_KEYS = 1 << 19, 128  # of all the classes' histograms together, and of one class's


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
        sums = np.bincount(places, weights, len(distinct))
        return cls(distinct[sums != 0], sums[sums != 0].astype(np.float64))

    def __add__(self, other: "Sparse") -> "Sparse":
        return Sparse.of(np.append(self.keys, other.keys), np.append(self.weights, other.weights))


@dataclass(frozen=True)
class ScoreHistogram:
    """One class's probabilities. Neighbouring bins merge when too many are in use, which bounds a tally's memory.

    A part of the rows never needs wider bins than all of them do, so the result does not depend on the blocks.
    """

    counts: Sparse  # by 2 x probability bin + whether the row has the class
    most_keys: int
    doublings: int = 0  # of the bins' width

    def __add__(self, other: "ScoreHistogram") -> "ScoreHistogram":
        doublings = max(self.doublings, other.doublings)
        return ScoreHistogram(self._widened(doublings) + other._widened(doublings), self.most_keys, doublings).bounded()

    def bounded(self) -> "ScoreHistogram":
        if len(self.counts.keys) <= self.most_keys:
            return self
        return ScoreHistogram(self._widened(self.doublings + 1), self.most_keys, self.doublings + 1).bounded()

    def _widened(self, doublings: int) -> Sparse:
        if doublings == self.doublings:
            return self.counts
        bins, has_it = np.divmod(self.counts.keys, 2)
        return Sparse.of(2 * (bins >> (doublings - self.doublings)) + has_it, self.counts.weights)


@dataclass(frozen=True)
class ClassMetricState:
    n_rows: int
    weighted: bool
    weight: float
    right: float  # the weight of the rows that were predicted rightly
    log_loss: float = 0.0  # summed
    confusion: dict[Any, Sparse] = field(default_factory=dict)  # for each true label, by the predicted class's number
    scores: tuple[ScoreHistogram, ...] = ()  # for each class
    # [class, whether the row has the class, number of THRESHOLDS reached]
    passed: Array = field(default_factory=lambda: np.zeros(0))

    def __add__(self, other: "ClassMetricState") -> "ClassMetricState":
        in_both = {
            label: row + other.confusion[label] for label, row in self.confusion.items() if label in other.confusion
        }
        return ClassMetricState(
            self.n_rows + other.n_rows,
            self.weighted or other.weighted,
            self.weight + other.weight,
            self.right + other.right,
            self.log_loss + other.log_loss,
            self.confusion | other.confusion | in_both,
            tuple(map(add, self.scores, other.scores)),
            self.passed + other.passed,
        )

    @property
    def score(self) -> float:
        """Accuracy."""
        return ratio(self.right, self.weight)


def class_metric_state(shares: Array, block: Block, classes: Array, all_metrics: bool) -> ClassMetricState:
    """Score class shares against a block's y. Without `all_metrics`, only the accuracy is kept."""
    assert block.y is not None and block.labels is not None
    numbers, weights = find_labels(block.labels, classes), block.weights

    def summed(values: Array) -> float:
        return float(values.sum() if weights is None else (values * weights).sum())

    actual, predicted = numbers[block.y], shares.argmax(axis=1)
    counts = len(shares), weights is not None, summed(np.ones(len(shares))), summed(actual == predicted)
    if not all_metrics:
        return ClassMetricState(*counts)

    own_share = np.where(actual < 0, 0.0, shares[np.arange(len(shares)), actual])
    log_loss = summed(-np.log(own_share.clip(_TINY, 1 - _TINY)))
    most_keys = max(_MOST_KEYS // len(classes), _FEWEST_KEYS)
    scores, passed = [], np.zeros((len(classes), 2, len(THRESHOLDS) + 1))
    for number, column in enumerate(shares.T):
        has_it = actual == number
        scores.append(ScoreHistogram(Sparse.of(2 * _probability_bins(column) + has_it, weights), most_keys).bounded())
        reached = (column * 20).astype(np.intp).clip(1, len(THRESHOLDS))
        reached -= column < THRESHOLDS[reached - 1]  # the product may have rounded up
        passed[number].flat = np.bincount(has_it * passed.shape[2] + reached, weights, passed[number].size)
    confusion = _confusion(block.y, block.labels, numbers, predicted, classes, weights)
    return ClassMetricState(*counts, log_loss, confusion, tuple(scores), passed)


def _confusion(
    y: Array, labels: Array, numbers: Array, predicted: Array, classes: Array, weights: Array | None
) -> dict[Any, Sparse]:
    """A label that equals a class, as True equals 1, goes under the class's own label."""
    pairs = Sparse.of(y.astype(np.int64) * len(classes) + predicted, weights)
    codes, guesses = np.divmod(pairs.keys, len(classes))
    bounds = np.searchsorted(codes, np.arange(len(numbers) + 1))
    given, known, confusion = labels.tolist(), classes.tolist(), {}
    for code in np.unique(codes):
        rows = slice(bounds[code], bounds[code + 1])
        label = given[code] if numbers[code] < 0 else known[numbers[code]]
        confusion[label] = Sparse(guesses[rows], pairs.weights[rows])
    return confusion


def _probability_bins(shares: Array) -> Array:
    half_a_bin = 1 << (51 - _DIGITS)  # rounds to nearest, so that 0.5 and the like sit mid-bin
    bits = np.minimum(shares, 1 - shares).view(np.int64) + half_a_bin >> (52 - _DIGITS)
    steps = ((1022 << _DIGITS) - bits).clip(0, _HALF)  # out from 0.5
    return _HALF + np.where(shares < 0.5, -steps, steps)
