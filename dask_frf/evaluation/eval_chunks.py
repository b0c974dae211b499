"""Hand an `EvalSet`'s rows to tasks as binned chunks."""

from collections.abc import Sequence

import numpy as np
from dask.delayed import Delayed

from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.scorer import Scorer
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.runtime.tasks import packs
from dask_frf.table.block import Block


def binned_packs(eval_set: EvalSet, max_rows: int) -> list[list[Delayed]]:
    """Return tasks that each give a `BinnedChunk`, in packs of consecutive ones.

    A pack has at most `max_rows`, unless it is one chunk, and there are enough packs to keep the cores busy.
    """
    table = eval_set.table
    chunks = table.runner.share_each("binned-rows", eval_set.summary.chunks)
    if not chunks:
        bin_mapper = table.runner.share("bin-mapper", eval_set.forest.bin_mapper)
        chunks = table.map("bin", _bin, bin_mapper, scorer=eval_set.scorer)
    return packs(chunks, np.diff(table.bounds), min(max_rows, table.n_rows / eval_set.resources.cores))


def join_chunks(chunks: Sequence[BinnedChunk]) -> BinnedChunk:
    """Return consecutive chunks as one."""
    if len(chunks) == 1:
        return chunks[0]

    def join(field: str) -> Array:
        return np.concatenate([getattr(chunk, field) for chunk in chunks])

    return BinnedChunk(chunks[0].first, join("bins"), join("y"), join("weights"), join("groups"))


def _bin(block: Block, first: int, bin_mapper: BinMapper, scorer: Scorer) -> BinnedChunk:
    return scorer.bin_block(block, first, bin_mapper)
