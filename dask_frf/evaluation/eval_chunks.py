"""A study's rows, binned and in runs of as many as a task may take."""

from collections.abc import Sequence

import numpy as np
from dask.delayed import Delayed

from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.scorer import Scorer
from dask_frf.kernels.layouts import BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.runtime.tasks import packs
from dask_frf.table.block import Block


def binned_packs(eval_set: EvalSet, most_rows: int) -> list[list[Delayed]]:
    """Tasks that give consecutive `BinnedChunk` chunks, in enough runs to keep the cores busy."""
    table = eval_set.table
    chunks = table.runner.share_each("binned-rows", eval_set.summary.kept)
    if not chunks:
        chunks = table.map(
            "bin", _bin, table.runner.share("encoding", eval_set.forest.bin_mapper), scorer=eval_set.scorer
        )
    return packs(chunks, np.diff(table.bounds), min(most_rows, table.n_rows / eval_set.resources.cores))


def end_to_end(chunks: Sequence[BinnedChunk]) -> BinnedChunk:
    parts = list(zip(*chunks, strict=True))[1:]
    return BinnedChunk(chunks[0].first, *(np.concatenate(part) if len(part) > 1 else part[0] for part in parts))


def _bin(block: Block, first: int, bin_mapper: BinMapper, scorer: Scorer) -> BinnedChunk:
    return scorer.binned(block, first, bin_mapper)
