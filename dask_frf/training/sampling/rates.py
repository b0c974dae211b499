"""How much each class counts, and so at what rate each row is drawn."""

import math

import numpy as np

from dask_frf.kernels.fixed_point import LARGEST_SUM, power_of_two_over
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.sampling import MAX_DRAWS, Sampling
from dask_frf.table.schema import some
from dask_frf.training.binning.bin_table import TableTotals
from dask_frf.training.params import ForestParams

_EXTREME = 1e30  # class weights beyond it, or below its inverse, could make the rates overflow


def class_weights(params: ForestParams, classes: Array | None, totals: Array) -> Array:
    """A multiplier for each class's rows, given their total weights. `balanced_subsample` is each tree's affair."""
    asked = params.class_weight
    if params.sampling == "balanced" or asked == "balanced" or (asked == "balanced_subsample" and not params.bootstrap):
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(len(totals)), where=totals > 0)
    if not isinstance(asked, dict) or classes is None:
        return np.ones(1)
    labels = classes.tolist()
    if set(asked) - set(labels) and (unweighted := [label for label in labels if label not in asked]):
        raise ValueError(f"The classes, [{some(unweighted)}], are not in class_weight, which names others. Check it.")
    weights = np.array([asked.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights[totals > 0].any()):
        raise ValueError("class_weight must be finite and not negative, and leave some row with a weight.")
    return weights if 1 / _EXTREME < weights.max() < _EXTREME else weights / weights.max()


def expected_draws(params: ForestParams, n_rows: int, class_rows: Array, total_weight: float) -> float:
    if params.sampling != "balanced":
        # Weights above 1 count repeated rows, as in scikit-learn. Smaller ones, such as shares, cannot.
        n_weighted = class_rows.sum()
        return params.bootstrap_size(n_rows, max(total_weight, n_weighted))
    present = class_rows[class_rows > 0]
    size = int(present.min() * len(present))
    return params.bootstrap_size(size, size)


def sampling_for(
    params: ForestParams,
    by_class: Array,
    sums: TableTotals,
    n_rows: int,
    class_rows: Array,
    weighted: bool,
    grouped: bool,
) -> Sampling:
    """`by_class` are the `class_weights`, which `sums` does not include."""
    totals = sums.weights
    total = float((by_class * totals).sum())
    draws = expected_draws(params, n_rows, class_rows, math.ldexp(total, -sums.weight_exponent))
    if params.bootstrap and not grouped:
        if not draws * MAX_DRAWS < LARGEST_SUM:
            raise ValueError(f"max_samples asks for {draws:g} draws. Give it as a count of rows.")
        return Sampling(True, by_class * (draws / total), np.empty(0))

    # All the rows of a group must be drawn together, so here weights only multiply.
    rates = np.array([draws / n_rows])
    if params.sampling == "balanced":
        rates = np.divide(draws / np.count_nonzero(class_rows), class_rows, out=np.zeros(len(totals)), where=totals > 0)
        by_class = by_class * class_rows / n_rows
        total = float((by_class * totals).sum())
    if not weighted and (params.sampling == "balanced" or len(by_class) == 1):
        return Sampling(params.bootstrap, rates, np.ones(1))
    return Sampling(params.bootstrap, rates, by_class * (LARGEST_SUM / (MAX_DRAWS + 1) / power_of_two_over(total)))
