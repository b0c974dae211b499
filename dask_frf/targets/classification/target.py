"""The target of a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from dask_frf.kernels.evaluating.losses import BRIER, ERROR
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.targets.classification import CompiledClassification
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.kernels.targets.criteria import class_impurity
from dask_frf.kernels.targets.criterion_names import CLASSIFICATION_CRITERIA
from dask_frf.table.block import Block
from dask_frf.targets.classification.labels import UNKNOWN, check_class_count, find_labels, read_labels
from dask_frf.targets.classification.metric_state import ClassMetricState, class_metric_state
from dask_frf.targets.target import Target

if TYPE_CHECKING:
    from dask_frf.targets.classification.evaluation import ClassEvaluation


@dataclass(frozen=True, eq=False)
class ClassificationTarget(Target):
    """An encoded y is a position in `classes`, and a vote has each class's share."""

    task = "classification"
    estimator_type = "classifier"
    criteria = CLASSIFICATION_CRITERIA
    losses: ClassVar[dict[str, int]] = {"brier": BRIER, "error": ERROR, "balanced_error": ERROR}
    dtype = np.dtype(np.uint16)
    has_classes = True
    records_per_row = 0.45
    saved_record_bytes = 6

    classes: Array

    read_column = staticmethod(read_labels)

    @staticmethod
    def summarize(block: Block, sampled_rows: Array) -> ClassCounts:
        assert block.labels is not None
        return ClassCounts.of(block.labels, np.bincount(block.y_of_weighted_rows(), minlength=len(block.labels)))

    @classmethod
    def smallest(cls) -> Self:
        return cls(np.arange(2))

    def encode(self, block: Block, held_out: bool = False) -> Array:
        """All unseen classes get the number after the last."""
        if block.y is None or block.labels is None:
            return np.empty(0, self.dtype)
        numbers = find_labels(block.labels, self.classes)
        is_unseen = numbers == UNKNOWN
        if is_unseen.any() and not held_out:
            raise ValueError(
                f"y has the class {block.labels[is_unseen].tolist()[0]!r}, which training did not "
                "see: this is other data, or it has changed. Pass the data that the forest was trained on."
            )
        return np.where(is_unseen, len(self.classes), numbers).astype(self.dtype)[block.y]

    def decode(self, y: Array) -> Array:
        return self.classes[y]

    def class_numbers(self, y: Array) -> Array:
        return y

    def compiled(self, criterion: int) -> CompiledClassification:
        return CompiledClassification(criterion, len(self.classes))

    @property
    def vote_width(self) -> int:
        return len(self.classes)

    def predict(self, votes: Array) -> Array:
        return self.decode(votes.argmax(axis=1))

    def metric_state(self, votes: Array, block: Block, all_metrics: bool = True) -> ClassMetricState:
        return class_metric_state(votes, block, self.classes, all_metrics)

    @staticmethod
    def evaluation_type() -> type["ClassEvaluation"]:
        from dask_frf.targets.classification.evaluation import ClassEvaluation  # Workers need not import pandas.

        return ClassEvaluation

    def evaluation(self, state: ClassMetricState, n_unscored: int = 0, pos_label: Any = None) -> "ClassEvaluation":
        return self.evaluation_type().of(state, self.classes, n_unscored).with_pos_label(pos_label)

    def mean_vote(self, class_weights: Array, divisors: Array, weighted_y: float) -> Array:
        weights = class_weights / divisors
        return np.asarray(weights / weights.sum())

    def node_impurities(self, votes: Array, subtree_impurities: Array, compiled: CompiledTarget) -> Array:
        return class_impurity(compiled.criterion, votes)

    def compiled_to_dict(self, compiled: CompiledClassification) -> dict[str, Any]:
        return {"n_classes": compiled.n_classes, "criterion": compiled.criterion}

    def compiled_from_dict(self, saved: dict[str, Any]) -> CompiledClassification:
        return CompiledClassification(saved["criterion"], saved["n_classes"])


class ClassCounts(NamedTuple):
    """A classifier's `TargetSummary`. It is small, and so serves as the `TargetStats` too."""

    labels: Array  # sorted
    class_rows: Array

    @classmethod
    def of(cls, labels: Array, rows: Array) -> ClassCounts:
        """Sort some labels, and add up the rows of those that repeat."""
        distinct, positions = np.unique(labels, return_inverse=True)
        check_class_count(len(distinct))
        return cls(distinct, np.bincount(positions, rows).astype(np.int64))

    @classmethod
    def merged(cls, parts: Sequence[ClassCounts]) -> ClassCounts:
        if len({part.labels.dtype.kind in "OUS" for part in parts}) > 1:
            raise ValueError("y has text in some chunks and numbers in others. Convert it to one type.")
        labels = np.concatenate([part.labels for part in parts])
        return cls.of(labels, np.concatenate([part.class_rows for part in parts]))

    def stats(self, criterion: int) -> ClassCounts:
        return self

    @property
    def target(self) -> ClassificationTarget:
        return ClassificationTarget(self.labels)

    def magnitudes(self, y: Array) -> None:
        return None

    def compiled(self, criterion: int, largest_sum: float, usual_count: float) -> CompiledClassification:
        return self.target.compiled(criterion)
