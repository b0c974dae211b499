"""Say which trees vote on a row, which loss scores it, and how much it counts."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.evaluating.losses import EvalTargets
from dask_frf.kernels.hashing import derive_range, hash_rows
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.random_streams import FOLDS, stream_key
from dask_frf.model.sampler import Sampler
from dask_frf.table.block import Block
from dask_frf.targets.target import Target


def loss_for(scoring: str | None, target: Target) -> int:
    """Check the user's `scoring`, and return the kernels' number for that loss."""
    if scoring is None:
        return next(iter(target.losses.values()))
    if not isinstance(scoring, str) or scoring not in target.losses:
        choices = " or ".join(map(repr, target.losses))
        raise ValueError(f"scoring={scoring!r} is not a loss for a {target.estimator_type}. Use {choices}.")
    return target.losses[scoring]


def weights_of(chunk: BinnedChunk) -> Array:
    """Return the rows' weights, which are 1 if they have none."""
    return chunk.weights if len(chunk.weights) else np.ones(len(chunk.bins))


class Scorer(NamedTuple):
    """The small part of an `EvalSet` that each task needs to score its rows."""

    target: Target
    loss: int
    sampler: Sampler | None  # None for held-out rows, on which every tree votes
    seed: int
    divisors: Array = np.empty(0)  # [class]: what its rows' weights are divided by, once the first pass has found it

    @property
    def held_out(self) -> bool:
        return self.sampler is None

    def bin_block(self, block: Block, first: int, bin_mapper: BinMapper) -> BinnedChunk:
        return bin_mapper.bin_block(block, first, held_out=self.held_out)

    def rows_for(self, tree: int, chunk: BinnedChunk) -> Array:
        """Return the rows of a chunk that a tree votes on, as uint32."""
        if self.sampler is None:
            return np.arange(len(chunk.bins), dtype=np.uint32)
        return np.flatnonzero(self.sampler.out_of_bag(tree, chunk)).astype(np.uint32)

    def targets(self, chunk: BinnedChunk, n_folds: int) -> EvalTargets:
        """Return what the kernels need to score a chunk's rows."""
        return EvalTargets(
            loss=self.loss,
            y=np.array(chunk.y, np.float64),
            weights=weights_of(chunk) / self.divisors[self.target.class_numbers(chunk.y)],
            folds=self._fold_hashes(chunk) % n_folds,
            components=np.arange(self.target.vote_width, dtype=np.uint32),
        )

    def _fold_hashes(self, chunk: BinnedChunk) -> Array:
        """Hash each row's group, or else its number, so that the folds are independent even if the rows are not."""
        key = stream_key(self.seed, FOLDS)
        if not len(chunk.groups):
            return derive_range(key, chunk.first, len(chunk.bins))
        hashes = np.full(len(chunk.bins), key, np.uint64)
        hash_rows(chunk.groups[:, None], np.ones(1, np.uint64), hashes)
        return hashes
