"""Find which trees have which features, and check that there are enough of each kind for a dropout measure.

For one feature there are two kinds of tree: without it and with it. For a pair there are four: with neither, with the
first, with the second and with both.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.inspection.estimates import are_pairs
from dask_frf.kernels.layouts import Array
from dask_frf.model.feature_subsets import INDEPENDENT, coin_tosses
from dask_frf.model.forest import Forest
from dask_frf.model.sampler import Sampler

_MIN_TREES_FOR_A_FEATURE = 21  # of each kind
_MIN_TREES_FOR_A_PAIR = 10


class TreeFeatures(NamedTuple):
    """The feature subsets of all the trees."""

    has: Array  # uint8 [tree, feature], 1 or 0
    trees_per_draw: int  # This is 2 if consecutive trees share out the features between them, and else 1.

    def kinds(self, features: Array) -> Array:
        """Return bool `[tree, kind, estimate]`. A tree of kind k has the estimate's feature b if bit b of k is set."""
        kind = sum(self.has[:, column] << bit for bit, column in enumerate(features.T))
        return np.stack([kind == k for k in range(2 ** features.shape[1])], axis=1)

    def rarest_kind_sizes(self, features: Array) -> Array:
        """Return, for each estimate, the number of trees of its rarest kind."""
        return np.asarray(self.kinds(features).sum(axis=0).min(axis=0))


def check_tree_features(forest: Forest, features: Array, adjusted: bool) -> TreeFeatures:
    """Return the trees' features. If some estimate has too few trees of a kind, say what to refit with."""
    schema = forest.bin_mapper.schema
    if schema.n_features <= features.shape[1]:
        raise ValueError(
            "Dropout needs other features for the trees that lack these, and there are none. Use permutation."
        )
    min_trees = _MIN_TREES_FOR_A_PAIR if are_pairs(features) else _MIN_TREES_FOR_A_FEATURE
    tree_features = _tree_features(forest.sampler, forest.trees.n_trees, schema.n_features, adjusted)
    sizes = tree_features.rarest_kind_sizes(features)
    if sizes.min() >= min_trees:
        return tree_features

    sampler = forest.sampler._replace(features_per_tree=INDEPENDENT)
    n_trees = 100
    while _tree_features(sampler, n_trees, schema.n_features, adjusted).rarest_kind_sizes(features).min() < min_trees:
        n_trees += 50
    names = " and ".join(repr(schema.label(feature)) for feature in features[sizes.argmin()])
    kinds = f"with each, both and neither of {names}" if are_pairs(features) else f"with {names} and as many without"
    raise ValueError(
        f"This dropout measure needs {min_trees} trees {kinds}, and one such set has {sizes.min()}. "
        f"Refit with features_per_tree='dropout' and n_estimators={n_trees} or more."
    )


def _tree_features(sampler: Sampler, n_trees: int, n_features: int, adjusted: bool) -> TreeFeatures:
    trees_per_draw = 2 if isinstance(sampler.features_per_tree, str) else 1
    if adjusted and sampler.features_per_tree == INDEPENDENT:
        # A tree that drew no feature was given one. That draw is not independent, so the tree counts as having none.
        return TreeFeatures(coin_tosses(sampler.seed, n_trees, n_features).view(np.uint8), trees_per_draw)
    if sampler.features_per_tree is None:
        return TreeFeatures(np.ones((n_trees, n_features), np.uint8), trees_per_draw)
    has = np.zeros((n_trees, n_features), np.uint8)
    for tree, subset in enumerate(sampler.tree_features(n_trees, n_features) or ()):
        has[tree, subset] = 1
    return TreeFeatures(has, trees_per_draw)
