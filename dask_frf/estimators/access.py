"""The forest inside a user's estimator. Workers import this module's callers, and must not import scikit-learn."""

from typing import Any

from dask_frf.model.forest import Forest


def forest_of(estimator: Any) -> Forest:
    from dask_frf.estimators.base import BaseForest

    if not isinstance(estimator, BaseForest):
        raise TypeError(
            f"forest is a {type(estimator).__module__}.{type(estimator).__name__}. Pass a fitted "
            "dask_frf.RandomForestClassifier or RandomForestRegressor."
        )
    return estimator._fitted
