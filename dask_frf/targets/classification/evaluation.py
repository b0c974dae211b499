"""A classifier's figures, as `evaluate` and `oob_evaluation_` give them."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dask_frf.kernels.layouts import Array
from dask_frf.table.schema import first_few
from dask_frf.targets.classification.class_tables import CONFUSION, CUTOFF, as_dicts, as_table, class_tables
from dask_frf.targets.classification.metric_state import ClassMetricState
from dask_frf.targets.classification.pos_label import checked_pos_label, default_pos_label
from dask_frf.targets.evaluation import Evaluation, figures_from_dict, format_figure, ratio
from dask_frf.versioning.saved_state import public_in

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # in a label, a terminal would act on these
_LARGEST_SHOWN = 12  # classes in a printed confusion matrix
_HEADLINES = {  # the printed name of each attribute that is of one class or a mean
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
}
_DERIVED = "average", *_HEADLINES, "macro_precision", "macro_recall", "macro_f1", "log_loss_baseline", "unseen_classes"


@public_in("dask_frf")
@dataclass(frozen=True, repr=False, eq=False)
class ClassEvaluation(Evaluation):
    """A classifier's figures.

    Precision, recall, F1, ROC AUC and average precision describe the class `pos_label` against the rest. If that is
    None, as it is by default with more than two classes, they are unweighted (macro) means over the classes.

    Attributes
    ----------
    n_rows, n_unscored : int
        The rows that were scored, and out of bag those that every tree drew.
    accuracy, majority_baseline : float
        The share that is predicted rightly, and what always predicting these rows' commonest class would reach.
    log_loss : float
        The mean negative logarithm of the true class's probability.
    precision, recall, f1, roc_auc, average_precision : float
        The figures of `pos_label`, or their macro means.
    macro_precision, macro_recall, macro_f1 : float
        The macro means, whatever `pos_label` is.
    per_class : DataFrame
        Each class's support and figures.
    """

    accuracy: float
    majority_baseline: float
    log_loss: float
    classes: list[dict[str, Any]]  # See `class_tables` for these three.
    confusions: Array
    cutoffs: Array
    pos_label: Any = None

    @classmethod
    def of(cls, state: ClassMetricState, classes: Array, n_unscored: int) -> Self:
        per_class, confusions, cutoffs = class_tables(state, classes.tolist())
        support = [each["support"] for each in per_class]
        return cls(
            n_rows=state.n_rows,
            n_unscored=n_unscored,
            weighted=state.weighted,
            accuracy=state.score,
            majority_baseline=ratio(max(support), math.fsum(support)),
            log_loss=ratio(state.log_loss, state.weight),
            classes=per_class,
            confusions=confusions,
            cutoffs=cutoffs,
        )

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Invert `to_dict`."""
        # The headline figures are derived again, as they have another meaning in model format 1.
        figures = figures_from_dict(data)
        labels = [each["class"] for each in figures["classes"]]
        return cls(
            n_rows=figures["n_rows"],
            n_unscored=figures["n_unscored"],
            weighted=figures["weighted"],
            accuracy=figures["accuracy"],
            majority_baseline=figures["majority_baseline"],
            log_loss=figures["log_loss"],
            classes=figures["classes"],
            confusions=as_table(figures["confusions"], CONFUSION, labels),
            cutoffs=as_table(figures["cutoffs"], CUTOFF, labels),
        ).with_pos_label(data.get("pos_label"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClassEvaluation) and self.to_dict() == other.to_dict()

    def _restore(self, saved: dict[str, Any]) -> None:
        if saved["version"] == 1:  # It has the form of `to_dict`.
            saved = self.from_dict(saved)._to_saved()
        super()._restore(saved)

    def with_pos_label(self, pos_label: Any) -> Self:
        """Return the same evaluation with the headline figures of another class, or with None of the default one."""
        known = [self.classes[k] for k in np.unique(self.cutoffs["class"])]
        support = {each["class"]: each["support"] for each in known}
        chosen = default_pos_label(support) if pos_label is None else checked_pos_label(pos_label, list(support))
        return replace(self, pos_label=chosen)

    @property
    def score(self) -> float:
        return self.accuracy

    @property
    def average(self) -> str:
        """What the headline figures are, in scikit-learn's words: "binary" for one class, or "macro"."""
        return "macro" if self.pos_label is None else "binary"

    @property
    def precision(self) -> float:
        return self._headline("precision")

    @property
    def recall(self) -> float:
        return self._headline("recall")

    @property
    def f1(self) -> float:
        return self._headline("f1")

    @property
    def roc_auc(self) -> float:
        return self._headline("roc_auc")

    @property
    def average_precision(self) -> float:
        return self._headline("average_precision")

    @property
    def macro_precision(self) -> float:
        return self._macro("precision")

    @property
    def macro_recall(self) -> float:
        return self._macro("recall")

    @property
    def macro_f1(self) -> float:
        return self._macro("f1")

    @property
    def log_loss_baseline(self) -> float:
        """The log loss of always predicting these rows' class shares, which is their entropy."""
        support = [each["support"] for each in self.classes if each["support"]]
        whole = math.fsum(support)
        return ratio(math.fsum(part * math.log(whole / part) for part in support), whole)

    @property
    def unseen_classes(self) -> list[Any]:
        """The classes that some of these rows have and training did not see. Those rows count as wrong."""
        return [self.classes[k]["class"] for k in np.setdiff1d(range(len(self.classes)), self.cutoffs["class"])]

    @property
    def per_class(self) -> pd.DataFrame:
        return pd.DataFrame(self.classes).set_index("class")

    @property
    def confusion(self) -> pd.DataFrame:
        """Rows, or their weights, by true class and predicted class."""
        labels = self.per_class.index
        matrix = np.zeros((len(labels), len(labels)))
        matrix[self.confusions["true"], self.confusions["predicted"]] = self.confusions["weight"]
        return _with_integer_counts(pd.DataFrame(matrix, labels.rename("true"), labels.rename("predicted")))

    @property
    def thresholds(self) -> pd.DataFrame:
        """What would follow from predicting a class wherever its probability is at least the threshold."""
        table = pd.DataFrame(self.cutoffs)
        table["class"] = self.per_class.index[self.cutoffs["class"]]
        return table.set_index(["class", "threshold"])

    def headlines(self) -> dict[str, str]:
        figures = {
            "accuracy": self.accuracy,
            "majority baseline": self.majority_baseline,
            "log loss": self.log_loss,
            "log loss baseline": self.log_loss_baseline,
        }
        for attribute, name in _HEADLINES.items():
            named = f"macro {name}" if self.pos_label is None else f"{name} of {self.pos_label!r}"
            figures[named] = getattr(self, attribute)
        lines = {name: format_figure(figure) for name, figure in figures.items()}
        present = [each["class"] for each in self.classes if each["support"]]
        if len(present) == 1:
            lines["only class present"] = first_few(present)
        if unseen := self.unseen_classes:
            lines["unseen classes"] = f"{first_few(unseen)}: training did not see them, so their rows count as wrong"
        return lines

    def __str__(self) -> str:
        tables = [_with_integer_counts(self.per_class)]
        if len(self.classes) <= _LARGEST_SHOWN:
            tables.append(self.confusion)
        if self.pos_label is not None:
            tables.append(self.thresholds.query("`class` == @label", local_dict={"label": self.pos_label}).iloc[1::2])
        shown = (each.to_string(float_format="{:.4f}".format, max_rows=40) for each in tables)
        return _CONTROL.sub(lambda found: repr(found[0])[1:-1], "\n\n".join([super().__str__(), *shown]))

    def _headline(self, name: str) -> float:
        if self.pos_label is None:
            return self._macro(name)
        figures = next(each for each in self.classes if each["class"] == self.pos_label)
        # With no row of the class, a 0 would read as a failure. Only false alarms can then be measured.
        measured = figures["support"] or (figures["predicted"] and name != "recall")
        return float(figures[name]) if measured else math.nan

    def _macro(self, name: str) -> float:
        """Return the mean over the classes that occur or are predicted, and for which the figure is defined."""
        seen = [each[name] for each in self.classes if each["support"] or each["predicted"]]
        defined = [value for value in seen if not math.isnan(value)]
        return ratio(math.fsum(defined), len(defined))

    def _data(self) -> dict[str, Any]:
        data, labels = super()._data(), [each["class"] for each in self.classes]
        tables = {"classes": data.pop("classes")}
        tables |= {name: as_dicts(data.pop(name), labels) for name in ("confusions", "cutoffs")}
        return data | {name: getattr(self, name) for name in _DERIVED} | tables


def _with_integer_counts(frame: pd.DataFrame) -> pd.DataFrame:
    """Show counts as integers, unless weights have made them fractions or too large."""
    counts = [name for name in frame if frame.columns.name == "predicted" or name in ("support", "predicted")]
    values = frame.loc[:, frame.columns.isin(counts)].to_numpy()
    return frame.astype(dict.fromkeys(counts, np.int64)) if ((values % 1 == 0) & (values < 2**53)).all() else frame
