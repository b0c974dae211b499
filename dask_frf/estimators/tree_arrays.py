"""A tree's records as the arrays of scikit-learn's `Tree`."""

from typing import Any, NoReturn

import numpy as np
from scipy.special import entr
from sklearn.tree._tree import NODE_DTYPE, TREE_UNDEFINED, Tree

from dask_frf.export.ensemble import thresholds
from dask_frf.kernels.criteria import gain_scale
from dask_frf.kernels.records import ENTROPY, MISSING, Array, Rules
from dask_frf.model.forest import Forest
from dask_frf.prediction.leaves import NO_NODE, children, node_numbers


class TreeWithCategories(Tree):
    """A `Tree` that can be read but not walked, because no threshold describes a split on categories."""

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
    encoding, n_outputs = forest.encoding, forest.trees.n_outputs
    numbers, sides, is_split = node_numbers(records)[:-1], children(records), records["link"] > 0
    splits, inner, levels = records[is_split], numbers[is_split], _splits_by_depth(sides)

    weights = np.bincount(numbers, details["weight"])
    values = np.zeros((len(weights), n_outputs))
    values[numbers[~is_split], -records["link"][~is_split] >> 1] = records["value"][~is_split]
    values[inner] = _subtree_sums(values * weights[:, None], sides, levels)[inner] / weights[inner, None]
    gains = _subtree_sums(np.bincount(numbers, details["gain"]), sides, levels)

    nodes = np.zeros(len(weights), NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = sides
    nodes["feature"] = nodes["threshold"] = TREE_UNDEFINED
    nodes["feature"][inner], nodes["threshold"][inner] = splits["feature"], thresholds(splits, encoding)
    nodes["missing_go_to_left"][inner] = splits["offset"] == MISSING
    nodes["impurity"] = _impurities(values, gains / weights.clip(min=1), forest.rules)
    nodes["n_node_samples"][numbers] = details["rows"]
    mean_weight = weights[0] / details["rows"][0] if weights[0] else 1.0
    nodes["weighted_n_node_samples"] = weights / (_weight_unit(forest, class_weight) or mean_weight)

    kind = TreeWithCategories if np.isnan(nodes["threshold"]).any() else Tree
    layout: list[Any] = [encoding.schema.n_features, np.array([n_outputs], np.intp), 1]
    if "split_kind" in NODE_DTYPE.names:  # From scikit-learn 1.10, -1 marks a leaf, and a feature with no categories.
        nodes["split_kind"][sides[0] == NO_NODE] = -1
        layout.append(np.full(layout[0], -1, np.intp))
    arrays = kind(*layout)
    arrays.__setstate__({"max_depth": len(levels), "node_count": len(nodes), "nodes": nodes, "values": values[:, None]})
    return arrays


def _splits_by_depth(sides: Array) -> list[Array]:
    levels, nodes = [], np.array([0])
    while len(splits := nodes[sides[0, nodes] != NO_NODE]):
        levels.append(splits)
        nodes = sides[:, splits].ravel()
    return levels


def _subtree_sums(amounts: Array, sides: Array, levels: list[Array]) -> Array:
    for splits in reversed(levels):
        amounts[splits] += amounts[sides[:, splits]].sum(axis=0)
    return amounts


def _impurities(values: Array, mean_gains: Array, rules: Rules) -> Array:
    if not rules.n_classes:  # all that the splits below remove, and all that the leaves are left with
        return mean_gains / gain_scale(rules)
    return entr(values).sum(axis=1) / np.log(2) if rules.criterion == ENTROPY else 1 - (values**2).sum(axis=1)


def _weight_unit(forest: Forest, class_weight: Any) -> float | None:
    """What a weight of 1 is in fixed point, or None where balancing the classes has left only ratios."""
    factors, classes = forest.draws.sampling.factors, forest.encoding.classes
    if len(factors) and isinstance(class_weight, dict) and classes is not None:
        return float(factors.sum() / sum(class_weight.get(label, 1.0) for label in classes.tolist()))
    if len(factors) > 1 or class_weight == "balanced_subsample":
        return None
    return float(factors[0]) if len(factors) else 1.0
