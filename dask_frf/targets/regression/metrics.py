"""A regressor's metrics: R2, the root mean squared error and the mean absolute error."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.targets.evaluation import Evaluation, format_figure, ratio
from dask_frf.versioning.saved_state import public_in


@dataclass(frozen=True)
class RegressionMetricState:
    """A regressor's `MetricState`. All the sums are weighted."""

    n_rows: int
    weighted: bool
    weight: float = 0.0
    mean: float = 0.0  # of y
    sum_of_squares: float = 0.0  # of y about its mean
    squared_error: float = 0.0
    absolute_error: float = 0.0

    @classmethod
    def of(cls, predicted: Array, y: Array, weights: Array | None) -> Self:
        weighted = weights is not None
        weights = np.ones(len(y)) if weights is None else weights
        weight = float(weights.sum())
        if not weight:
            return cls(len(y), weighted)
        mean = y[0] + (weights * (y - y[0])).sum() / weight  # This is exact for a constant y.
        errors = np.abs(predicted - y)
        return cls(
            n_rows=len(y),
            weighted=weighted,
            weight=weight,
            mean=float(mean),
            sum_of_squares=float((weights * (y - mean) ** 2).sum()),
            squared_error=float((weights * errors**2).sum()),
            absolute_error=float((weights * errors).sum()),
        )

    def __add__(self, other: Self) -> Self:
        """Pool the means and the sums of squares, by the formula of Chan, Golub and LeVeque."""
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        return type(self)(
            n_rows=self.n_rows + other.n_rows,
            weighted=self.weighted or other.weighted,
            weight=weight,
            mean=self.mean + gap * share,
            sum_of_squares=self.sum_of_squares + other.sum_of_squares + gap * share * gap * self.weight,
            squared_error=self.squared_error + other.squared_error,
            absolute_error=self.absolute_error + other.absolute_error,
        )

    @property
    def score(self) -> float:
        """R2, which for a constant y is 1 or 0, as in scikit-learn."""
        if self.n_rows < 2 or not self.weight:
            return math.nan
        if not self.sum_of_squares:
            return float(self.squared_error == 0)
        return 1 - self.squared_error / self.sum_of_squares


@public_in("dask_frf")
@dataclass(frozen=True, repr=False)
class RegressionEvaluation(Evaluation):
    """A regressor's figures.

    Attributes
    ----------
    n_rows, n_unscored : int
        The rows that were scored, and out of bag those that every tree drew.
    r2, rmse, mae : float
        The coefficient of determination, the root mean squared error and the mean absolute error.
    """

    r2: float
    rmse: float
    mae: float

    @classmethod
    def of(cls, state: RegressionMetricState, n_unscored: int) -> Self:
        rmse = math.sqrt(ratio(state.squared_error, state.weight))
        mae = ratio(state.absolute_error, state.weight)
        return cls(state.n_rows, n_unscored, state.score, rmse, mae, weighted=state.weighted)

    @property
    def score(self) -> float:
        return self.r2

    def headlines(self) -> dict[str, str]:
        return {"R2": format_figure(self.r2), "RMSE": f"{self.rmse:,.6g}", "MAE": f"{self.mae:,.6g}"}
