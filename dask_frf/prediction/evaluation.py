"""The figures that a tally gives. They are defined as in `sklearn.metrics`."""

import math
import re
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from dask_frf.kernels.records import Array
from dask_frf.prediction.metrics import THRESHOLDS, ClassTally, RegressionTally, Sparse, Tally, ratio

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # in a label, a terminal would act on these
_LARGEST_SHOWN = 12  # classes in a printed confusion matrix


@dataclass(frozen=True)
class _Figures:
    n_rows: int  # scored
    n_unscored: int  # out of bag: rows that every tree drew

    def __repr__(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain data that is valid JSON, with None for a figure that is undefined."""
        return dict(_swap(asdict(self), lambda value: value != value, None))

    def _lines(self, **figures: float) -> list[str]:
        rows = f"{self.n_rows:,}" + (f" ({self.n_unscored:,} more were never out of bag)" if self.n_unscored else "")
        return [f"{'rows':<20}{rows}", *(f"{name.replace('_', ' '):<20}{value:.4f}" for name, value in figures.items())]


@dataclass(frozen=True, repr=False)
class RegressionEvaluation(_Figures):
    r2: float
    rmse: float
    mae: float

    @property
    def score(self) -> float:
        return self.r2

    def __str__(self) -> str:
        return "\n".join(self._lines(R2=self.r2, RMSE=self.rmse, MAE=self.mae))


@dataclass(frozen=True, repr=False)
class ClassEvaluation(_Figures):
    """Precision, recall and F1 are means over the classes that occur or are predicted.

    ROC AUC and average precision are the second class's if there are two, and else means over the
    classes that occur, each against the rest.
    """

    accuracy: float
    majority_baseline: float  # the accuracy of always predicting these rows' commonest class
    precision: float
    recall: float
    f1: float
    roc_auc: float
    average_precision: float
    log_loss: float
    classes: list[dict[str, Any]]
    confusions: list[dict[str, Any]]
    cutoffs: list[dict[str, Any]]

    @property
    def score(self) -> float:
        return self.accuracy

    @property
    def per_class(self) -> pd.DataFrame:
        return pd.DataFrame(self.classes).set_index("class")

    @property
    def confusion(self) -> pd.DataFrame:
        """Rows, or their weights, by true class and predicted class."""
        labels = self.per_class.index
        matrix = np.zeros((len(labels), len(labels)))
        for pair in self.confusions:
            matrix[labels.get_loc(pair["true"]), labels.get_loc(pair["predicted"])] = pair["weight"]
        return _whole(pd.DataFrame(matrix, labels.rename("true"), labels.rename("predicted")))

    @property
    def thresholds(self) -> pd.DataFrame:
        """What would follow from predicting a class wherever its probability is at least the threshold."""
        return pd.DataFrame(self.cutoffs).set_index(["class", "threshold"])

    def __str__(self) -> str:
        lines = self._lines(
            accuracy=self.accuracy,
            majority_baseline=self.majority_baseline,
            precision=self.precision,
            recall=self.recall,
            F1=self.f1,
            ROC_AUC=self.roc_auc,
            average_precision=self.average_precision,
            log_loss=self.log_loss,
        )
        tables = [_whole(self.per_class), *([self.confusion] if len(self.classes) <= _LARGEST_SHOWN else [])]
        if len(self.classes) == 2:
            rarer = min(self.classes, key=lambda each: each["support"])["class"]
            tables.append(self.thresholds.query("`class` == @rarer", local_dict={"rarer": rarer}).iloc[1::2])
        shown = (each.to_string(float_format="{:.4f}".format, max_rows=40) for each in tables)
        return _CONTROL.sub(lambda found: repr(found[0])[1:-1], "\n\n".join(["\n".join(lines), *shown]))


Evaluation = ClassEvaluation | RegressionEvaluation


def evaluation_from(figures: dict[str, Any]) -> Evaluation:
    """The inverse of `to_dict`."""
    kind = RegressionEvaluation if "r2" in figures else ClassEvaluation
    return kind(**_swap(figures, lambda value: value is None, math.nan))


def evaluation_of(tally: Tally, classes: Array | None, n_unscored: int = 0, pos_label: Any = None) -> Evaluation:
    if isinstance(tally, RegressionTally):
        errors = math.sqrt(ratio(tally.squared_error, tally.weight)), ratio(tally.absolute_error, tally.weight)
        return RegressionEvaluation(tally.n_rows, n_unscored, tally.score, *errors)
    assert classes is not None
    per_class, weight = _per_class(tally, classes.tolist()), math.fsum(tally.confusion.values())
    seen = [each for each in per_class if each["support"] or each["predicted"]]
    ranked = per_class[1:2] if len(classes) == len(per_class) == 2 else [each for each in per_class if each["support"]]
    return ClassEvaluation(
        tally.n_rows,
        n_unscored,
        tally.score,
        ratio(max(each["support"] for each in per_class), weight),
        precision=_mean(seen, "precision"),
        recall=_mean(seen, "recall"),
        f1=_mean(seen, "f1"),
        roc_auc=_mean(ranked, "roc_auc"),
        average_precision=_mean(ranked, "average_precision"),
        log_loss=ratio(tally.log_loss, weight),
        classes=per_class,
        confusions=[
            {"true": _plain(true), "predicted": _plain(predicted), "weight": amount}
            for (true, predicted), amount in sorted(tally.confusion.items())
        ],
        cutoffs=[row for pair in zip(classes.tolist(), tally.passed, strict=True) for row in _cutoffs(*pair)],
    )


def _per_class(tally: ClassTally, known: list[Any]) -> list[dict[str, Any]]:
    support: Counter[Any] = Counter()
    predicted: Counter[Any] = Counter()
    for (true, guess), weight in tally.confusion.items():
        support.update({true: weight})
        predicted.update({guess: weight})
    rankings = dict(zip(known, map(_ranking, tally.scores), strict=True))
    return [
        {"class": _plain(label), "support": float(support[label]), "predicted": float(predicted[label])}
        | _hits(tally.confusion.get((label, label), 0.0), predicted[label], support[label])
        | dict(zip(("roc_auc", "average_precision"), rankings.get(label, (math.nan, math.nan)), strict=True))
        for label in sorted({*known, *support})
    ]


def _hits(right: float, predicted: float, actual: float) -> dict[str, float]:
    wholes = {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}
    return {name: right / whole if whole else 0.0 for name, whole in wholes.items()}


def _ranking(scores: Sparse) -> tuple[float, float]:
    """ROC AUC and average precision. Rows that share a bin count as tied."""
    _, bins = np.unique(-(scores.keys >> 1), return_inverse=True)  # the likeliest first
    positive, negative = (np.bincount(bins, scores.weights * (scores.keys & 1 == kind)) for kind in (1, 0))
    found, mistaken = positive.cumsum(), negative.cumsum()
    auc = ratio((negative * (found - positive / 2)).sum(), positive.sum() * negative.sum())
    hit = positive > 0
    return float(auc), float(ratio((positive[hit] * found[hit] / (found + mistaken)[hit]).sum(), positive.sum()))


def _cutoffs(label: Any, passed: Array) -> list[dict[str, Any]]:
    at_least = passed[:, ::-1].cumsum(axis=1)[:, ::-1]
    (negatives, *mistaken), (positives, *found) = at_least.tolist()
    return [
        {"class": _plain(label), "threshold": threshold, "share_flagged": ratio(right + wrong, positives + negatives)}
        | _hits(right, right + wrong, positives)
        | {"false_positive_rate": ratio(wrong, negatives)}
        for threshold, right, wrong in zip(THRESHOLDS.tolist(), found, mistaken, strict=True)
    ]


def _mean(rows: list[dict[str, Any]], name: str) -> float:
    values = [row[name] for row in rows if not math.isnan(row[name])]
    return ratio(math.fsum(values), len(values))


def _plain(label: Any) -> Any:
    return label if isinstance(label, str | int | float) else str(label)


def _whole(frame: pd.DataFrame) -> pd.DataFrame:
    """Counts as integers, unless weights have made fractions of them."""
    counts = [name for name in frame if frame.columns.name == "predicted" or name in ("support", "predicted")]
    return frame.astype(dict.fromkeys(counts, np.int64)) if (frame[counts] % 1 == 0).all(axis=None) else frame


def _swap(data: Any, matches: Any, replacement: Any) -> Any:
    if isinstance(data, dict):
        return {key: _swap(value, matches, replacement) for key, value in data.items()}
    if isinstance(data, list):
        return [_swap(value, matches, replacement) for value in data]
    return replacement if matches(data) else data
