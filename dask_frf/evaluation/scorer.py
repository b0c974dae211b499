"""Which trees score a row, by what loss, and how much the row counts."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.evaluating.losses import EvalTargets
from dask_frf.kernels.hashing import derive_range, hash_rows
from dask_frf.kernels.layouts import Array, BinnedChunk, Key
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.sampler import Sampler
from dask_frf.table.block import Block
from dask_frf.targets.target import Target

REPLACEMENTS, SHUFFLES, POOLS, PANELS = range(-4, 0)  # a seed's streams, clear of those that grew the forest


def loss_for(scoring: str | None, target: Target) -> int:
    if scoring is None:
        return next(iter(target.losses.values()))
    if not isinstance(scoring, str) or scoring not in target.losses:
        choices = " or ".join(map(repr, target.losses))
        raise ValueError(f"scoring={scoring!r} is not a loss for a {target.estimator_type}. Use {choices}.")
    return target.losses[scoring]


def stream_key(seed: int, stream: int) -> Key:
    return derive_range(seed, stream, 1)[0]


def weights_of(chunk: BinnedChunk) -> Array:
    return chunk.weights if len(chunk.weights) else np.ones(len(chunk.bins))


class Scorer(NamedTuple):
    target: Target
    loss: int
    sampler: Sampler | None  # None for held-out rows, on which every tree votes
    seed: int
    divisors: Array = np.empty(0)  # of the weights, by class

    def binned(self, block: Block, first: int, bin_mapper: BinMapper) -> BinnedChunk:
        return bin_mapper.bin_block(block, first, held_out=self.sampler is None)

    def rows_for(self, tree: int, chunk: BinnedChunk) -> Array:
        """The rows that a tree votes on."""
        if self.sampler is None:
            return np.arange(len(chunk.bins), dtype=np.uint32)
        return np.flatnonzero(self.sampler.out_of_bag(tree, chunk)).astype(np.uint32)

    def truth(self, chunk: BinnedChunk, n_pools: int, vote_width: int) -> EvalTargets:
        """A group's rows share a pool, so the pools are independent where the rows are not."""
        hashes = derive_range(stream_key(self.seed, POOLS), chunk.first, len(chunk.bins))
        if len(chunk.groups):
            hashes[:] = stream_key(self.seed, POOLS)
            hash_rows(chunk.groups[:, None], np.ones(1, np.uint64), hashes)
        outcomes = np.array(chunk.y, np.float64)
        weights = weights_of(chunk) / self.divisors[self.target.class_numbers(chunk.y)]
        return EvalTargets(self.loss, outcomes, weights, hashes % n_pools, np.arange(vote_width, dtype=np.uint32))
