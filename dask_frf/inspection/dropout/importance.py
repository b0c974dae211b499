"""How much worse the trees are that grew without a feature."""

from functools import cache
from typing import TYPE_CHECKING, Any

from dask_frf.estimators.access import predictor_of
from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.inspection.dropout.adjusted import added_covariances
from dask_frf.inspection.dropout.tree_features import holdings_for
from dask_frf.inspection.dropout.unadjusted import plain_differences
from dask_frf.inspection.inputs import Given, prepare
from dask_frf.inspection.permutation import replacement_count
from dask_frf.inspection.results import EstimateFunction, Estimates, chosen_features, each_feature, frame, pairs_of
from dask_frf.kernels.layouts import Array
from dask_frf.model.feature_subsets import INDEPENDENT

if TYPE_CHECKING:
    import pandas as pd

    from dask_frf.estimators.base import BaseForest


def dropout_importance(
    forest: "BaseForest",
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    scoring: str | None = None,
    adjusted: bool = True,
) -> "pd.DataFrame":
    """Measure how much better the trees with each feature do, out of bag, than the trees without it.

    The forest needs over 20 trees on each side, as `features_per_tree="dropout"` gives. The data must
    be the training data. See `permutation_importance` for the other parameters.

    Parameters
    ----------
    adjusted : bool
        Score each tree by the covariance of its votes with the target, and allow for its other features.
        If False, the result is FastRandomForest's plain difference between the two sides' losses. That is
        noisier, so it finds fewer weak features.

    Returns
    -------
    DataFrame with `importance` and `std_error`, indexed by feature, largest first.
    """
    schema = predictor_of(forest).forest.bin_mapper.schema
    measure = _measure(forest, Given(X, y, sample_weight, groups, scoring), adjusted)
    return frame(schema, each_feature(schema), measure(each_feature(schema)))


def dropout_interactions(
    forest: "BaseForest",
    X: Any,
    y: Any,
    *,
    features: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    scoring: str | None = None,
    adjusted: bool = True,
) -> "pd.DataFrame":
    """For pairs of features, compare the trees that have both or neither with the trees that have just one.

    It is positive if they are better together. The forest needs 10 trees of each kind, as a hundred
    with `features_per_tree="dropout"` give. `features` lists the names or positions to pair up, and
    defaults to the eight most important. See `dropout_importance` for the other parameters.

    Returns
    -------
    DataFrame with `interaction` and `std_error`, indexed by pair, largest first.
    """
    schema = predictor_of(forest).forest.bin_mapper.schema
    chosen = chosen_features(schema, features)
    measure = _measure(forest, Given(X, y, sample_weight, groups, scoring), adjusted)
    pairs = pairs_of(schema, chosen, measure)
    return frame(schema, pairs, measure(pairs))


def _measure(forest: "BaseForest", given: Given, adjusted: bool) -> EstimateFunction:
    model = predictor_of(forest).forest
    estimate = added_covariances if adjusted else plain_differences
    shuffles = adjusted and model.sampler.features_per_tree != INDEPENDENT

    @cache
    def eval_set() -> EvalSet:  # on first use, so that a forest with too few trees is refused before the data is read
        return prepare(forest, given, n_replacements=replacement_count(model.bin_mapper.schema) if shuffles else 0)

    def measure(features: Array) -> Estimates:
        holdings = holdings_for(model, features, adjusted)
        name = "dropout-importance" if features.shape[1] == 1 else "dropout-interactions"
        return estimate(eval_set(), name, holdings, features)

    return measure
