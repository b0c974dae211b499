"""Open the pickles of release 0.1.0, which name its internal modules and classes.

An import hook gives each of those modules the names that it has lost, and stands in for a module that is gone. An
internal class resolves to a plain stand-in, and the functions here turn those into version 1 of the saved form.
Every name in this file is one of that release, a public one, or a key of the saved form, so a rename never changes it.

Where a module still has a class of the old name, pickle finds that class. It then serves as the stand-in, so it must be
of the old one's kind: a tuple that takes as many values, or a class with a `__dict__` and no `__setstate__`.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, Self

SAVED_FORM = "__dask_frf__"  # the key of an estimator's state that holds the saved form


class StandIn:
    """Stands in for a dataclass. Pickle puts the old fields in its `__dict__`."""


class TupleStandIn(tuple[Any, ...]):
    """Stands in for a named tuple, whose fields are then read by position."""

    def __new__(cls, *values: Any) -> Self:
        return super().__new__(cls, values)


# What each old class resolves to, by module. Text is the path of a public class, which is imported when it is needed.
OLD_CLASSES: dict[str, dict[str, type | str]] = {
    "dask_frf.estimators.classifier": {"RandomForestClassifier": "dask_frf:RandomForestClassifier"},
    "dask_frf.estimators.credentials": {"_HiddenOptions": dict, "_HiddenUrl": str},
    "dask_frf.estimators.regressor": {"RandomForestRegressor": "dask_frf:RandomForestRegressor"},
    "dask_frf.estimators.tree_arrays": {"TreeWithCategories": "dask_frf:TreeWithCategories"},
    "dask_frf.estimators.tree_views": {
        "ClassifierTree": "dask_frf:ClassifierTree",
        "LevelSplit": "dask_frf:LevelSplit",
        "RegressorTree": "dask_frf:RegressorTree",
    },
    "dask_frf.export.layout": {"Ranking": TupleStandIn},
    "dask_frf.export.summary": {"Summary": "dask_frf:Summary"},
    "dask_frf.inspection.shap": {"Explanation": "dask_frf.inspection:Explanation"},
    "dask_frf.kernels.bins": {"Guide": TupleStandIn},
    "dask_frf.kernels.records": {"Rules": TupleStandIn},
    "dask_frf.kernels.sampling": {"Sampling": TupleStandIn},
    "dask_frf.model.draws": {"Draws": TupleStandIn},
    "dask_frf.model.encoding": {"Encoding": StandIn},
    "dask_frf.model.forest": {"Forest": StandIn, "Trees": TupleStandIn},
    "dask_frf.prediction.evaluation": {
        "ClassEvaluation": "dask_frf:ClassEvaluation",
        "RegressionEvaluation": "dask_frf:RegressionEvaluation",
    },
    "dask_frf.table.schema": {"Schema": TupleStandIn},
    "dask_frf.training.forecast": {"Forecast": "dask_frf:CostEstimate", "Report": "dask_frf:Report"},
    "dask_frf.training.plan": {"Plan": "dask_frf:Plan"},
}
_OLD_PACKAGES = {module.rpartition(".")[0] for module in OLD_CLASSES}
_RENAMED_FIELDS = {"deal_rows": "shuffle_rows", "branch_tasks": "subtree_tasks"}
_OLD_RULES = (
    "n_classes",
    "criterion",
    "max_features",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_leaf_share",
    "min_gain",
    "has_bonus",
    "centre",
    "scale",
    "reach",
)


def migrate_estimator(old_state: dict[str, Any]) -> dict[str, Any]:
    """Return an old estimator's state with the saved form in place of its private attributes."""
    state = {name: value for name, value in old_state.items() if name not in ("_training_rows", "_views")}
    saved: dict[str, Any] = {"version": 1, "lost_work_dir": state.pop("_lost_work_dir", False)}
    if "forest_" in state:
        saved["forest"], saved["arrays"] = _saved_forest(vars(state.pop("forest_")))
        saved["out_of_bag_votes"] = state.pop("_votes")
    return state | {SAVED_FORM: saved}


def migrate_tree(old_state: dict[str, Any]) -> dict[str, Any]:
    """Return the state of an old item of `estimators_`, with the saved form in place of its private attribute."""
    state = dict(old_state)
    saved: dict[str, Any] = {"version": 1, "estimator": state.pop("_alone")}
    return state | {SAVED_FORM: saved}


def migrate_result(old_state: dict[str, Any]) -> dict[str, Any]:
    """Return the saved form of an old evaluation, summary, cost estimate, report or plan."""
    state: dict[str, Any] = {_RENAMED_FIELDS.get(name, name): value for name, value in old_state.items()}
    state["version"] = 1
    if "n_unscored" in state:
        state["weighted"] = None  # An old evaluation does not say.
    if "plan" in state:
        state["plan"] = state["plan"].__getstate__()
    if "top_features" in state:
        heading, shares = state["top_features"][:2]
        state["top_features"] = {"heading": heading, "shares": shares}
    return state


def _saved_forest(forest: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the plain values and the arrays of an old forest, given its fields."""
    old_encoding, nodes, tree_bounds, ranks, majority = forest["trees"][:5]
    seed, sampling, features_per_tree = forest["draws"][:3]
    bootstrap, rates, factors = sampling[:3]
    encoding = vars(old_encoding)
    facts = {
        "feature_names": encoding["schema"][1],
        "levels": [[column, names] for column, names in encoding["levels"].items()],
        "kinds": [[column, sorted(kinds)] for column, kinds in encoding["kinds"].items()],
        "classes": encoding["classes"],
        "majority": majority,
        "seed": seed,
        "bootstrap": bootstrap,
        "rates": rates.tolist(),
        "factors": factors.tolist(),
        "features_per_tree": features_per_tree,
        "rules": dict(zip(_OLD_RULES, forest["rules"], strict=False)),
        "n_rows": forest["n_rows"],
        "fingerprint": forest["fingerprint"],
        "extras": forest["extras"],
        "target": forest["target"],
    }
    arrays = {
        "nodes": nodes,
        "details": forest["details"],
        "tree_bounds": tree_bounds,
        "ranks": ranks.reshape(-1),
        "cuts": encoding["cuts"],
        "cut_bounds": encoding["cut_bounds"],
    }
    return facts, arrays


def _old_class(module: str, name: str) -> Any:
    """Act as the module's `__getattr__`, which Python calls only for a name that the module lacks."""
    found = OLD_CLASSES.get(module, {}).get(name)
    if found is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return resolve_name(found) if isinstance(found, str) else found


class _OldModuleLoader:
    """Adds the old classes to a module, and leaves the rest to the module's own loader if it has one."""

    def __init__(self, own_loader: Any) -> None:
        self._own_loader = own_loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own_loader, name)

    def create_module(self, spec: ModuleSpec) -> None:
        """Ask for an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        if self._own_loader is not None:
            self._own_loader.exec_module(module)
        vars(module).setdefault("__getattr__", partial(_old_class, module.__name__))


class _OldModuleFinder:
    """Finds the modules that old pickles name, and no others."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in OLD_CLASSES and name not in _OLD_PACKAGES:
            return None
        later_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later_finders if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None:
            spec = ModuleSpec(name, None, is_package=True)
        elif name in _OLD_PACKAGES:
            return spec
        loader: Any = _OldModuleLoader(spec.loader)
        spec.loader = loader
        return spec


def install_import_hook() -> None:
    """Make the old names resolve. This must run before any module that had them is imported."""
    if not any(isinstance(finder, _OldModuleFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _OldModuleFinder())
