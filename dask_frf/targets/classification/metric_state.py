"""Define a classifier's `MetricState`, from which all its figures follow."""

from dataclasses import dataclass, field, replace
from operator import add
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.block import Block
from dask_frf.targets.classification.labels import find_labels
from dask_frf.targets.evaluation import ratio

_N_STEPS = 20
THRESHOLDS = np.arange(1, _N_STEPS) / _N_STEPS
_TINY = float(np.finfo(np.float64).eps)
# Probabilities are binned by their leading bits, in from both ends, so that bins are fine near 0 and 1.
_MANTISSA_BITS, _KEPT_BITS = 52, 10
_HALF_EXPONENT = 1022  # that of the float 0.5
_N_EXPONENTS = 30
_MIDDLE_BIN = _N_EXPONENTS << _KEPT_BITS
_MOST_KEYS, _FEWEST_KEYS = 1 << 19, 128  # of all the classes' histograms together, and of one class's


@dataclass(frozen=True)
class SparseWeights:
    """Weights by integer key, where few of the possible keys occur."""

    keys: Array  # sorted
    weights: Array

    @classmethod
    def of(cls, keys: Array, weights: Array | None) -> SparseWeights:
        if len(keys) and keys.max() < 16 * len(keys):
            dense = np.bincount(keys, weights)
            return cls(np.flatnonzero(dense), dense[dense != 0].astype(np.float64))
        distinct, positions = np.unique(keys, return_inverse=True)
        sums = np.bincount(positions, weights, len(distinct))
        return cls(distinct[sums != 0], sums[sums != 0].astype(np.float64))

    def __add__(self, other: SparseWeights) -> SparseWeights:
        return SparseWeights.of(np.append(self.keys, other.keys), np.append(self.weights, other.weights))


@dataclass(frozen=True)
class ScoreHistogram:
    """One class's probabilities. Neighbouring bins merge when too many are in use, which bounds its memory.

    A part of the rows never needs wider bins than all of them do, so the result does not depend on the blocks.
    """

    counts: SparseWeights  # by 2 x probability bin + whether the row has the class
    most_keys: int
    doublings: int = 0  # of the bins' width

    def __add__(self, other: ScoreHistogram) -> ScoreHistogram:
        doublings = max(self.doublings, other.doublings)
        return ScoreHistogram(self._widened(doublings) + other._widened(doublings), self.most_keys, doublings).bounded()

    def bounded(self) -> ScoreHistogram:
        if len(self.counts.keys) <= self.most_keys:
            return self
        return ScoreHistogram(self._widened(self.doublings + 1), self.most_keys, self.doublings + 1).bounded()

    def _widened(self, doublings: int) -> SparseWeights:
        if doublings == self.doublings:
            return self.counts
        bins, has_class = np.divmod(self.counts.keys, 2)
        return SparseWeights.of(2 * (bins >> (doublings - self.doublings)) + has_class, self.counts.weights)


@dataclass(frozen=True)
class ClassMetricState:
    n_rows: int
    weighted: bool
    weight: float
    right: float  # the weight of the rows that were predicted rightly
    log_loss: float = 0.0  # summed
    confusion: dict[Any, SparseWeights] = field(
        default_factory=dict
    )  # for each true label, by the predicted class's number
    scores: tuple[ScoreHistogram, ...] = ()  # for each class
    # [class, whether the row has the class, number of THRESHOLDS reached]
    by_threshold: Array = field(default_factory=lambda: np.zeros(0))

    def __add__(self, other: ClassMetricState) -> ClassMetricState:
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
            tuple(map(add, self.scores, other.scores, strict=True)),
            self.by_threshold + other.by_threshold,
        )

    @property
    def score(self) -> float:
        """The accuracy."""
        return ratio(self.right, self.weight)


def class_metric_state(shares: Array, block: Block, classes: Array, all_metrics: bool) -> ClassMetricState:
    """Score class shares against a block's y. Without `all_metrics`, only the accuracy is kept."""
    assert block.y is not None and block.labels is not None
    numbers, weights = find_labels(block.labels, classes), block.weights

    def summed(values: Array) -> float:
        return float(values.sum() if weights is None else (values * weights).sum())

    actual, predicted = numbers[block.y], shares.argmax(axis=1)
    state = ClassMetricState(
        n_rows=len(shares),
        weighted=weights is not None,
        weight=summed(np.ones(len(shares))),
        right=summed(actual == predicted),
    )
    if not all_metrics:
        return state

    own_share = np.where(actual < 0, 0.0, shares[np.arange(len(shares)), actual])
    log_loss = summed(-np.log(own_share.clip(_TINY, 1 - _TINY)))
    most_keys = max(_MOST_KEYS // len(classes), _FEWEST_KEYS)
    scores = []
    by_threshold = np.zeros((len(classes), 2, _N_STEPS))
    for number, column in enumerate(shares.T):
        has_class = actual == number
        counts = SparseWeights.of(2 * _probability_bins(column) + has_class, weights)
        scores.append(ScoreHistogram(counts, most_keys).bounded())
        reached = (column * _N_STEPS).astype(np.intp).clip(1, len(THRESHOLDS))
        reached -= column < THRESHOLDS[reached - 1]  # The product may have rounded up.
        by_threshold[number].flat = np.bincount(has_class * _N_STEPS + reached, weights, 2 * _N_STEPS)
    confusion = _confusion(block.y, block.labels, numbers, predicted, classes, weights)
    return replace(state, log_loss=log_loss, confusion=confusion, scores=tuple(scores), by_threshold=by_threshold)


def _confusion(
    y: Array, labels: Array, numbers: Array, predicted: Array, classes: Array, weights: Array | None
) -> dict[Any, SparseWeights]:
    """Return each true label's row of the matrix. A label that equals a class, as True equals 1, goes under that."""
    pairs = SparseWeights.of(y.astype(np.int64) * len(classes) + predicted, weights)
    codes, predictions = np.divmod(pairs.keys, len(classes))
    bounds = np.searchsorted(codes, np.arange(len(numbers) + 1))
    given, known = labels.tolist(), classes.tolist()
    confusion = {}
    for code in np.unique(codes):
        rows = slice(bounds[code], bounds[code + 1])
        label = given[code] if numbers[code] < 0 else known[numbers[code]]
        confusion[label] = SparseWeights(predictions[rows], pairs.weights[rows])
    return confusion


def _probability_bins(shares: Array) -> Array:
    dropped_bits = _MANTISSA_BITS - _KEPT_BITS
    half_a_bin = 1 << (dropped_bits - 1)  # This rounds to the nearest, so that 0.5 and the like sit mid-bin.
    leading_bits = (np.minimum(shares, 1 - shares).view(np.int64) + half_a_bin) >> dropped_bits
    from_middle = ((_HALF_EXPONENT << _KEPT_BITS) - leading_bits).clip(0, _MIDDLE_BIN)
    return _MIDDLE_BIN + np.where(shares < 0.5, -from_middle, from_middle)
