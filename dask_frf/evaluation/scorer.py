"""Which trees score a row, by what loss, and how much the row counts."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.evaluating.losses import BRIER, ERROR, SQUARED_ERROR, EvalTargets
from dask_frf.kernels.hashing import derive_range, hash_rows
from dask_frf.kernels.layouts import Array, BinnedChunk, Key
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.sampler import Sampler
from dask_frf.table.block import Block

REPLACEMENTS, SHUFFLES, POOLS, PANELS = range(-4, 0)  # a seed's streams, clear of those that grew the forest
_CLASSIFIER_LOSSES = {"brier": BRIER, "error": ERROR, "balanced_error": ERROR}
_REGRESSOR_LOSSES = {"squared_error": SQUARED_ERROR}


def loss_for(scoring: str | None, n_classes: int) -> int:
    losses = _CLASSIFIER_LOSSES if n_classes else _REGRESSOR_LOSSES
    if scoring is None:
        return next(iter(losses.values()))
    if not isinstance(scoring, str) or scoring not in losses:
        kind = "classifier" if n_classes else "regressor"
        raise ValueError(f"scoring={scoring!r} is not a loss for a {kind}. Use {' or '.join(map(repr, losses))}.")
    return losses[scoring]


def stream_key(seed: int, stream: int) -> Key:
    return derive_range(seed, stream, 1)[0]


def classes_of(chunk: BinnedChunk) -> Array:
    """Class numbers, which are all 0 for regression."""
    return chunk.labels if len(chunk.labels) else np.zeros(len(chunk.bins), np.uint16)


def weights_of(chunk: BinnedChunk) -> Array:
    return chunk.weights if len(chunk.weights) else np.ones(len(chunk.bins))


class Scorer(NamedTuple):
    loss: int
    sampler: Sampler | None  # None for held-out rows, on which every tree votes
    seed: int
    divisors: Array = np.empty(0)  # of the weights, by class

    def binned(self, block: Block, first: int, bin_mapper: BinMapper) -> BinnedChunk:
        """Held-out classes that training did not see all get the number after the last."""
        if self.sampler is not None or block.labels is None:
            return bin_mapper.training_rows(block, first)
        numbers = bin_mapper.class_numbers(block.labels.distinct) % (bin_mapper.n_classes + 1)
        chunk = bin_mapper.training_rows(block._replace(labels=None), first)
        return chunk._replace(labels=numbers.astype(np.uint16)[block.labels.codes])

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
        outcomes = np.array(chunk.targets if self.loss == SQUARED_ERROR else chunk.labels, np.float64)
        weights = weights_of(chunk) / self.divisors[classes_of(chunk)]
        return EvalTargets(self.loss, outcomes, weights, hashes % n_pools, np.arange(vote_width, dtype=np.uint32))
