"""Fast, full-depth random forests on Dask."""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dask_frf.versioning.migrations import install_import_hook

if TYPE_CHECKING:
    from dask_frf.estimators.classifier import RandomForestClassifier
    from dask_frf.estimators.load import load
    from dask_frf.estimators.regressor import RandomForestRegressor

__version__ = "0.1.0"
__all__ = ["RandomForestClassifier", "RandomForestRegressor", "load"]

# The module that defines each public name. Pickles name these classes here, so a class may move but keeps its name.
_HOMES = {
    "RandomForestClassifier": "estimators.classifier",
    "RandomForestRegressor": "estimators.regressor",
    "load": "estimators.load",
    "ClassEvaluation": "targets.classification.evaluation",
    "RegressionEvaluation": "targets.regression.metrics",
    "CostEstimate": "training.planning.cost_estimate",
    "Report": "training.report",
    "Plan": "training.planning.plan",
    "Summary": "export.summary.summary",
    "ClassifierTree": "estimators.sklearn_trees",
    "RegressorTree": "estimators.sklearn_trees",
    "LevelSplit": "estimators.sklearn_trees",
    "TreeWithCategories": "estimators.sklearn_tree_arrays",
}

install_import_hook()


def __getattr__(name: str) -> Any:
    """Import on first use: workers import this package too, and should not pay for scikit-learn."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    was_collecting = gc.isenabled()
    gc.disable()  # imports leave no garbage, and looking for it takes a fifth of their time
    try:
        # The module's own names are read, since the import hook would answer for a class that has moved.
        globals()[name] = vars(import_module(f"dask_frf.{_HOMES[name]}"))[name]
        return globals()[name]
    finally:
        if was_collecting:
            gc.enable()


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
