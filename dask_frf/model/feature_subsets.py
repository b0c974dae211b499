"""Which features each tree may use."""

from itertools import chain, count, islice

import numpy as np

from dask_frf.kernels.records import Array
from dask_frf.model.streams import FEATURES, shuffled

DROPOUT = "dropout"  # trees 2k and 2k + 1 take the two halves of one shuffle of the features


def feature_subsets(seed: int, per_tree: int | str | None, n_trees: int, n_features: int) -> list[Array] | None:
    """Each tree's features, sorted, or None if all trees have all. Successive shuffles use them evenly."""
    if per_tree is None:
        return None
    shuffles = (shuffled(seed, FEATURES, number, n_features) for number in count())
    if isinstance(per_tree, str):
        halves = chain.from_iterable(np.array_split(order, 2) for order in shuffles)
        return [np.sort(half) for half in islice(halves, n_trees)]
    dealt, deck = [], np.empty(0, np.int64)
    for _ in range(n_trees):
        hand, deck = np.split(deck, [per_tree])
        if short := per_tree - len(hand):
            deck = next(shuffles)
            fresh = np.flatnonzero(~np.isin(deck, hand))[:short]
            hand, deck = np.append(hand, deck[fresh]), np.delete(deck, fresh)
        dealt.append(np.sort(hand))
    return dealt
