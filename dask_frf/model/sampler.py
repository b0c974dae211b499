"""Draw each tree's rows and features. Every draw is a function of the forest's seed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.layouts import Array, BinnedChunk, Key
from dask_frf.kernels.sampling import Sampling, draw_counts
from dask_frf.model.feature_subsets import feature_subsets
from dask_frf.model.random_streams import INDEX, NODES, SUBSAMPLES, key_of


def units_of(chunk: BinnedChunk) -> Array:
    """Return what each row is drawn as: its group's hash, or else its own number."""
    return chunk.groups if len(chunk.groups) else np.arange(chunk.first, chunk.first + len(chunk.bins), dtype=np.uint64)


class Sampler(NamedTuple):
    """The draws of a forest. Those of a tree never depend on how many trees there are."""

    seed: int
    sampling: Sampling
    features_per_tree: int | str | None = None  # See `feature_subsets`.
    weight_exponent: int = 0  # `sampling` is for the weights times 2 to this power.
    fallbacks: Mapping[int, int] = {}  # by tree: the row or group that it takes because it drew none
    subsamples: bool = False  # whether groups are drawn at the highest rate, and then each class's rows at their share

    def draw_counts(self, tree: int, chunk: BinnedChunk, out: Array | None = None) -> Array:
        """Return the tree's row of the sampling index: what each of the chunk's rows counts for."""
        counts = np.empty(len(chunk.bins), np.float32) if out is None else out[: len(chunk.bins)]
        if self.weight_exponent:
            chunk = chunk._replace(weights=np.ldexp(chunk.weights, self.weight_exponent))
        sampling = self.sampling._replace(rates=self._highest_rate) if self.subsamples else self.sampling
        key = key_of(self.seed, INDEX, tree)
        if tree in self.fallbacks:
            draw_counts(chunk, sampling._replace(bootstrap=False), key, counts)
            counts[units_of(chunk) != self.fallbacks[tree]] = 0
        else:
            draw_counts(chunk, sampling, key, counts)
        if self.subsamples:
            counts *= self.in_subsample(tree, chunk)
        return counts

    @property
    def _highest_rate(self) -> Array:
        return np.asarray(self.sampling.rates.max(keepdims=True))

    def in_subsample(self, tree: int, chunk: BinnedChunk) -> Array:
        """Say which rows the tree keeps if it draws their group.

        Drawn whole at a common class's low rate, a few groups would often leave a tree with none of that class.
        """
        shares = self.sampling.rates / min(self._highest_rate[0], 1.0)
        hashes = derive_range(key_of(self.seed, SUBSAMPLES, tree), chunk.first, len(chunk.bins))
        return np.asarray(hashes >> np.uint64(32) < (shares * 2**32)[chunk.y])

    def times_drawn(self, tree: int, chunk: BinnedChunk) -> Array:
        """Do as `draw_counts`, without the fixed-point weights that multiply some forests' draws."""
        if not len(self.sampling.factors):
            return self.draw_counts(tree, chunk)
        sampling = self.sampling._replace(factors=np.sign(self.sampling.factors))
        unweighted = self._replace(sampling=sampling, weight_exponent=0)
        return unweighted.draw_counts(tree, chunk._replace(weights=np.sign(chunk.weights)))

    def out_of_bag(self, tree: int, chunk: BinnedChunk) -> Array:
        """Say for each row whether the tree saw nothing of it, nor of its group."""
        if not len(chunk.groups):
            return self.draw_counts(tree, chunk) == 0
        # A group's rows share one chance, so none was drawn if the likeliest would not have been.
        likeliest = self._replace(sampling=Sampling(True, self._highest_rate, np.ones(1)), subsamples=False)
        return likeliest.draw_counts(tree, chunk._replace(weights=np.empty(0))) == 0

    def root_key(self, tree: int) -> Key:
        return key_of(self.seed, NODES, tree)

    def tree_features(self, n_trees: int, n_features: int) -> list[Array] | None:
        """Return each tree's features, sorted, or None if all trees have all."""
        return feature_subsets(self.seed, self.features_per_tree, n_trees, n_features)
