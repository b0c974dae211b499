"""The first pass: the table's fingerprint, its weights and mean target, and a sample to draw shuffled values from."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from dask_frf.evaluation.scorer import REPLACEMENTS, Scorer, stream_key, weights_of
from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.binned_table import fingerprint
from dask_frf.runtime.tasks import reduction
from dask_frf.table.block import Block
from dask_frf.table.table import Table


class EvalSummary(NamedTuple):
    fingerprints: list[int]  # of the blocks
    class_weights: Array  # with a last entry for unknown classes
    target_sum: float  # weighted
    replacements: Array  # [donor, feature]: of the rows that have a weight, those with the lowest hashes, in that order
    hashes: Array
    kept: list[BinnedChunk]  # the blocks, if they were to be kept for the next pass


def summarize_eval_set(
    table: Table, bin_mapper: BinMapper, scorer: Scorer, n_replacements: int, keep: bool
) -> EvalSummary:
    shared = table.runner.share("encoding", bin_mapper)
    blocks = table.map("check-rows", _count, shared, scorer=scorer, n_replacements=n_replacements, keep=keep)
    whole = reduction("merge-checks", partial(_merge, n_replacements=n_replacements), blocks)
    summary: EvalSummary = table.runner.compute([whole], "Checking the rows", blocks)[0]
    return summary


def _count(
    block: Block, first: int, bin_mapper: BinMapper, scorer: Scorer, n_replacements: int, keep: bool
) -> EvalSummary:
    chunk = scorer.binned(block, first, bin_mapper)
    weights = weights_of(chunk)
    hashes = derive_range(stream_key(scorer.seed, REPLACEMENTS), first, len(weights))
    weighted = np.flatnonzero(weights)
    chosen = weighted[_lowest(hashes[weighted], n_replacements)]
    class_weights = np.bincount(bin_mapper.target.class_numbers(chunk.y), weights, bin_mapper.target.vote_width + 1)
    target_sum = float((weights * chunk.y).sum())
    kept = [chunk] if keep else []
    return EvalSummary([fingerprint(chunk)], class_weights, target_sum, chunk.bins[chosen], hashes[chosen], kept)


def _merge(*parts: EvalSummary, n_replacements: int) -> EvalSummary:
    fingerprints, class_weights, target_sums, replacements, hashes, kept = zip(*parts, strict=True)
    chosen = _lowest(np.concatenate(hashes), n_replacements)
    sample = np.concatenate(replacements)[chosen], np.concatenate(hashes)[chosen]
    totals = np.sum(class_weights, axis=0), sum(target_sums)
    return EvalSummary(list(chain(*fingerprints)), *totals, *sample, list(chain(*kept)))


def _lowest(hashes: Array, most: int) -> Array:
    chosen = np.argpartition(hashes, most)[:most] if most < len(hashes) else np.arange(len(hashes))
    return chosen[np.argsort(hashes[chosen])]
