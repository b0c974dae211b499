"""Convert a tree's records to the arrays of scikit-learn's `Tree`."""

from typing import Any, NoReturn, Self

import numpy as np
from sklearn.tree._tree import NODE_DTYPE, TREE_UNDEFINED, Tree

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import NO_NODE, children, is_split, leaf_component, missing_goes_left, node_numbers
from dask_frf.model.forest import Forest
from dask_frf.model.thresholds import thresholds
from dask_frf.versioning.saved_state import public_in

_KNOWS_CATEGORIES = "split_kind" in NODE_DTYPE.names  # from scikit-learn 1.10


@public_in("dask_frf")
class TreeWithCategories(Tree):
    """A `Tree` that can be read but not traversed, because no threshold describes a split on categories."""

    def __new__(cls, n_features: int, n_classes: Array, n_outputs: int, *_: object) -> Self:
        tree: Self = super().__new__(cls, *_tree_arguments(n_features, n_classes, n_outputs))
        return tree

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"nodes": _for_this_sklearn(state["nodes"])})

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "This tree splits on categories, which scikit-learn's tree_ cannot follow. Call predict, apply or "
            "decision_path on the estimator itself, or ask partial_dependence for method='brute'."
        )

    apply = predict = decision_path = compute_partial_dependence = _refuse

    def __reduce__(self) -> Any:
        return type(self), *super().__reduce__()[1:]


def tree_arrays(forest: Forest, tree: int, class_weight: Any) -> Tree:
    records, details = forest.tree(tree).fields()
    bin_mapper, vote_width = forest.bin_mapper, forest.trees.vote_width
    numbers = node_numbers(records)[:-1]  # [record]
    sides = children(records)  # [left or right, node]
    are_splits = is_split(records)
    splits, inner = records[are_splits], numbers[are_splits]
    by_depth = _splits_by_depth(sides)

    weights = np.bincount(numbers, details["weight"])
    values = np.zeros((len(weights), vote_width))
    values[numbers[~are_splits], leaf_component(records[~are_splits])] = records["value"][~are_splits]
    values[inner] = _subtree_sums(values * weights[:, None], sides, by_depth)[inner] / weights[inner, None]
    gains = _subtree_sums(np.bincount(numbers, details["gain"]), sides, by_depth)

    nodes = np.zeros(len(weights), NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = sides
    nodes["feature"] = nodes["threshold"] = TREE_UNDEFINED
    nodes["feature"][inner] = splits["feature"]
    nodes["threshold"][inner] = thresholds(splits, bin_mapper)
    nodes["missing_go_to_left"][inner] = missing_goes_left(splits)
    nodes["impurity"] = forest.target.node_impurities(values, gains / weights.clip(min=1), forest.tree_params.target)
    nodes["n_node_samples"][numbers] = details["rows"]
    mean_weight = weights[0] / details["rows"][0] if weights[0] else 1.0
    nodes["weighted_n_node_samples"] = weights / (_weight_unit(forest, class_weight) or mean_weight)

    kind = TreeWithCategories if np.isnan(nodes["threshold"]).any() else Tree
    arrays = kind(*_tree_arguments(bin_mapper.schema.n_features, np.array([vote_width], np.intp), 1))
    nodes = _for_this_sklearn(nodes)
    state = {"max_depth": len(by_depth), "node_count": len(nodes), "nodes": nodes, "values": values[:, None]}
    arrays.__setstate__(state)
    return arrays


def _tree_arguments(n_features: int, n_classes: Array, n_outputs: int) -> tuple[Any, ...]:
    if _KNOWS_CATEGORIES:  # Its categorical splits are not ours, so each feature has -1 categories.
        return n_features, n_classes, n_outputs, np.full(n_features, -1, np.intp)
    return n_features, n_classes, n_outputs


def _for_this_sklearn(nodes: Array) -> Array:
    """Give nodes the fields of the installed scikit-learn. They may have been pickled under another release."""
    converted = np.zeros(len(nodes), NODE_DTYPE)
    for name in set(NODE_DTYPE.names).intersection(nodes.dtype.names or ()):
        converted[name] = nodes[name]
    if _KNOWS_CATEGORIES:
        converted["split_kind"][converted["left_child"] == NO_NODE] = -1
    return converted


def _splits_by_depth(sides: Array) -> list[Array]:
    by_depth, nodes = [], np.array([0])
    while len(splits := nodes[sides[0, nodes] != NO_NODE]):
        by_depth.append(splits)
        nodes = sides[:, splits].ravel()
    return by_depth


def _subtree_sums(amounts: Array, sides: Array, by_depth: list[Array]) -> Array:
    for splits in reversed(by_depth):
        amounts[splits] += amounts[sides[:, splits]].sum(axis=0)
    return amounts


def _weight_unit(forest: Forest, class_weight: Any) -> float | None:
    """Return what a weight of 1 is in fixed point, or None where balancing the classes has left only ratios."""
    factors, classes = forest.sampler.sampling.factors, forest.target.classes
    if len(factors) and isinstance(class_weight, dict) and classes is not None:
        return float(factors.sum() / sum(class_weight.get(label, 1.0) for label in classes.tolist()))
    if len(factors) > 1 or class_weight == "balanced_subsample":
        return None
    return float(factors[0]) if len(factors) else 1.0
