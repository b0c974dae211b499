"""Which features each tree may use."""

from itertools import chain, count, islice

import numpy as np

from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.layouts import Array
from dask_frf.model.random_streams import FEATURES, key_of, shuffled

INDEPENDENT = "independent"  # a fair coin gives each feature to tree 2k or to tree 2k + 1


def feature_subsets(seed: int, per_tree: int | str | None, n_trees: int, n_features: int) -> list[Array] | None:
    """Return each tree's features, sorted, or None if all trees have all."""
    if per_tree is None:
        return None
    if per_tree == INDEPENDENT:
        # A tree cannot grow without a feature, so one that won no toss borrows one.
        return [
            np.flatnonzero(won) if won.any() else shuffled(seed, FEATURES, tree // 2, n_features)[:1]
            for tree, won in enumerate(coin_tosses(seed, n_trees, n_features))
        ]
    shuffles = (shuffled(seed, FEATURES, number, n_features) for number in count())
    if isinstance(per_tree, str):  # the first release's "dropout": trees 2k and 2k + 1 have the halves of one shuffle
        halves = chain.from_iterable(np.array_split(order, 2) for order in shuffles)
        return [np.sort(half) for half in islice(halves, n_trees)]
    # Successive shuffles use all the features evenly.
    feature_subsets, deck = [], np.empty(0, np.int64)
    for _ in range(n_trees):
        hand, deck = np.split(deck, [per_tree])
        if short := per_tree - len(hand):
            deck = next(shuffles)
            fresh = np.flatnonzero(~np.isin(deck, hand))[:short]
            hand, deck = np.append(hand, deck[fresh]), np.delete(deck, fresh)
        feature_subsets.append(np.sort(hand))
    return feature_subsets


def coin_tosses(seed: int, n_trees: int, n_features: int) -> Array:
    """Return whether each tree won each feature under INDEPENDENT, as `[tree, feature]`."""
    won = np.empty((n_trees, n_features), bool)
    for tree in range(n_trees):
        won[tree] = derive_range(key_of(seed, FEATURES, tree // 2), 0, n_features) % 2 == tree % 2
    return won
