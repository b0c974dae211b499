"""Which trees hold which features, and whether there are enough of each kind for a dropout measure."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.model.feature_subsets import INDEPENDENT, coin_tosses
from dask_frf.model.forest import Forest
from dask_frf.model.sampler import Sampler

_FEWEST_TREES = {1: 21, 2: 10}  # of each kind, for one feature and for a pair


class Holdings(NamedTuple):
    has: Array  # [tree, feature], 1 or 0
    together: int  # consecutive trees whose features were drawn as one

    def kinds(self, features: Array) -> Array:
        """Return bool `[tree, kind, measure]`. A tree of kind k holds the measure's feature b if bit b of k is set."""
        kind = sum(self.has[:, column] << bit for bit, column in enumerate(features.T))
        return np.stack([kind == k for k in range(2 ** features.shape[1])], axis=1)

    def smallest_kind(self, features: Array) -> Array:
        """Return, for each measure, the number of trees of its rarest kind."""
        return np.asarray(self.kinds(features).sum(axis=0).min(axis=0))


def holdings_for(forest: Forest, features: Array, adjusted: bool) -> Holdings:
    """Return the trees' features, or say what to refit with. `features` is `[measure, 1]` or `[measure, 2]`."""
    schema, fewest = forest.bin_mapper.schema, _FEWEST_TREES[features.shape[1]]
    if schema.n_features <= features.shape[1]:
        raise ValueError(
            "Dropout needs other features for the trees that lack these, and there are none. Use permutation."
        )
    holdings = _holdings(forest.sampler, forest.trees.n_trees, schema.n_features, adjusted)
    sizes = holdings.smallest_kind(features)
    if sizes.min() >= fewest:
        return holdings

    names = " and ".join(repr(schema.label(feature)) for feature in features[sizes.argmin()])
    sides = f"with {names} and as many without" if features.shape[1] == 1 else f"with each, both and neither of {names}"
    refitted, n_trees = forest.sampler._replace(features_per_tree=INDEPENDENT), 100
    while _holdings(refitted, n_trees, schema.n_features, adjusted).smallest_kind(features).min() < fewest:
        n_trees += 50
    raise ValueError(
        f"This dropout measure needs {fewest} trees {sides}, and one such set has {sizes.min()}. "
        f"Refit with features_per_tree='dropout' and n_estimators={n_trees} or more."
    )


def _holdings(sampler: Sampler, n_trees: int, n_features: int, adjusted: bool) -> Holdings:
    together = 2 if isinstance(sampler.features_per_tree, str) else 1
    if adjusted and sampler.features_per_tree == INDEPENDENT:
        # A borrowed feature would make the draws depend on each other, so its tree counts as having none.
        return Holdings(coin_tosses(sampler.seed, n_trees, n_features).view(np.uint8), together)
    has = np.full((n_trees, n_features), sampler.features_per_tree is None, np.uint8)
    for tree, own in enumerate(sampler.tree_features(n_trees, n_features) or ()):
        has[tree, own] = 1
    return Holdings(has, together)
