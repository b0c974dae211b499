"""What every measure starts from: a forest, and a table that has been checked against it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.inspection.census import Census, take_census
from dask_frf.inspection.judge import Judge, loss_for
from dask_frf.model.forest import Forest
from dask_frf.runtime.budget import Resources
from dask_frf.table.containers import familiar, is_frame, no_rows
from dask_frf.table.table import Table

if TYPE_CHECKING:
    from dask_frf.estimators.base import BaseForest

_OTHER_DATA = "For other data, use a permutation measure with held_out=True."


class Study(NamedTuple):
    forest: Forest
    table: Table
    resources: Resources
    judge: Judge
    census: Census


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
    """Read the table once, and refuse it before any tree is walked. `extras` holds sample_weight and groups."""
    forest, X = forest_of(estimator), familiar(X)
    judge = Judge(
        loss_for(scoring, forest.encoding.n_classes),
        None if held_out else forest.draws,
        forest.draws.seed if seed is None else seed,
    )
    if not held_out:
        _check_bootstrap(forest)
        extras = {role: _as_in_training(forest, X, role, given) for role, given in extras.items()}
    table = estimator._read(X, extras | estimator._outcomes(y, extras["sample_weight"]))[0].counted()
    if table.n_rows == 0:
        raise no_rows(table.schema)
    if not held_out and table.n_rows != forest.n_rows:
        raise ValueError(
            f"X has {table.n_rows:,} rows and the forest was trained on {forest.n_rows:,}. Out-of-bag measures need "
            f"the training data. {_OTHER_DATA}"
        )
    census = take_census(table, forest.encoding, judge, n_donors)
    if not held_out and census.fingerprint != forest.fingerprint:
        raise ValueError(
            "This is not the data that the forest was trained on: its values, labels, weights, groups or row order "
            f"differ. Out-of-bag measures need the same rows in the same order. {_OTHER_DATA}"
        )
    if not census.class_weights.any():
        raise ValueError("Every weight is zero. sample_weight must contain at least one non-zero number.")
    weights = census.class_weights
    divisors = (
        np.where(weights > 0, weights, 1.0) if scoring == "balanced_error" else np.full(len(weights), weights.sum())
    )
    return Study(forest, table, estimator._resources(table.runner), judge._replace(divisors=divisors), census)


def _check_bootstrap(forest: Forest) -> None:
    if not forest.draws.sampling.bootstrap:
        raise ValueError(f"With bootstrap=False no row is out of bag. Refit with bootstrap=True. {_OTHER_DATA}")


def _as_in_training(forest: Forest, X: Any, role: str, given: Any) -> Any:
    """Weights and groups decide which rows a tree drew, so they must be those of the fit."""
    if role not in forest.extras:
        if given is not None:
            raise ValueError(f"The forest was trained without {role}, so leave it out here too. {_OTHER_DATA}")
        return None
    if given is not None:
        return given
    name = forest.extras[role]
    if name is None or not is_frame(X) or name not in X.columns:
        raise ValueError(
            f"The forest was trained with {role}, which decides the rows that are out of bag. "
            f"Pass the same {role}= as to fit."
        )
    return name
