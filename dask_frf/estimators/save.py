"""Save an estimator: its forest, its parameters and its out-of-bag scores."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dask_frf.estimators.fitted import FittedForest
from dask_frf.estimators.parameters import OF_THE_MACHINE
from dask_frf.model.forest import Forest
from dask_frf.model.saved.arrays import THREAD_BYTES
from dask_frf.model.saved.model_folder import save_forest
from dask_frf.runtime.budget import budget_in_bytes
from dask_frf.runtime.current_runner import current_runner
from dask_frf.runtime.runner import Runner
from dask_frf.storage.folder import Folder


def save(estimator: FittedForest, path: Any, storage_options: dict[str, Any] | None) -> None:
    """Write a fitted estimator to a folder, without the parameters that describe the machine."""
    parameters = {name: value for name, value in estimator.get_params(deep=False).items() if name not in OF_THE_MACHINE}
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = estimator.seed_
    if callable(parameters["oob_score"]):
        parameters["oob_score"] = True
    if isinstance(parameters.get("class_weight"), dict):  # JSON's keys can only be text.
        parameters["class_weight"] = list(parameters["class_weight"].items())
    state: dict[str, Any] = {"parameters": {name: _plain(value) for name, value in parameters.items()}}
    if hasattr(estimator, "oob_evaluation_"):
        state["out_of_bag"] = {"score": _plain(estimator.oob_score_), "figures": estimator.oob_evaluation_.to_dict()}
    if hasattr(estimator, "pruning_curve_"):
        state["pruning_curve"] = saved_curve(estimator.pruning_curve_)
    runner = storage_runner(estimator.n_jobs, budget_in_bytes(estimator.memory_budget))

    def adopt(forest: Forest) -> None:
        estimator._views = None  # They read the files that are about to be removed.
        estimator.forest_ = forest

    save_forest(estimator.forest_, state, Folder.at(path, storage_options), runner, adopt)


def saved_curve(curve: pd.Series) -> dict[str, list[float]]:
    """Return the saved form of `pruning_curve_`."""
    return {"sizes": curve.index.tolist(), "losses": curve.tolist()}


def curve_from(sizes: ArrayLike, losses: ArrayLike) -> pd.Series:
    """Return `pruning_curve_`, which has the loss at each minimum node size."""
    return pd.Series(losses, pd.Index(sizes, name="min_samples_split"), name="loss")


def storage_runner(n_jobs: int | None, budget: int | None) -> Runner:
    """Return a runner with no more threads than can read or write a model within the budget."""
    runner = current_runner(n_jobs)
    if budget is not None:  # A forest in memory may have half of it.
        runner.threads = max(min(runner.threads, budget // 2 // THREAD_BYTES), 1)
    return runner


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value
