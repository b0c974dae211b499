"""Regress the trees' scores on the features that they hold, as in a factorial experiment.

By chance, the trees with one feature hold a strong one more often than those without, and no number of rows averages
that out. So each effect is fitted together with those of the strong features.
"""

import math

import numpy as np

from dask_frf.inspection.dropout.tree_features import Holdings
from dask_frf.inspection.results import Estimates
from dask_frf.kernels.layouts import Array
from dask_frf.runtime.tasks import spans

_DRAWS_FOR_AN_EFFECT = 5  # independent draws of features, for each strong effect that is fitted
_MEASURES_AT_ONCE = 1024
_NO_LENGTH = 1e-6  # a column's sum of squares, when nothing but rounding is left of it


def feature_effects(scores: Array, deviations: Array, holdings: Holdings, features: Array) -> Estimates:
    """Estimate what each feature adds to a tree's score, or what each pair adds beyond its two features.

    `scores` is `[tree]`, and `deviations` is `[pool, tree]`, as from `Totals.deviations`.
    """
    columns = holdings.has - holdings.has.mean(axis=0, dtype=np.float32)
    if features.shape[1] == 2:
        columns = np.hstack([columns[:, features[:, 0]] * columns[:, features[:, 1]], columns])
    by_pool = deviations.T
    if holdings.together == 2:
        # Two trees with opposite features are one observation. Pairs' effects cancel in their difference,
        # and single features' effects cancel in their sum.
        fold = np.subtract if features.shape[1] == 1 else np.add
        columns, scores, by_pool = (fold(each[:-1:2], each[1::2]) for each in (columns, scores, by_pool))

    strong = _strong_columns(columns, scores)
    design = np.column_stack([columns[:, strong], np.ones(len(scores))])
    inverse = np.linalg.pinv(design)

    def residuals(values: Array) -> Array:
        return np.asarray(values - design @ (inverse @ values))

    per_degree_of_freedom = len(design) / (len(design) - design.shape[1])
    tree_squares = residuals(scores) ** 2 * per_degree_of_freedom
    cell_squares = (residuals(by_pool) ** 2).sum(axis=1) * per_degree_of_freedom

    values, variances = np.empty((2, len(features)))
    for some in spans(range(len(features)), _MEASURES_AT_ONCE):
        block = slice(some.start, some.stop)
        # Each effect is a weighted sum of the scores, by the Frisch-Waugh theorem.
        rest = residuals(columns[:, block]).T
        lengths = (rest**2).sum(axis=1, keepdims=True)
        weights = rest / np.where(lengths > _NO_LENGTH, lengths, np.inf)
        for place, column in enumerate(strong):
            if column in some:
                weights[column - some.start] = inverse[place]
        values[block] = weights @ scores
        # Errors are clustered both by tree and by pool of rows, and what the two share counts once. The rows' own
        # part counts twice, because a row also trains the trees that score its neighbours.
        of_rows = ((weights @ by_pool) ** 2).sum(axis=1) - weights**2 @ cell_squares
        variances[block] = weights**2 @ tree_squares + 2 * of_rows.clip(min=0)
    return Estimates(values, np.sqrt(variances))


def _strong_columns(columns: Array, scores: Array) -> list[int]:
    """Choose the columns whose effects are beyond chance, by forward selection."""
    x, y = columns - columns.mean(axis=0), scores - scores.mean()
    lengths = np.linalg.norm(x, axis=0)
    lengths[lengths**2 <= _NO_LENGTH] = np.inf
    beyond_chance = math.sqrt(2 * math.log(x.shape[1]))
    strong: list[int] = []
    rest = y
    while len(strong) < min(x.shape[1], len(x) // _DRAWS_FOR_AN_EFFECT):
        strengths = abs(np.einsum("t,tj->j", rest, x)) / lengths
        if strengths.max() <= beyond_chance * rest.std():
            break
        strong.append(int(strengths.argmax()))
        lengths[strong] = np.inf
        rest = y - x[:, strong] @ np.linalg.lstsq(x[:, strong], y)[0]
    return strong
