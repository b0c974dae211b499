"""Measure dropout importance, which is how much worse the trees are that grew without a feature."""

from functools import cache
from typing import TYPE_CHECKING, Any

from dask_frf.estimators.access import predictor_of
from dask_frf.evaluation.eval_set import EvalOptions, EvalSet, open_eval_set
from dask_frf.inspection.dropout.adjusted import adjusted_estimates
from dask_frf.inspection.dropout.tree_features import check_tree_features
from dask_frf.inspection.dropout.unadjusted import unadjusted_estimates
from dask_frf.inspection.estimates import (
    EstimateFunction,
    Estimates,
    are_pairs,
    each_feature,
    estimates_frame,
    features_to_pair,
    pairs_of,
)
from dask_frf.inspection.permutation import replacement_count
from dask_frf.kernels.layouts import Array
from dask_frf.model.feature_subsets import INDEPENDENT
from dask_frf.prediction.predictor import Predictor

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
    predictor = predictor_of(forest)
    schema = predictor.forest.bin_mapper.schema
    estimate = _estimate_function(predictor, X, y, sample_weight, groups, scoring, adjusted)
    features = each_feature(schema)
    return estimates_frame(schema, features, estimate(features))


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
    predictor = predictor_of(forest)
    schema = predictor.forest.bin_mapper.schema
    positions = features_to_pair(schema, features)
    estimate = _estimate_function(predictor, X, y, sample_weight, groups, scoring, adjusted)
    pairs = pairs_of(schema, positions, estimate)
    return estimates_frame(schema, pairs, estimate(pairs))


def _estimate_function(
    predictor: Predictor, X: Any, y: Any, sample_weight: Any, groups: Any, scoring: str | None, adjusted: bool
) -> EstimateFunction:
    """Return a function that reads the data when it is first needed, so that too few trees are refused before that."""
    forest = predictor.forest
    needs_permutation = adjusted and forest.sampler.features_per_tree != INDEPENDENT
    n_replacements = replacement_count(forest.bin_mapper.schema) if needs_permutation else 0
    method = adjusted_estimates if adjusted else unadjusted_estimates

    @cache
    def eval_set() -> EvalSet:
        options = EvalOptions(scoring, n_replacements=n_replacements)
        return open_eval_set(predictor, X, y, sample_weight, groups, options)

    def estimate(features: Array) -> Estimates:
        tree_features = check_tree_features(forest, features, adjusted)
        name = "dropout-interactions" if are_pairs(features) else "dropout-importance"
        return method(eval_set(), name, tree_features, features)

    return estimate
