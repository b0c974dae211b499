"""Show a forest's trees as scikit-learn's decision trees, to draw and to read."""

from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dask_frf.estimators.sklearn_tree_arrays import tree_arrays
from dask_frf.kernels.layouts import RARE
from dask_frf.kernels.nodes import goes_left, node_numbers
from dask_frf.model.forest import Forest
from dask_frf.versioning.migrations import SAVED_FORM, migrate_tree
from dask_frf.versioning.saved_state import VERSION, check_version, public_in

_SHARED_PARAMETERS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
)
_KEPT_PARAMETERS = "n_jobs", "memory_budget", "class_weight"  # by the estimator behind a view


@public_in("dask_frf")
class LevelSplit(NamedTuple):
    """Where a split sends a categorical feature's categories, which are also called its levels."""

    left: list[str]
    right: list[str]
    others_go_left: bool  # the categories that were rare in training, or absent


class _View:
    """A read-only tree. Rows go through our own, as scikit-learn would round them to float32 and has no categories."""

    tree_: Any
    get_params: Any
    _sklearn_type: type
    _one_tree: Any  # an estimator whose forest is this one tree

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        del state["tree_"]  # Its pickle would open only under the same release of scikit-learn.
        saved = {"version": VERSION, "estimator": state.pop("_one_tree")}
        return state | {SAVED_FORM: saved}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(state) if SAVED_FORM in state else migrate_tree(state)
        saved = attributes.pop(SAVED_FORM)
        check_version(saved)
        vars(self).update(attributes)
        self._one_tree = saved["estimator"]
        if "tree_" not in attributes:
            self.tree_ = _arrays_of(self._one_tree)

    def __sklearn_clone__(self) -> Any:
        return self._sklearn_type(**self.get_params())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> NoReturn:
        raise TypeError("This is a view of a forest's tree, and cannot be fitted. Fit sklearn.clone of it instead.")

    def apply(self, X: Any, check_input: bool = True) -> Any:
        """Return the number of the leaf that each row reaches. X is always checked."""
        return self._one_tree.apply(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return a sparse matrix that marks the nodes that each row passes."""
        return self._one_tree.decision_path(X)[0]

    def levels_at(self, node: int) -> LevelSplit:
        """Return the categories on each side of a split on categories, whose `tree_.threshold` is NaN."""
        if not (0 <= node < self.tree_.node_count and np.isnan(self.tree_.threshold[node])):
            raise ValueError(f"Node {node} is not a split on categories. Those have NaN in tree_.threshold.")
        forest = self._one_tree.forest_
        trees, records = forest.trees, forest.tree(0).fields().nodes
        split = records[np.searchsorted(node_numbers(records), node)]
        names = np.array(trees.bin_mapper.category_names[int(split["feature"])], object)
        bins = RARE + np.arange(len(names) + 1)
        if trees.category_order.size:
            bins = trees.category_order[0, trees.bin_mapper.category_starts[split["feature"]] + bins]
        left = goes_left(bins, split)
        return LevelSplit(names[left[1:]].tolist(), names[~left[1:]].tolist(), bool(left[0]))


@public_in("dask_frf")
class ClassifierTree(_View, DecisionTreeClassifier):
    """One tree of a classifier. As in scikit-learn's forests, its classes are positions in the forest's `classes_`."""

    _sklearn_type = DecisionTreeClassifier

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return the class shares of each row's leaf."""
        return self._one_tree.predict_proba(X)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        return self._one_tree.predict_log_proba(X)

    def predict(self, X: Any, check_input: bool = True) -> Any:
        """Return the position of each row's class."""
        return self.predict_proba(X).argmax(axis=1).astype(np.float64)


@public_in("dask_frf")
class RegressorTree(_View, DecisionTreeRegressor):
    """One tree of a regressor."""

    _sklearn_type = DecisionTreeRegressor

    def predict(self, X: Any, check_input: bool = True) -> Any:
        """Return the mean of each row's leaf."""
        return self._one_tree.predict(X)


def view_of(kind: type, parameters: dict[str, Any], forest: Forest, tree: int) -> ClassifierTree | RegressorTree:
    """Make an item of `estimators_`, given the estimator's class and parameters. It holds its tree in memory."""
    forest = _with_one_tree(forest, tree)
    shared = {name: parameters[name] for name in _SHARED_PARAMETERS}
    if shared["max_features"] == "fastrf":  # which scikit-learn does not know
        shared["max_features"] = forest.tree_params.max_features
    view: ClassifierTree | RegressorTree
    if forest.target.has_classes:
        view = ClassifierTree(**shared)
        view.n_classes_ = forest.target.vote_width
        view.classes_ = np.arange(view.n_classes_, dtype=np.float64)
    else:
        view = RegressorTree(**shared)
    view._one_tree = kind(**{name: parameters[name] for name in _KEPT_PARAMETERS if name in parameters})
    view._one_tree._adopt(forest)
    view.tree_ = _arrays_of(view._one_tree)
    view.n_features_in_ = view.tree_.n_features
    view.n_outputs_ = 1
    view.max_features_ = forest.tree_params.max_features
    return view


def _arrays_of(one_tree: Any) -> Any:
    return tree_arrays(one_tree.forest_, 0, getattr(one_tree, "class_weight", None))


def _with_one_tree(forest: Forest, tree: int) -> Forest:
    nodes, details = forest.tree(tree)
    bounds = np.array([0, len(nodes)])
    trees = forest.trees._replace(
        nodes=nodes, bounds=bounds, category_order=forest.trees.category_order[tree : tree + 1], majority=False
    )
    return replace(forest, trees=trees, details=details)
