"""Sort a forest's trees into equal panels, by which of some features they have."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.records import Array
from dask_frf.model.draws import Draws
from dask_frf.model.feature_subsets import DROPOUT
from dask_frf.model.forest import Forest
from dask_frf.prediction.judge import PANELS, stream_key

_FEWEST_TREES = {1: 21, 2: 10}  # on a panel, for one feature and for a pair


class Panels(NamedTuple):
    """Panel k of a measure has trees that hold its feature b just if bit b of k is set."""

    features: Array  # [measure, 1 or 2]
    has: Array  # [tree, feature], 1 or 0
    seats: Array  # bool [tree, panel, measure]
    together: int  # consecutive trees whose features were drawn as one


def panels_for(forest: Forest, features: Array) -> Panels:
    """`features` is `[measure, 1]` or `[measure, 2]`."""
    n_trees, n_features = forest.trees.n_trees, forest.encoding.schema.n_features
    has = _holdings(forest.draws, n_trees, n_features)
    eligible = _eligible(has, features)
    sizes = eligible.sum(axis=0).min(axis=0)
    if sizes.min() < _FEWEST_TREES[features.shape[1]]:
        raise ValueError(_too_few(forest, features, sizes))
    together = 2 if forest.draws.features_per_tree == DROPOUT else 1
    # Each measure drops its surplus trees in an order of its own, so that their errors are not all alike.
    key, n_units = stream_key(forest.draws.seed, PANELS), -(-n_trees // together)
    for m in np.flatnonzero(eligible.sum(axis=0).max(axis=0) > sizes).tolist():
        order = np.argsort(derive_range(key, m * 2**32, n_units).repeat(together)[:n_trees], kind="stable")
        eligible[order, :, m] &= eligible[order, :, m].cumsum(axis=0) <= sizes[m]
    return Panels(features, has, eligible, together)


def _holdings(draws: Draws, n_trees: int, n_features: int) -> Array:
    has = np.full((n_trees, n_features), draws.features_per_tree is None, np.uint8)
    for tree, own in enumerate(draws.tree_features(n_trees, n_features) or ()):
        has[tree, own] = 1
    return has


def _eligible(has: Array, features: Array) -> Array:
    panel = sum(has[:, column] << bit for bit, column in enumerate(features.T))
    return np.stack([panel == k for k in range(2 ** features.shape[1])], axis=1)


def _too_few(forest: Forest, features: Array, sizes: Array) -> str:
    schema, fewest = forest.encoding.schema, _FEWEST_TREES[features.shape[1]]
    if schema.n_features <= features.shape[1]:
        return "Dropout needs other features for the trees that lack these, and there are none. Use permutation."
    names = " and ".join(repr(schema.label(feature)) for feature in features[sizes.argmin()])
    sides = f"with {names} and as many without" if features.shape[1] == 1 else f"with each, both and neither of {names}"
    halves, n_trees = forest.draws._replace(features_per_tree=DROPOUT), 100
    while _eligible(_holdings(halves, n_trees, schema.n_features), features).sum(axis=0).min() < fewest:
        n_trees += 50
    return (
        f"This dropout measure needs {fewest} trees {sides}, and one such set has {sizes.min()}. "
        f"Refit with features_per_tree='dropout' and n_estimators={n_trees} or more."
    )
