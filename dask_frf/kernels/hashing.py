"""All of a forest's randomness is a hash, so that no draw depends on where or when it is made."""

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.layouts import Array, Key

LEFT, RIGHT = -1, -2  # the counters for a node's children. Those from 0 up draw its features.
LEAF_SAMPLES = -3  # a root's counter for the key of its tree's leaf samples


@inlined
def derive(key: Key, counter: int) -> Key:
    """Return the `counter`-th number of the SplitMix64 stream that starts at `key`."""
    z = uint64(key) + uint64(counter + 1) * uint64(0x9E3779B97F4A7C15) + uint64(0x632BE59BD9B4E019)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@inlined
def below(key: Key, limit: int) -> int:
    """Turn a random key into a number from 0 to `limit - 1`."""
    return int64(((key >> uint64(32)) * uint64(limit)) >> uint64(32))


@kernel
def _derive_range(key: Key, first: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = derive(key, first + i)


def derive_range(key: Key, first: int, length: int) -> Array:
    """Return what `derive` gives for `length` counters from `first` on."""
    out = np.empty(length, np.uint64)
    _derive_range(uint64(key), first, out)
    return out


@kernel
def hash_rows(words: Array, multipliers: Array, hashes: Array) -> None:
    """Fold each row of unsigned integers into that row's hash. `multipliers` has an odd one for each column."""
    for i in range(len(words)):
        total = hashes[i]
        for j in range(words.shape[1]):
            total += words[i, j] * multipliers[j]
        hashes[i] = derive(total, 0)
