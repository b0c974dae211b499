"""Give the functions that take a user's estimator a way to its forest."""

from typing import Any

from dask_frf.prediction.predictor import Predictor


def predictor_of(estimator: Any) -> Predictor:
    """Check that the estimator is one of ours and is fitted, and return its forest with the settings to run it."""
    # Workers import this module's callers, and must not import scikit-learn.
    from sklearn.utils.validation import check_is_fitted

    from dask_frf.estimators.base import BaseForest

    if not isinstance(estimator, BaseForest):
        raise TypeError(
            f"forest is a {type(estimator).__module__}.{type(estimator).__name__}. Pass a fitted "
            "dask_frf.RandomForestClassifier or RandomForestRegressor."
        )
    check_is_fitted(estimator, "forest_")
    return Predictor.of(estimator)
