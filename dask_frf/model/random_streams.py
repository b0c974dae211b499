"""Derive independent streams of random numbers from a seed."""

from functools import lru_cache

import numpy as np

from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.layouts import Array, Key

SAMPLE, INDEX, NODES, FEATURES, PARTNERS, FALLBACKS, SUBSAMPLES = range(7)  # for growing
REPLACEMENTS, PERMUTATIONS, FOLDS, TREE_GROUPS = range(-4, 0)  # for evaluation


def stream_key(seed: int, stream: int) -> Key:
    return derive_range(seed, stream, 1)[0]


@lru_cache(maxsize=4096)
def key_of(seed: int, stream: int, counter: int) -> Key:
    return derive_range(stream_key(seed, stream), counter, 1)[0]


def sample_hashes(seed: int, first: int, n_rows: int) -> Array:
    """Return a hash for each of some rows. The table's sample has those whose hash is low."""
    return derive_range(key_of(seed, SAMPLE, 0), first, n_rows)


def permutation(seed: int, stream: int, number: int, length: int) -> Array:
    return np.argsort(derive_range(key_of(seed, stream, number), 0, length), kind="stable")


def redundancy_partners(seed: int, n_features: int, most: int) -> Array:
    """Choose the features against which each feature's redundancy is measured."""
    return np.sort(permutation(seed, PARTNERS, 0, n_features)[:most])
