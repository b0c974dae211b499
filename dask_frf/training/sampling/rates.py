"""How much each class counts, and so at what rate each row is drawn."""

import math

import numpy as np

from dask_frf.kernels.fixed_point import LARGEST_SUM, power_of_two_over
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.sampling import MAX_DRAWS, Sampling
from dask_frf.table.schema import first_few
from dask_frf.table.table import Table
from dask_frf.training.binning.totals import TableTotals
from dask_frf.training.params import ForestParams

_EXTREME = 1e30  # Class weights beyond it, or below its inverse, could make the rates overflow.


def class_weights(params: ForestParams, classes: Array | None, totals: Array) -> Array:
    """Return a multiplier for each class, or one for all. Each tree applies `balanced_subsample` itself."""
    asked = params.class_weight
    if params.sampling == "balanced" or asked == "balanced" or (asked == "balanced_subsample" and not params.bootstrap):
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(len(totals)), where=totals > 0)
    if not isinstance(asked, dict) or classes is None:
        return np.ones(1)
    labels = classes.tolist()
    if set(asked) - set(labels) and (unweighted := [label for label in labels if label not in asked]):
        raise ValueError(
            f"The classes, [{first_few(unweighted)}], are not in class_weight, which names others. Check it."
        )
    weights = np.array([asked.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights[totals > 0].any()):
        raise ValueError("class_weight must be finite and not negative, and leave some row with a weight.")
    return weights if 1 / _EXTREME < weights.max() < _EXTREME else weights / weights.max()


def expected_draws(params: ForestParams, n_rows: int, class_rows: Array, total_weight: float) -> float:
    """Return the expected size of a tree's bootstrap sample."""
    if params.sampling != "balanced":
        # Weights above 1 count repeated rows, as in scikit-learn. Smaller ones, such as shares, cannot.
        return params.bootstrap_size(n_rows, max(total_weight, class_rows.sum()))
    present = class_rows[class_rows > 0]
    size = int(present.min() * len(present))
    return params.bootstrap_size(size, size)


def sampling_for(
    params: ForestParams, table: Table, by_class: Array, totals: TableTotals, class_rows: Array
) -> Sampling:
    """Choose the rates and factors. `by_class` has the `class_weights`, which the `totals` do not include."""
    n_rows, is_balanced = table.n_rows, params.sampling == "balanced"
    total_weight = float((by_class * totals.weights).sum())
    draws = expected_draws(params, n_rows, class_rows, math.ldexp(total_weight, -totals.weight_exponent))
    if params.bootstrap and not table.has("groups"):
        if not draws * MAX_DRAWS < LARGEST_SUM:
            raise ValueError(f"max_samples asks for {draws:g} draws. Give it as a count of rows.")
        return Sampling(bootstrap=True, rates=by_class * (draws / total_weight), factors=np.empty(0))

    # All the rows of a group must be drawn together, so here weights only multiply.
    rates = np.array([draws / n_rows])
    if is_balanced:
        class_draws = draws / np.count_nonzero(class_rows)
        rates = np.divide(class_draws, class_rows, out=np.zeros(len(class_rows)), where=totals.weights > 0)
        by_class = by_class * class_rows / n_rows
        total_weight = float((by_class * totals.weights).sum())
    if not table.has("sample_weight") and (is_balanced or len(by_class) == 1):
        return Sampling(params.bootstrap, rates, factors=np.ones(1))
    fixed_point_scale = LARGEST_SUM / (MAX_DRAWS + 1) / power_of_two_over(total_weight)
    return Sampling(params.bootstrap, rates, factors=by_class * fixed_point_scale)
