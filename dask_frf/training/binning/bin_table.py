"""The last pass: bin the table, into memory or into Zarr. The user's data is not read again."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from secrets import randbelow
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.binned_table import BinnedTable
from dask_frf.runtime.runner import Dependency, Runner
from dask_frf.runtime.tasks import task
from dask_frf.storage.chunked_array import ChunkedArray, ConcatArray, Stored, whole_pages
from dask_frf.storage.folder import Folder
from dask_frf.table.block import Block
from dask_frf.table.table import Table
from dask_frf.training.binning.sparse_index import SparseBins, join_sparse_bins, sparse_bins_of
from dask_frf.training.binning.summarize import TableStats
from dask_frf.training.binning.totals import ChunkTotals, TableTotals, chunk_totals, table_totals

_PAGE_BYTES = 4 << 20
_ADDRESSES = 2**52  # Pages that nobody writes take no space.


class Binned(NamedTuple):
    """The result of the pass."""

    table: Dependency  # of the `BinnedTable`
    totals: TableTotals
    bin_mapper: BinMapper  # It now knows where an unseen value follows the nearest category.


class _BinnedBlock(NamedTuple):
    chunk: BinnedChunk
    totals: ChunkTotals
    sparse_bins: SparseBins | None


def bin_in_memory(table: Table, stats: TableStats, bin_mapper: BinMapper, runner: Runner) -> Binned:
    """Bin the table, and join its blocks into arrays that every tree's task gets."""
    blocks = table.map("bin", _bin_block, table.runner.share("bin-mapper", bin_mapper), stats=stats)
    whole = task("join-bins", _join_blocks, *blocks)
    if table.lazy and not table.unordered:
        (rows,), (totals,) = runner.keep("binned-table", [whole], "Binning", blocks)
    else:  # This process keeps it: if a worker lost it, the source could not give the same rows again.
        binned_table, totals = table.runner.compute([whole], "Binning", blocks)[0]
        rows = runner.share("binned-table", binned_table)
    return _result(rows, totals, stats, bin_mapper)


def bin_to_zarr(
    table: Table, stats: TableStats, bin_mapper: BinMapper, runner: Runner, folder: Folder, chunk_rows: int
) -> Binned:
    """Bin the table into Zarr arrays in `folder`. Blocks come in any sizes, so each gets pages of its own."""
    assert table.lengths is not None
    page = _page_rows(table.lengths, bin_mapper, chunk_rows)
    starts = [0, *accumulate(whole_pages(length, page) for length in table.lengths)]
    empty = _empty_table(bin_mapper)
    is_used = {"bins": True, "y": True, "weights": table.has("sample_weight"), "groups": table.has("groups")}
    likes = {name: getattr(empty, name) for name in is_used if is_used[name]}
    arrays = {
        name: ChunkedArray.create(folder / name, (_ADDRESSES, *like.shape[1:]), like.dtype, page)
        for name, like in likes.items()
    }

    shared = table.runner.share("bin-mapper", bin_mapper), table.runner.share("binned-arrays", arrays)
    tasks = table.map("bin", _bin_and_store, *shared, by_block={"start": starts}, stride=starts[-1], stats=stats)
    addresses, totals = zip(*table.runner.compute(tasks, "Binning"), strict=True)
    stored: dict[str, Any] = {
        name: ConcatArray(map(partial(Stored, array), addresses, table.lengths, strict=True), likes[name])
        for name, array in arrays.items()
    }
    return _result(runner.share("binned-table", empty._replace(**stored)), totals, stats, bin_mapper)


def _result(rows: Dependency, chunks: Sequence[ChunkTotals], stats: TableStats, bin_mapper: BinMapper) -> Binned:
    totals = table_totals(chunks, stats)
    # Where no training row is rare, the trees have learnt nothing about the RARE bin.
    return Binned(rows, totals, bin_mapper.with_nearest(stats.well_populated - totals.with_rare))


def _page_rows(lengths: list[int], bin_mapper: BinMapper, chunk_rows: int) -> int:
    """Return the length of a page, which divides a usual block evenly."""
    usual_length = max(np.median(lengths), np.mean(lengths))  # With the mean, padding at most doubles the table.
    row_bytes = bin_mapper.schema.n_features * bin_mapper.dtype.itemsize
    most_rows = max(min(_PAGE_BYTES // row_bytes, chunk_rows // 2), 1)
    return math.ceil(usual_length / math.ceil(usual_length / most_rows))


def _empty_table(bin_mapper: BinMapper) -> BinnedTable:
    chunk = bin_mapper.bin_block(Block(np.empty((0, bin_mapper.schema.n_features)), {}), 0)
    return BinnedTable(chunk.bins, chunk.y, chunk.weights, chunk.groups)


def _bin_block(block: Block, first: int, bin_mapper: BinMapper, stats: TableStats) -> _BinnedBlock:
    chunk = bin_mapper.bin_block(block, first)
    return _BinnedBlock(chunk, chunk_totals(chunk, stats, bin_mapper), sparse_bins_of(block, chunk.bins, bin_mapper))


def _join_blocks(*blocks: _BinnedBlock) -> tuple[BinnedTable, list[ChunkTotals]]:
    table = BinnedTable(
        bins=np.concatenate([each.chunk.bins for each in blocks]),
        y=np.concatenate([each.chunk.y for each in blocks]),
        weights=np.concatenate([each.chunk.weights for each in blocks]),
        groups=np.concatenate([each.chunk.groups for each in blocks]),
        sparse_index=join_sparse_bins([each.sparse_bins for each in blocks]),
    )
    return table, [each.totals for each in blocks]


def _bin_and_store(
    block: Block,
    first: int,
    bin_mapper: BinMapper,
    arrays: dict[str, ChunkedArray],
    start: int,
    stride: int,
    stats: TableStats,
) -> tuple[int, ChunkTotals]:
    """Write a block's bins, and return their address.

    Each run of this task takes an address of its own. Two runs may see the rows in different orders, and must not mix
    their pages.
    """
    chunk = bin_mapper.bin_block(block, first)
    totals = chunk_totals(chunk, stats, bin_mapper)
    address = start + stride * randbelow(_ADDRESSES // stride)
    for name, array in arrays.items():
        array.write(address, getattr(chunk, name))
    return address, totals
