"""Work out a classifier's figures for each class, for each pair of classes and for each probability threshold.

The last two tables can be long, so they are structured arrays, whose integer fields are positions among the labels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.targets.classification.metric_state import THRESHOLDS, ClassMetricState, SparseWeights
from dask_frf.targets.classification.pos_label import plain_label
from dask_frf.targets.evaluation import ratio

CONFUSION = np.dtype([("true", np.int32), ("predicted", np.int32), ("weight", np.float64)])
_RATES = "threshold", "share_flagged", "precision", "recall", "f1", "false_positive_rate"
CUTOFF = np.dtype([("class", np.int32), *((name, np.float64) for name in _RATES)])


class _CurveAreas(NamedTuple):
    roc_auc: float = math.nan
    average_precision: float = math.nan


def class_tables(state: ClassMetricState, classes: list[Any]) -> tuple[list[dict[str, Any]], Array, Array]:
    """Return the three tables. Their labels are the forest's `classes`, and any others that the rows have."""
    labels = sorted({*classes, *state.confusion})
    positions = {label: position for position, label in enumerate(labels)}
    class_positions = np.array([positions[label] for label in classes])
    confusions = _confusions(state, labels, class_positions)
    areas = {label: _curve_areas(scores.counts) for label, scores in zip(classes, state.scores, strict=True)}
    return _per_class(labels, confusions, areas), confusions, _cutoffs(state.by_threshold, class_positions)


def as_dicts(table: Array, labels: list[Any]) -> list[dict[str, Any]]:
    """Return a structured array's rows, with labels in place of their positions."""
    names = table.dtype.names or ()
    return [
        {name: labels[value] if isinstance(value, int) else value for name, value in zip(names, row, strict=True)}
        for row in table.tolist()
    ]


def as_table(rows: list[dict[str, Any]], dtype: np.dtype[Any], labels: list[Any]) -> Array:
    """Invert `as_dicts`."""
    positions = {label: position for position, label in enumerate(labels)}
    table = np.empty(len(rows), dtype)
    for name in dtype.names or ():
        values = [row[name] for row in rows]
        table[name] = [positions[value] for value in values] if dtype[name].kind == "i" else values
    return table


def _confusions(state: ClassMetricState, labels: list[Any], class_positions: Array) -> Array:
    table = np.empty(sum(len(row.keys) for row in state.confusion.values()), CONFUSION)
    start = 0
    for position, label in enumerate(labels):
        if row := state.confusion.get(label):
            part = table[start : start + len(row.keys)]
            part["true"] = position
            part["predicted"] = class_positions[row.keys]
            part["weight"] = row.weights
            start += len(part)
    return table


def _per_class(labels: list[Any], confusions: Array, areas: dict[Any, _CurveAreas]) -> list[dict[str, Any]]:
    def summed(pairs: Array, by: str) -> list[float]:
        return list(map(float, np.bincount(pairs[by], pairs["weight"], len(labels))))

    support, predicted = summed(confusions, "true"), summed(confusions, "predicted")
    right = summed(confusions[confusions["true"] == confusions["predicted"]], "true")
    return [
        {"class": plain_label(label), "support": support[k], "predicted": predicted[k]}
        | _precision_recall_f1(right[k], predicted[k], support[k])
        | areas.get(label, _CurveAreas())._asdict()
        for k, label in enumerate(labels)
    ]


def _precision_recall_f1(right: float, predicted: float, actual: float) -> dict[str, float]:
    denominators = {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}
    return {name: right / whole if whole else 0.0 for name, whole in denominators.items()}


def _curve_areas(scores: SparseWeights) -> _CurveAreas:
    """Both areas need rows with the class and without it. Rows in one bin of probability are tied."""
    probability_bins, has_class = np.divmod(scores.keys, 2)
    _, order = np.unique(-probability_bins, return_inverse=True)  # the likeliest first
    positive = np.bincount(order, scores.weights * (has_class == 1))
    negative = np.bincount(order, scores.weights * (has_class == 0))
    if not (positive.any() and negative.any()):
        return _CurveAreas()
    true_positives, false_positives = positive.cumsum(), negative.cumsum()
    # Weights are made into shares before they multiply, as the product of two tiny weights would be 0.
    roc_auc = (negative / false_positives[-1] * ((true_positives - positive / 2) / true_positives[-1])).sum()
    adds_recall = positive > 0
    precisions = true_positives[adds_recall] / (true_positives + false_positives)[adds_recall]
    return _CurveAreas(float(roc_auc), float((positive[adds_recall] / true_positives[-1] * precisions).sum()))


def _cutoffs(by_threshold: Array, class_positions: Array) -> Array:
    table = np.empty((len(by_threshold), len(THRESHOLDS)), CUTOFF)
    for number, position in enumerate(class_positions.tolist()):
        at_least = by_threshold[number, :, ::-1].cumsum(axis=1)[:, ::-1]
        (negatives, *false_positives), (positives, *true_positives) = at_least.tolist()
        for step, threshold in enumerate(THRESHOLDS.tolist()):
            right, wrong = true_positives[step], false_positives[step]
            flagged = ratio(right + wrong, positives + negatives)
            rates = _precision_recall_f1(right, right + wrong, positives).values()
            table[number, step] = (position, threshold, flagged, *rates, ratio(wrong, negatives))
    return table.ravel()
