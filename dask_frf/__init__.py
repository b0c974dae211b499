"""Fast, full-depth random forests on Dask."""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dask_frf.estimators.classifier import RandomForestClassifier
    from dask_frf.estimators.regressor import RandomForestRegressor
    from dask_frf.estimators.saving import load

__version__ = "0.1.0"
__all__ = ["RandomForestClassifier", "RandomForestRegressor", "load"]

_HOMES = {"RandomForestClassifier": "classifier", "RandomForestRegressor": "regressor", "load": "saving"}


def __getattr__(name: str) -> Any:
    """Import on first use: workers import this package too, and should not pay for scikit-learn."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    was_collecting = gc.isenabled()
    gc.disable()  # imports leave no garbage, and looking for it takes a fifth of their time
    try:
        return getattr(import_module(f"dask_frf.estimators.{_HOMES[name]}"), name)
    finally:
        if was_collecting:
            gc.enable()


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
