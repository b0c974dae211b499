"""Summarize the rows to evaluate in a first pass: their fingerprint, their weights, and a replacement sample."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dask_frf.evaluation.scorer import Scorer, weights_of
from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.binned_table import fingerprint
from dask_frf.model.random_streams import REPLACEMENTS, stream_key
from dask_frf.runtime.tasks import reduction
from dask_frf.table.block import Block
from dask_frf.table.table import Table


class EvalSummary(NamedTuple):
    """What the first pass has learnt about some rows.

    The replacement sample supplies the values of permuted features. Of the rows that have a weight, it has those whose
    numbers have the lowest hashes, in the order of the hashes. So it does not depend on the blocks.
    """

    fingerprints: list[int]  # [block]
    class_weights: Array  # [class], with a last entry for unseen classes
    weighted_y: float  # the sum of each row's weight times its y
    replacements: Array  # [sampled row, feature]: the bins of the replacement sample
    hashes: Array  # [sampled row]
    chunks: list[BinnedChunk]  # [block], if they are kept for the next pass, and else empty


def summarize_eval_set(
    table: Table, bin_mapper: BinMapper, scorer: Scorer, n_replacements: int, keep_chunks: bool
) -> EvalSummary:
    by_block = table.map(
        "check-rows",
        _summarize_block,
        table.runner.share("bin-mapper", bin_mapper),
        scorer=scorer,
        n_replacements=n_replacements,
        keep_chunk=keep_chunks,
    )
    merged = reduction("merge-checks", partial(_merge, n_replacements=n_replacements), by_block)
    summary: EvalSummary = table.runner.compute([merged], "Checking the rows", by_block)[0]
    return summary


def _summarize_block(
    block: Block, first: int, bin_mapper: BinMapper, scorer: Scorer, n_replacements: int, keep_chunk: bool
) -> EvalSummary:
    target = bin_mapper.target
    chunk = scorer.bin_block(block, first, bin_mapper)
    weights = weights_of(chunk)
    hashes = derive_range(stream_key(scorer.seed, REPLACEMENTS), first, len(weights))
    weighted_rows = np.flatnonzero(weights)
    sampled_rows = weighted_rows[_lowest(hashes[weighted_rows], n_replacements)]
    return EvalSummary(
        fingerprints=[fingerprint(chunk)],
        class_weights=np.bincount(target.class_numbers(chunk.y), weights, minlength=target.vote_width + 1),
        weighted_y=float((weights * chunk.y).sum()),
        replacements=chunk.bins[sampled_rows],
        hashes=hashes[sampled_rows],
        chunks=[chunk] if keep_chunk else [],
    )


def _merge(*parts: EvalSummary, n_replacements: int) -> EvalSummary:
    hashes = np.concatenate([part.hashes for part in parts])
    sampled_rows = _lowest(hashes, n_replacements)
    return EvalSummary(
        fingerprints=[each for part in parts for each in part.fingerprints],
        class_weights=np.sum([part.class_weights for part in parts], axis=0),
        weighted_y=sum(part.weighted_y for part in parts),
        replacements=np.concatenate([part.replacements for part in parts])[sampled_rows],
        hashes=hashes[sampled_rows],
        chunks=[chunk for part in parts for chunk in part.chunks],
    )


def _lowest(hashes: Array, count: int) -> Array:
    """Return the positions of up to `count` of the lowest hashes, lowest first."""
    lowest = np.argpartition(hashes, count)[:count] if count < len(hashes) else np.arange(len(hashes))
    return lowest[np.argsort(hashes[lowest])]
