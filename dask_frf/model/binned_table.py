"""The binned table that all trees share, in memory or in Zarr."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.hashing import derive_range, hash_rows
from dask_frf.kernels.layouts import BinnedChunk, SparseIndex
from dask_frf.runtime.tasks import spans
from dask_frf.storage.chunked_array import Rows

_CACHED_ROWS = 100_000


class BinnedTable(NamedTuple):
    """The arrays of a `BinnedChunk`, for all the rows."""

    bins: Rows
    y: Rows
    weights: Rows
    groups: Rows
    sparse_index: SparseIndex = SparseIndex()

    def chunk(self, rows: range) -> BinnedChunk:
        some = slice(rows.start, rows.stop)
        return BinnedChunk(rows.start, self.bins[some], self.y[some], self.weights[some], self.groups[some])

    def chunks(self, rows: range, size: int) -> Iterator[BinnedChunk]:
        """Read `size` rows at a time, and hand them out in runs that stay in the cache while several trees use them."""
        for read in map(self.chunk, spans(rows, size)):
            yield from map(read.part, spans(range(len(read.bins)), _CACHED_ROWS))


def fingerprint(chunk: BinnedChunk) -> int:
    """Hash the rows and their numbers. A table's chunks have the same `combined` hash on any chunking."""
    hashes = derive_range(0, chunk.first, len(chunk.bins))
    for part in chunk.bins, chunk.y, chunk.weights, chunk.groups:
        if part.size:
            words = part.view(f"u{part.itemsize}").reshape(len(hashes), -1)
            hash_rows(words, derive_range(1, 0, words.shape[1]) | np.uint64(1), hashes)
    return int(hashes.sum())


def combined(fingerprints: list[int]) -> int:
    return sum(fingerprints) % 2**64
