"""Check the estimators' parameters."""

import os
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from dask_frf.kernels.layouts import LAST_BIN
from dask_frf.kernels.targets.criterion_names import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA
from dask_frf.targets.target import Target
from dask_frf.training.params import ForestParams

_COUNT = Interval(Integral, 1, None, closed="left")
_SHARE = Interval(RealNotInt, 0.0, 1.0, closed="right")
_FROM_ZERO = Interval(Real, 0.0, None, closed="left")

CONSTRAINTS: dict[str, list[Any]] = {
    "n_estimators": [_COUNT],
    "max_depth": [_COUNT, None],
    "min_samples_split": [Interval(Integral, 2, None, closed="left"), _SHARE],
    "min_samples_leaf": [_COUNT, Interval(RealNotInt, 0.0, 1.0, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_features": [_COUNT, _SHARE, StrOptions({"sqrt", "log2", "fastrf"}), None],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": [_FROM_ZERO],
    "bootstrap": ["boolean"],
    "oob_score": ["boolean", callable],
    "n_jobs": [_COUNT, Interval(Integral, None, -1, closed="right"), None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "ccp_alpha": [_FROM_ZERO],
    "max_samples": [_COUNT, Interval(RealNotInt, 0.0, None, closed="neither"), None],
    "monotonic_cst": ["array-like", None],
    "max_bins": [Interval(Integral, 2, LAST_BIN, closed="both"), StrOptions({"auto", "sqrt"})],
    "features_per_tree": [_COUNT, _SHARE, StrOptions({"fastrf", "dropout"}), None],
    "categorical_features": ["array-like", str, None],
    "categorical_split": [StrOptions({"subset", "one_vs_rest"})],
    "memory_budget": [Interval(Real, 1, None, closed="left"), str, None],
    "work_dir": [str, os.PathLike, None],
    "storage_options": [dict, None],
}
CLASSIFIER_CONSTRAINTS = CONSTRAINTS | {
    "criterion": [StrOptions(set(CLASSIFICATION_CRITERIA))],
    "class_weight": [dict, StrOptions({"balanced", "balanced_subsample"}), None],
    "sampling": [StrOptions({"uniform", "balanced"})],
    "redundancy": [Interval(Real, None, None, closed="neither")],
    "voting": [StrOptions({"soft", "majority"})],
}
REGRESSOR_CONSTRAINTS = CONSTRAINTS | {"criterion": [StrOptions(set(REGRESSION_CRITERIA))]}

# These describe the machine that trained a model, and may hold credentials. A saved model has none of them.
OF_THE_MACHINE = {"n_jobs", "verbose", "memory_budget", "work_dir", "storage_options"}


def forest_params(target_type: type[Target], parameters: dict[str, Any], seed: int | None = None) -> ForestParams:
    """Draw a seed unless there is one, and check what concerns more than one parameter."""
    if parameters["monotonic_cst"] is not None:
        raise ValueError("monotonic_cst is not supported. Leave it at None.")
    if seed is None:
        seed = parameters["random_state"]
    drawn = seed is None
    if not isinstance(seed, Integral):
        seed = check_random_state(seed).randint(2**32, dtype=np.uint64)
    given: dict[str, Any] = parameters | {
        "target_type": target_type,
        "seed": int(seed),
        "seed_was_drawn": drawn,
        "bootstrap": bool(parameters["bootstrap"]),
    }
    params = ForestParams(**{each.name: given[each.name] for each in fields(ForestParams) if each.name in given})
    if message := _conflict(params):
        raise ValueError(message)
    return params


def _conflict(params: ForestParams) -> str | None:
    if not params.bootstrap:
        if params.max_samples is not None:
            return "`max_samples` cannot be set if `bootstrap=False`. Set bootstrap=True, or max_samples=None."
        if params.oob_score:
            return "Out of bag estimation only available if bootstrap=True. Set that, or oob_score=False."
        if params.sampling == "balanced":
            return "sampling='balanced' draws rows, and so needs bootstrap=True. Or use class_weight='balanced'."
    if params.sampling == "balanced" and params.class_weight is not None:
        return "sampling='balanced' already makes the classes equal. Leave class_weight at None."
    if params.redundancy and params.criterion != "gini":
        return "redundancy is defined for the Gini impurity alone. Set criterion='gini', or redundancy=0."
    return None
