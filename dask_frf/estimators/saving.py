"""Save and load an estimator: its forest, its parameters and its out-of-bag scores."""

from typing import Any

import numpy as np

from dask_frf.estimators.base import BaseForest
from dask_frf.estimators.classifier import RandomForestClassifier
from dask_frf.estimators.parameters import OF_THE_MACHINE, budget_in_bytes
from dask_frf.estimators.regressor import RandomForestRegressor
from dask_frf.model.forest import Forest
from dask_frf.model.saved.arrays import THREAD_BYTES
from dask_frf.model.saved.model_folder import load_forest, save_forest
from dask_frf.runtime.budget import resources
from dask_frf.runtime.runner import Runner, current_runner
from dask_frf.storage.folder import Folder


def save(estimator: BaseForest, path: Any, storage_options: dict[str, Any] | None) -> None:
    parameters = {name: value for name, value in estimator.get_params(deep=False).items() if name not in OF_THE_MACHINE}
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = estimator.seed_
    if callable(parameters["oob_score"]):
        parameters["oob_score"] = True
    if isinstance(parameters.get("class_weight"), dict):  # JSON's keys can only be text
        parameters["class_weight"] = list(parameters["class_weight"].items())
    state: dict[str, Any] = {"parameters": {name: _plain(value) for name, value in parameters.items()}}
    if hasattr(estimator, "oob_evaluation_"):
        state["out_of_bag"] = {"score": _plain(estimator.oob_score_), "figures": estimator.oob_evaluation_.to_dict()}
    if hasattr(estimator, "pruning_curve_"):
        curve = estimator.pruning_curve_
        state["pruning_curve"] = {"sizes": curve.index.tolist(), "losses": curve.tolist()}
    runner = _runner(estimator.n_jobs, budget_in_bytes(estimator.memory_budget))

    def adopt(forest: Forest) -> None:
        estimator._views = None  # They read the files that are about to be removed.
        estimator.forest_ = forest

    save_forest(estimator.forest_, state, Folder.at(path, storage_options), runner, adopt)


def _runner(n_jobs: int | None, budget: int | None) -> Runner:
    runner = current_runner(n_jobs)
    if budget is not None:  # a forest in memory may have half of it
        runner.threads = max(min(runner.threads, budget // 2 // THREAD_BYTES), 1)
    return runner


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def load(
    path: Any, *, memory_budget: int | str | None = None, storage_options: dict[str, Any] | None = None
) -> RandomForestClassifier | RandomForestRegressor:
    """Read a saved model, and check all of it.

    A forest that takes over a quarter of the memory budget stays where it is, and prediction reads it
    in pages; workers must then be able to reach `path`.
    """
    asked = budget_in_bytes(memory_budget)
    runner = _runner(None, asked)

    def fits(nbytes: int) -> bool:
        return 4 * nbytes <= resources(runner, asked, 4 * nbytes).budget

    forest, state = load_forest(Folder.at(path, storage_options), runner, fits)
    kind = RandomForestRegressor if forest.target.classes is None else RandomForestClassifier
    parameters = state["parameters"]
    if isinstance(parameters.get("class_weight"), list):
        parameters["class_weight"] = dict(parameters["class_weight"])
    estimator = kind(**parameters, memory_budget=memory_budget)
    estimator._adopt(forest)
    if out_of_bag := state.get("out_of_bag"):
        estimator.oob_score_, estimator.oob_evaluation_ = out_of_bag["score"], evaluation_from(out_of_bag["figures"])
    if curve := state.get("pruning_curve"):
        estimator._adopt_curve(**curve)
    return estimator
