"""A study's rows, binned and in runs of as many as a task may take."""

from collections.abc import Sequence

import numpy as np
from dask.delayed import Delayed

from dask_frf.evaluation.eval_set import Study
from dask_frf.evaluation.scorer import Judge
from dask_frf.kernels.layouts import BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.runtime.tasks import packs
from dask_frf.table.block import Block


def binned_packs(study: Study, most_rows: int) -> list[list[Delayed]]:
    """Tasks that give consecutive `BinnedChunk` chunks, in enough runs to keep the cores busy."""
    table = study.table
    chunks = table.runner.share_each("binned-rows", study.census.kept)
    if not chunks:
        chunks = table.map("bin", _bin, table.runner.share("encoding", study.forest.bin_mapper), judge=study.judge)
    return packs(chunks, np.diff(table.bounds), min(most_rows, table.n_rows / study.resources.cores))


def end_to_end(chunks: Sequence[BinnedChunk]) -> BinnedChunk:
    parts = list(zip(*chunks, strict=True))[1:]
    return BinnedChunk(chunks[0].first, *(np.concatenate(part) if len(part) > 1 else part[0] for part in parts))


def _bin(block: Block, first: int, bin_mapper: BinMapper, judge: Judge) -> BinnedChunk:
    return judge.binned(block, first, bin_mapper)
