"""The way from a user's estimator and data to a `Study`."""

from typing import TYPE_CHECKING, Any

from dask_frf.model.forest import Forest
from dask_frf.prediction.study import Study, Terms

if TYPE_CHECKING:
    from dask_frf.estimators.base import BaseForest

_OTHER_DATA = "For other data, use a permutation measure with held_out=True."


def forest_of(estimator: "BaseForest") -> Forest:
    from sklearn.utils.validation import check_is_fitted

    from dask_frf.estimators.base import BaseForest

    if not isinstance(estimator, BaseForest):
        raise TypeError(
            f"forest is a {type(estimator).__module__}.{type(estimator).__name__}. Pass a fitted "
            "dask_frf.RandomForestClassifier or RandomForestRegressor."
        )
    check_is_fitted(estimator)
    return estimator.forest_


def prepare(
    estimator: "BaseForest",
    X: Any,
    y: Any,
    extras: dict[str, Any],
    scoring: str | None,
    held_out: bool = False,
    seed: int | None = None,
    n_donors: int = 0,
) -> Study:
    """`extras` holds sample_weight and groups."""
    forest_of(estimator)
    return estimator._study(X, y, extras, Terms(scoring, _OTHER_DATA, held_out, seed, n_donors))
