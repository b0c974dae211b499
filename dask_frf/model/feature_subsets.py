"""Choose the features that each tree may use."""

from collections.abc import Iterator
from itertools import chain, count, islice

import numpy as np

from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.layouts import Array
from dask_frf.model.random_streams import FEATURES, key_of, permutation

INDEPENDENT = "independent"  # A fair coin gives each feature to tree 2k or to tree 2k + 1.


def feature_subsets(seed: int, per_tree: int | str | None, n_trees: int, n_features: int) -> list[Array] | None:
    """Return each tree's features, sorted, or None if all trees have all."""
    if per_tree is None:
        return None
    if per_tree == INDEPENDENT:
        # A tree cannot grow without a feature, so one that won no toss gets a random one.
        return [
            np.flatnonzero(won) if won.any() else permutation(seed, FEATURES, tree // 2, n_features)[:1]
            for tree, won in enumerate(coin_tosses(seed, n_trees, n_features))
        ]
    orders = (permutation(seed, FEATURES, number, n_features) for number in count())
    if isinstance(per_tree, str):  # In model format 1, trees 2k and 2k + 1 have the halves of one permutation.
        halves = chain.from_iterable(np.array_split(order, 2) for order in orders)
        return [np.sort(half) for half in islice(halves, n_trees)]
    return _even_subsets(orders, per_tree, n_trees)


def _even_subsets(orders: Iterator[Array], size: int, n_trees: int) -> list[Array]:
    """Take the subsets in turn from successive permutations, so that all features are used equally often."""
    subsets, unused = [], np.empty(0, np.int64)
    for _ in range(n_trees):
        subset, unused = np.split(unused, [size])
        if n_lacking := size - len(subset):
            unused = next(orders)
            added = np.flatnonzero(~np.isin(unused, subset))[:n_lacking]
            subset = np.append(subset, unused[added])
            unused = np.delete(unused, added)
        subsets.append(np.sort(subset))
    return subsets


def coin_tosses(seed: int, n_trees: int, n_features: int) -> Array:
    """Return whether each tree won each feature under INDEPENDENT, as `[tree, feature]`."""
    won = np.empty((n_trees, n_features), bool)
    for tree in range(n_trees):
        won[tree] = derive_range(key_of(seed, FEATURES, tree // 2), 0, n_features) % 2 == tree % 2
    return won
