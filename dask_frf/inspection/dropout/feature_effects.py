"""Regress the trees' scores on the features that they have, as in a factorial design.

By chance, the trees with one feature have a strong one more often than those without, and no number of rows averages
that out. So each effect is fitted together with those of the strong features.
"""

import math

import numpy as np

from dask_frf.inspection.dropout.tree_features import TreeFeatures
from dask_frf.inspection.estimates import Estimates, are_pairs
from dask_frf.kernels.layouts import Array
from dask_frf.runtime.tasks import spans

_DRAWS_PER_EFFECT = 5  # independent draws of features, for each strong effect that is fitted
_ESTIMATES_AT_ONCE = 1024
_NEGLIGIBLE = 1e-6  # a column's sum of squares, when nothing but rounding is left of it


def feature_effects(scores: Array, deviations: Array, tree_features: TreeFeatures, features: Array) -> Estimates:
    """Estimate what each feature adds to a tree's score, or what each pair adds beyond its two features.

    `scores` is `[tree]`, and `deviations` is `[fold, tree]`, as from `MeasureSums.deviations`. If the `features` are
    not pairs, they must be all of them, in order.
    """
    # The regressors are `[tree, column]`, and start with a column for each estimate.
    columns = tree_features.has - tree_features.has.mean(axis=0, dtype=np.float32)
    if are_pairs(features):
        columns = np.hstack([columns[:, features[:, 0]] * columns[:, features[:, 1]], columns])
    by_fold = deviations.T
    if tree_features.trees_per_draw == 2:
        # Two trees with opposite features are one observation. Pairs' effects cancel in their difference,
        # and single features' effects cancel in their sum.
        combine = np.add if are_pairs(features) else np.subtract
        columns = combine(columns[:-1:2], columns[1::2])
        scores = combine(scores[:-1:2], scores[1::2])
        by_fold = combine(by_fold[:-1:2], by_fold[1::2])

    strong = _strong_columns(columns, scores)
    design = np.column_stack([columns[:, strong], np.ones(len(scores))])
    inverse = np.linalg.pinv(design)

    def residuals(values: Array) -> Array:
        return np.asarray(values - design @ (inverse @ values))

    small_sample_factor = len(design) / (len(design) - design.shape[1])
    tree_squares = residuals(scores) ** 2 * small_sample_factor
    tree_and_fold_squares = (residuals(by_fold) ** 2).sum(axis=1) * small_sample_factor

    values, variances = np.empty((2, len(features)))
    for span in spans(range(len(features)), _ESTIMATES_AT_ONCE):
        estimates = slice(span.start, span.stop)
        # Each effect is a weighted sum of the scores, by the Frisch-Waugh theorem.
        partialled = residuals(columns[:, estimates]).T
        squares = (partialled**2).sum(axis=1, keepdims=True)
        weights = partialled / np.where(squares > _NEGLIGIBLE, squares, np.inf)
        for position, column in enumerate(strong):
            if column in span:
                weights[column - span.start] = inverse[position]
        values[estimates] = weights @ scores
        # Errors are clustered two ways, by tree and by fold, and what the two share counts once. The rows' own part
        # counts twice, because a row also trains the trees that score its neighbours.
        from_rows = ((weights @ by_fold) ** 2).sum(axis=1) - weights**2 @ tree_and_fold_squares
        variances[estimates] = weights**2 @ tree_squares + 2 * from_rows.clip(min=0)
    return Estimates(values, np.sqrt(variances))


def _strong_columns(columns: Array, scores: Array) -> list[int]:
    """Choose the columns whose effects are beyond chance, by forward selection with the universal threshold."""
    x = columns - columns.mean(axis=0)
    y = scores - scores.mean()
    n_draws, n_columns = x.shape
    norms = np.linalg.norm(x, axis=0)
    norms[norms**2 <= _NEGLIGIBLE] = np.inf  # A column with an infinite norm is never chosen.
    beyond_chance = math.sqrt(2 * math.log(n_columns))
    strong: list[int] = []
    residuals = y
    while len(strong) < min(n_columns, n_draws // _DRAWS_PER_EFFECT):
        strengths = abs(np.einsum("t,tj->j", residuals, x)) / norms
        if strengths.max() <= beyond_chance * residuals.std():
            break
        strong.append(int(strengths.argmax()))
        norms[strong] = np.inf
        residuals = y - x[:, strong] @ np.linalg.lstsq(x[:, strong], y)[0]
    return strong
