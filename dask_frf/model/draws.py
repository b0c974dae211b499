"""Everything random about a forest, as functions of its seed."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.records import Array, Binned, Key
from dask_frf.kernels.sampling import Sampling, index_row

_SAMPLE, _INDEX, _NODES = range(3)  # a seed's streams


def _key(seed: int, stream: int, counter: int) -> Key:
    return derive_range(derive_range(seed, stream, 1)[0], counter, 1)[0]


def sample_hashes(seed: int, first: int, n_rows: int) -> Array:
    """The survey samples the rows whose hash is low."""
    return derive_range(_key(seed, _SAMPLE, 0), first, n_rows)


class Draws(NamedTuple):
    """Tree t's draws never depend on how many trees there are."""

    seed: int
    sampling: Sampling

    def index_row(self, tree: int, chunk: Binned) -> Array:
        """The tree's row of the forest sampling index, over the chunk's rows."""
        counts = np.empty(len(chunk.bins), np.float32)
        index_row(chunk, self.sampling, _key(self.seed, _INDEX, tree), counts)
        return counts

    def root_key(self, tree: int) -> Key:
        return _key(self.seed, _NODES, tree)
