"""The way from a user's estimator and data to a `EvalSet`."""

from typing import TYPE_CHECKING, Any, NamedTuple

from dask_frf.evaluation.eval_set import EvalOptions, EvalSet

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
    """The estimator must have passed `forest_of`."""
    extras = {"sample_weight": given.sample_weight, "groups": given.groups}
    return estimator._eval_set(
        given.X, given.y, extras, EvalOptions(given.scoring, _OTHER_DATA, held_out, seed, n_replacements)
    )
