"""Everything random about a forest, as functions of its seed."""

from functools import lru_cache
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.records import Array, Binned, Key
from dask_frf.kernels.sampling import Sampling, index_row

DROPOUT = "dropout"  # trees 2k and 2k + 1 take the two halves of one shuffle of the features
_SAMPLE, _INDEX, _NODES, _FEATURES, _PARTNERS = range(5)  # a seed's streams


@lru_cache(maxsize=4096)
def _key(seed: int, stream: int, counter: int) -> Key:
    return derive_range(derive_range(seed, stream, 1)[0], counter, 1)[0]


def sample_hashes(seed: int, first: int, n_rows: int) -> Array:
    """The survey samples the rows whose hash is low."""
    return derive_range(_key(seed, _SAMPLE, 0), first, n_rows)


def _shuffled(seed: int, stream: int, number: int, length: int) -> Array:
    return np.argsort(derive_range(_key(seed, stream, number), 0, length), kind="stable")


def redundancy_partners(seed: int, n_features: int, most: int) -> Array:
    return np.sort(_shuffled(seed, _PARTNERS, 0, n_features)[:most])


class Draws(NamedTuple):
    """Tree t's draws never depend on how many trees there are."""

    seed: int
    sampling: Sampling
    features_per_tree: int | str | None = None  # a count, DROPOUT, or None for all

    def index_row(self, tree: int, chunk: Binned, out: Array | None = None) -> Array:
        """The tree's row of the forest sampling index: what each of the chunk's rows counts for."""
        counts = np.empty(len(chunk.bins), np.float32) if out is None else out[: len(chunk.bins)]
        index_row(chunk, self.sampling, _key(self.seed, _INDEX, tree), counts)
        return counts

    def times_drawn(self, tree: int, chunk: Binned) -> Array:
        """As `index_row`, without the fixed-point weights that multiply some forests' draws."""
        weights = np.sign(chunk.weights) if len(self.sampling.factors) else chunk.weights
        unweighted = self._replace(sampling=self.sampling._replace(factors=np.sign(self.sampling.factors)))
        return unweighted.index_row(tree, chunk._replace(weights=weights))

    def out_of_bag(self, tree: int, chunk: Binned) -> Array:
        """Whether the tree saw nothing of each row, nor of its group."""
        if not len(chunk.groups):
            return self.index_row(tree, chunk) == 0
        # A group's rows share one chance, so none was drawn if the likeliest would not have been.
        likeliest = Sampling(True, self.sampling.rates.max(keepdims=True), np.ones(1))
        return self._replace(sampling=likeliest).index_row(tree, chunk._replace(weights=np.empty(0))) == 0

    def root_key(self, tree: int) -> Key:
        return _key(self.seed, _NODES, tree)

    def tree_features(self, n_trees: int, n_features: int) -> list[Array] | None:
        """Each tree's features, sorted, or None if all trees have all. Successive shuffles use them evenly."""
        if self.features_per_tree is None:
            return None
        shuffles = (_shuffled(self.seed, _FEATURES, number, n_features) for number in count())
        if isinstance(self.features_per_tree, str):
            halves = chain.from_iterable(np.array_split(order, 2) for order in shuffles)
            return [np.sort(half) for half in islice(halves, n_trees)]
        dealt, deck = [], np.empty(0, np.int64)
        for _ in range(n_trees):
            hand, deck = np.split(deck, [self.features_per_tree])
            if short := self.features_per_tree - len(hand):
                deck = next(shuffles)
                fresh = np.flatnonzero(~np.isin(deck, hand))[:short]
                hand, deck = np.append(hand, deck[fresh]), np.delete(deck, fresh)
            dealt.append(np.sort(hand))
        return dealt
