"""Check the estimators' parameters."""

import os
from dataclasses import fields
from numbers import Integral
from typing import Any

import numpy as np
from dask.utils import parse_bytes
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from dask_frf.kernels.records import LAST_BIN
from dask_frf.training.settings import Settings

_COUNT = Interval(Integral, 1, None, closed="left")
_SHARE = Interval(RealNotInt, 0.0, 1.0, closed="right")

CONSTRAINTS: dict[str, list[Any]] = {
    "n_estimators": [_COUNT],
    "max_depth": [_COUNT, None],
    "min_samples_split": [Interval(Integral, 2, None, closed="left"), _SHARE],
    "min_samples_leaf": [_COUNT, Interval(RealNotInt, 0.0, 1.0, closed="neither")],
    "max_features": [_COUNT, _SHARE, StrOptions({"sqrt", "log2"}), None],
    "bootstrap": ["boolean"],
    "max_samples": [_COUNT, Interval(RealNotInt, 0.0, None, closed="neither"), None],
    "oob_score": ["boolean"],
    "random_state": ["random_state"],
    "n_jobs": [_COUNT, Interval(Integral, None, -1, closed="right"), None],
    "verbose": ["verbose"],
    "max_bins": [Interval(Integral, 2, LAST_BIN, closed="both"), StrOptions({"auto", "sqrt"})],
    "categorical_features": ["array-like", str, None],
    "memory_budget": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 1, None, closed="left"),
        str,
        None,
    ],
    "work_dir": [str, os.PathLike, None],
    "storage_options": [dict, None],
}

# These describe the machine that trained a model, and may hold credentials. A saved model has none of them.
OF_THE_MACHINE = {"n_jobs", "verbose", "memory_budget", "work_dir", "storage_options"}


def settings_from(parameters: dict[str, Any]) -> Settings:
    """Check what concerns more than one parameter, and draw a seed if none was given."""
    if not parameters["bootstrap"] and parameters["max_samples"] is not None:
        raise ValueError(
            "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
            "`max_samples=None`."
        )
    if not parameters["bootstrap"] and parameters["oob_score"]:
        raise ValueError("Out of bag estimation only available if bootstrap=True. Set that, or oob_score=False.")
    seed = parameters["random_state"]
    if not isinstance(seed, Integral):
        seed = check_random_state(seed).randint(2**32, dtype=np.uint64)
    given = parameters | {"seed": int(seed), "bootstrap": bool(parameters["bootstrap"])}
    return Settings(**{each.name: given[each.name] for each in fields(Settings)})


def budget_in_bytes(memory_budget: Any) -> int | None:
    try:
        return None if memory_budget is None else int(parse_bytes(memory_budget))
    except ValueError as error:
        raise ValueError(
            f"memory_budget={memory_budget!r} is not a size. Give bytes, or text such as '2GB'."
        ) from error
