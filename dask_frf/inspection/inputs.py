"""The way from a user's estimator and data to a `EvalSet`."""

from typing import TYPE_CHECKING, Any, NamedTuple

from dask_frf.estimators.access import predictor_of
from dask_frf.evaluation.eval_set import EvalOptions, EvalSet, open_eval_set

if TYPE_CHECKING:
    from dask_frf.estimators.base import BaseForest

_OTHER_DATA = "For other data, use a permutation measure with held_out=True."


class Given(NamedTuple):
    """What every measure takes from the user, besides the forest."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    scoring: str | None


def prepare(
    estimator: "BaseForest", given: Given, held_out: bool = False, seed: int | None = None, n_replacements: int = 0
) -> EvalSet:
    options = EvalOptions(given.scoring, _OTHER_DATA, held_out, seed, n_replacements)
    return open_eval_set(predictor_of(estimator), given.X, given.y, given.sample_weight, given.groups, options)
