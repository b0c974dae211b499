"""The target of a regressor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dask_frf.kernels.evaluating.losses import SQUARED_LOSS
from dask_frf.kernels.fixed_point import LARGEST_SUM, power_of_two_over
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.kernels.targets.criteria import fixed_point_centre
from dask_frf.kernels.targets.criterion_names import REGRESSION_CRITERIA
from dask_frf.kernels.targets.regression import CompiledRegression
from dask_frf.table.block import Block
from dask_frf.table.role_columns import finite_numbers
from dask_frf.targets.regression.metrics import RegressionEvaluation, RegressionMetricState
from dask_frf.targets.regression.resolution import Outlier, check_range, check_resolution, find_outlier
from dask_frf.targets.target import Target


@dataclass(frozen=True)
class RegressionTarget(Target):
    """An encoded y is the number itself, and a vote has one component."""

    task = "regression"
    estimator_type = "regressor"
    criteria = REGRESSION_CRITERIA
    losses: ClassVar[dict[str, int]] = {"squared_error": SQUARED_LOSS}
    dtype = np.dtype(np.float64)
    has_classes = False
    records_per_row = 2.0
    saved_record_bytes = 14

    classes: None = None

    @staticmethod
    def read_column(column: Any) -> tuple[Array, None]:
        return finite_numbers(column, "y"), None

    @staticmethod
    def summarize(block: Block, sampled_rows: Array) -> RegressionSummary:
        y = block.y_of_weighted_rows()
        sample = block.without_features(sampled_rows).y_of_weighted_rows()
        return RegressionSummary(len(y), float(y.min(initial=np.inf)), float(y.max(initial=-np.inf)), sample)

    @classmethod
    def smallest(cls) -> Self:
        return cls()

    def encode(self, block: Block, held_out: bool = False) -> Array:
        return np.empty(0, self.dtype) if block.y is None else block.y

    def decode(self, y: Array) -> Array:
        return y

    def class_numbers(self, y: Array) -> Array:
        return np.zeros(len(y), np.uint16)

    def compiled(self, criterion: int) -> CompiledRegression:
        return CompiledRegression(criterion)

    @property
    def vote_width(self) -> int:
        return 1

    def predict(self, votes: Array) -> Array:
        return votes[:, 0]

    def metric_state(self, votes: Array, block: Block, all_metrics: bool = True) -> RegressionMetricState:
        return RegressionMetricState.of(self.predict(votes), self.encode(block), block.weights)

    @staticmethod
    def evaluation_type() -> type[RegressionEvaluation]:
        return RegressionEvaluation

    def evaluation(
        self, state: RegressionMetricState, n_unscored: int = 0, pos_label: Any = None
    ) -> RegressionEvaluation:
        return RegressionEvaluation.of(state, n_unscored)

    def mean_vote(self, class_weights: Array, divisors: Array, weighted_y: float) -> Array:
        return np.array([weighted_y / class_weights.sum()])

    def node_impurities(self, votes: Array, subtree_impurities: Array, compiled: CompiledTarget) -> Array:
        """A node's impurity is all that the splits below it remove, and all that its leaves are left with."""
        return subtree_impurities / compiled.gain_scale

    def compiled_to_dict(self, compiled: CompiledRegression) -> dict[str, Any]:
        return {
            "criterion": compiled.criterion,
            "centre": compiled.centre,
            "scale": compiled.scale,
            "reach": compiled.max_deviation,
        }

    def compiled_from_dict(self, saved: dict[str, Any]) -> CompiledRegression:
        return CompiledRegression(saved["criterion"], saved["centre"], saved["scale"], saved["reach"])


class RegressionSummary(NamedTuple):
    """A regressor's `TargetSummary`. Rows without a weight do not count."""

    n_rows: int
    lowest: float
    highest: float
    sample: Array

    @classmethod
    def merged(cls, parts: Sequence[RegressionSummary]) -> RegressionSummary:
        return cls(
            n_rows=sum(part.n_rows for part in parts),
            lowest=min(part.lowest for part in parts),
            highest=max(part.highest for part in parts),
            sample=np.concatenate([part.sample for part in parts]),
        )

    def stats(self, criterion: int) -> RegressionStats:
        check_range(self.lowest, self.highest)
        median = float(np.median(self.sample)) if len(self.sample) else self.lowest
        centre = fixed_point_centre(criterion, median, self.lowest, self.highest)
        return RegressionStats(
            class_rows=np.array([self.n_rows]),
            centre=centre,
            max_deviation=power_of_two_over(max(self.highest - centre, centre - self.lowest)),
            outlier=find_outlier(np.append(self.sample, [self.lowest, self.highest])),
        )


class RegressionStats(NamedTuple):
    """A regressor's `TargetStats`, which choose the fixed point in which y is summed."""

    class_rows: Array
    centre: float
    max_deviation: float  # a power of two
    outlier: Outlier | None

    @property
    def target(self) -> RegressionTarget:
        return RegressionTarget()

    def magnitudes(self, y: Array) -> Array:
        return np.asarray(abs(y - self.centre) / self.max_deviation)

    def compiled(self, criterion: int, largest_sum: float, usual_count: float) -> CompiledRegression:
        scale = LARGEST_SUM / power_of_two_over(largest_sum * self.max_deviation)
        check_resolution(self.outlier, scale * usual_count)
        return CompiledRegression(criterion, self.centre, scale, self.max_deviation)
