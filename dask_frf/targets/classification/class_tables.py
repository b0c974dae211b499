"""A classifier's figures for each class, for each pair of classes and for each threshold.

The last two tables can be long, so they are structured arrays, whose integer fields are positions among the classes.
"""

import math
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.targets.classification.metrics import THRESHOLDS, ClassMetricState, Sparse
from dask_frf.targets.classification.pos_label import plain_label
from dask_frf.targets.evaluation import ratio

CONFUSION = np.dtype([("true", np.int32), ("predicted", np.int32), ("weight", np.float64)])
_RATES = "threshold", "share_flagged", "precision", "recall", "f1", "false_positive_rate"
CUTOFF = np.dtype([("class", np.int32), *((name, np.float64) for name in _RATES)])


def class_tables(tally: ClassMetricState, known: list[Any]) -> tuple[list[dict[str, Any]], Array, Array]:
    """Return the three tables. They cover the forest's classes, which are `known`, and any others that rows have."""
    labels = sorted({*known, *tally.confusion})
    places = {label: place for place, label in enumerate(labels)}
    known_places = np.array([places[label] for label in known])
    confusions = _confusions(tally, labels, known_places)
    rankings = {label: _ranking(scores.counts) for label, scores in zip(known, tally.scores, strict=True)}
    return _per_class(labels, confusions, rankings), confusions, _cutoffs(tally.passed, known_places)


def as_dicts(table: Array, labels: list[Any]) -> list[dict[str, Any]]:
    """Return a structured array's rows, with labels in place of their positions."""
    names = table.dtype.names or ()
    return [
        {name: labels[value] if isinstance(value, int) else value for name, value in zip(names, row, strict=True)}
        for row in table.tolist()
    ]


def as_table(rows: list[dict[str, Any]], dtype: np.dtype[Any], labels: list[Any]) -> Array:
    """Invert `as_dicts`."""
    places = {label: place for place, label in enumerate(labels)}
    table = np.empty(len(rows), dtype)
    for name in dtype.names or ():
        values = [row[name] for row in rows]
        table[name] = [places[value] for value in values] if dtype[name].kind == "i" else values
    return table


def _confusions(tally: ClassMetricState, labels: list[Any], known_places: Array) -> Array:
    table = np.empty(sum(len(row.keys) for row in tally.confusion.values()), CONFUSION)
    start = 0
    for place, label in enumerate(labels):
        if row := tally.confusion.get(label):
            part = table[start : start + len(row.keys)]
            part["true"], part["predicted"], part["weight"] = place, known_places[row.keys], row.weights
            start += len(part)
    return table


def _per_class(labels: list[Any], confusions: Array, rankings: dict[Any, tuple[float, float]]) -> list[dict[str, Any]]:
    def summed(pairs: Array, by: str) -> list[float]:
        return list(map(float, np.bincount(pairs[by], pairs["weight"], len(labels))))

    support, predicted = summed(confusions, "true"), summed(confusions, "predicted")
    right = summed(confusions[confusions["true"] == confusions["predicted"]], "true")
    return [
        {"class": plain_label(label), "support": support[place], "predicted": predicted[place]}
        | _hits(right[place], predicted[place], support[place])
        | dict(zip(("roc_auc", "average_precision"), rankings.get(label, (math.nan, math.nan)), strict=True))
        for place, label in enumerate(labels)
    ]


def _hits(right: float, predicted: float, actual: float) -> dict[str, float]:
    wholes = {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}
    return {name: right / whole if whole else 0.0 for name, whole in wholes.items()}


def _ranking(scores: Sparse) -> tuple[float, float]:
    """Return ROC AUC and average precision, which need rows with the class and without. Rows in one bin are tied."""
    _, bins = np.unique(-(scores.keys >> 1), return_inverse=True)  # the likeliest first
    positive, negative = (np.bincount(bins, scores.weights * (scores.keys & 1 == kind)) for kind in (1, 0))
    if not (positive.any() and negative.any()):
        return math.nan, math.nan
    found, mistaken = positive.cumsum(), negative.cumsum()
    # Weights are made into shares before they multiply, as the product of two tiny weights would be 0.
    auc = (negative / mistaken[-1] * ((found - positive / 2) / found[-1])).sum()
    hit = positive > 0
    precisions = found[hit] / (found + mistaken)[hit]
    return float(auc), float((positive[hit] / found[-1] * precisions).sum())


def _cutoffs(passed: Array, known_places: Array) -> Array:
    table = np.empty((len(passed), len(THRESHOLDS)), CUTOFF)
    for number, place in enumerate(known_places.tolist()):
        at_least = passed[number, :, ::-1].cumsum(axis=1)[:, ::-1]
        (negatives, *mistaken), (positives, *found) = at_least.tolist()
        for step, (threshold, right, wrong) in enumerate(zip(THRESHOLDS.tolist(), found, mistaken, strict=True)):
            flagged = ratio(right + wrong, positives + negatives)
            hits = _hits(right, right + wrong, positives).values()
            table[number, step] = (place, threshold, flagged, *hits, ratio(wrong, negatives))
    return table.ravel()
