"""Load a saved estimator."""

from typing import Any

from dask_frf.estimators.classifier import RandomForestClassifier
from dask_frf.estimators.regressor import RandomForestRegressor
from dask_frf.estimators.save import curve_from, storage_runner
from dask_frf.model.forest import BUDGET_PER_FOREST_BYTE
from dask_frf.model.saved.model_folder import load_forest
from dask_frf.runtime.budget import budget_in_bytes, resources
from dask_frf.storage.folder import Folder

_ESTIMATORS = {kind._target_type.task: kind for kind in (RandomForestClassifier, RandomForestRegressor)}


def load(
    path: Any, *, memory_budget: int | str | None = None, storage_options: dict[str, Any] | None = None
) -> RandomForestClassifier | RandomForestRegressor:
    """Read a saved model, and check all of it.

    A forest that takes over a quarter of the memory budget stays where it is, and prediction reads it
    in pages; workers must then be able to reach `path`.

    Parameters
    ----------
    path : path or fsspec URL
        The folder that `save` wrote.
    memory_budget : int or str, optional
        As for the estimators. The loaded one keeps it.
    storage_options : dict, optional
        For fsspec.
    """
    asked = budget_in_bytes(memory_budget)
    runner = storage_runner(None, asked)

    def fits(nbytes: int) -> bool:
        needed = BUDGET_PER_FOREST_BYTE * nbytes
        return needed <= resources(runner, asked, needed).budget

    forest, state = load_forest(Folder.at(path, storage_options), runner, fits)
    parameters = state["parameters"]
    if isinstance(parameters.get("class_weight"), list):
        parameters["class_weight"] = dict(parameters["class_weight"])
    estimator = _ESTIMATORS[forest.target.task](**parameters, memory_budget=memory_budget)
    estimator._adopt(forest)
    if out_of_bag := state.get("out_of_bag"):
        estimator.oob_score_ = out_of_bag["score"]
        estimator.oob_evaluation_ = forest.target.evaluation_type().from_dict(out_of_bag["figures"])
    if curve := state.get("pruning_curve"):
        estimator.pruning_curve_ = curve_from(curve["sizes"], curve["losses"])
    return estimator
