"""The second pass: bin the table, into memory or Zarr, and total its weights. The source is not read again."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from secrets import randbelow
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import RARE, Array, BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.binned_table import BinnedTable, fingerprint
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.storage.chunked_array import ChunkedArray, ConcatArray, Stored, whole_pages
from dask_frf.storage.folder import Folder
from dask_frf.table.block import Block
from dask_frf.table.table import Table
from dask_frf.training.binning.sparse_index import Pattern, entries_of, pattern_of
from dask_frf.training.binning.summarize import TableStats

_PAGE_BYTES = 4 << 20
_EXTRAS = ("weights", "sample_weight"), ("groups", "groups")
_ADDRESSES = 2**52  # pages that nobody writes take no space
_HALF_WORD = 2**31
_TINY_WEIGHT = 2.0**-300  # the rates and factors of smaller weights could overflow
_ONE = _HALF_WORD**2


class TableTotals(NamedTuple):
    """Sums over the table, the same on any chunking."""

    fingerprints: list[int]  # by block
    weight_exponent: int  # the weights below were multiplied by 2 to this power, which is 0 unless they are tiny
    weights: Array  # by class
    magnitude: float  # at least the sum of the target's `magnitudes`
    weighted_magnitude: float  # the same, with each times its row's weight
    with_rare: frozenset[int]  # categorical columns that have a row in the RARE bin


class _Sums(NamedTuple):
    fingerprint: int
    weights: Array  # Python integers, which cannot overflow
    magnitudes: Array
    with_rare: frozenset[int]


def bin_in_memory(table: Table, stats: TableStats, bin_mapper: BinMapper, runner: Runner) -> tuple[Any, TableTotals]:
    """Return a dependency that gives the `BinnedTable`, and the totals."""
    blocks = table.map("bin", _bin_to_keep, table.runner.share("encoding", bin_mapper), stats=stats)
    whole = task("join-bins", _join, *blocks)
    if table.lazy and not table.unordered:
        (binned,), (sums,) = runner.keep("binned-table", [whole], "Binning", blocks)
    else:  # we keep it ourselves: if a worker lost it, the source could not give the same rows again
        rows, sums = table.runner.compute([whole], "Binning", blocks)[0]
        binned = runner.share("binned-table", rows)
    return binned, _totals(sums, stats)


def bin_to_zarr(
    table: Table, stats: TableStats, bin_mapper: BinMapper, runner: Runner, folder: Folder, chunk_rows: int
) -> tuple[Any, TableTotals]:
    """As `bin_in_memory`. Each block gets pages of its own, because blocks come in any sizes."""
    lengths = table.lengths or []
    like = _no_rows(bin_mapper)
    # No less than the mean, so that padding at most doubles the table.
    usual_length = max(np.median(lengths), np.mean(lengths))
    most = max(min(_PAGE_BYTES // (bin_mapper.schema.n_features * bin_mapper.dtype.itemsize), chunk_rows // 2), 1)
    page = math.ceil(usual_length / math.ceil(usual_length / most))
    places = [0, *accumulate(whole_pages(length, page) for length in lengths)]
    used = [
        "bins",
        "y",
        *(name for name, role in _EXTRAS if table.has(role)),
    ]
    arrays = {
        name: ChunkedArray.create(folder / name, (_ADDRESSES, *part.shape[1:]), part.dtype, page)
        for name, part in like._asdict().items()
        if name in used
    }
    shared = table.runner.share("encoding", bin_mapper), table.runner.share("binned-arrays", arrays)
    tasks = table.map("bin", _bin_and_store, *shared, by_block={"place": places}, stride=places[-1], stats=stats)
    addresses, sums = zip(*table.runner.compute(tasks, "Binning"), strict=True)
    stored: dict[str, Any] = {
        name: ConcatArray(map(partial(Stored, array), addresses, lengths), getattr(like, name))
        for name, array in arrays.items()
    }
    return runner.share("binned-table", like._replace(**stored)), _totals(sums, stats)


def _no_rows(bin_mapper: BinMapper) -> BinnedTable:
    return BinnedTable(*bin_mapper.bin_block(Block(np.empty((0, bin_mapper.schema.n_features)), {}), 0)[1:])


def _bin(block: Block, first: int, bin_mapper: BinMapper, stats: TableStats) -> tuple[BinnedChunk, _Sums]:
    chunk = bin_mapper.bin_block(block, first)
    return chunk, _add_up(chunk, stats, bin_mapper)


def _bin_to_keep(
    block: Block, first: int, bin_mapper: BinMapper, stats: TableStats
) -> tuple[BinnedChunk, _Sums, Pattern | None]:
    chunk, sums = _bin(block, first, bin_mapper, stats)
    return chunk, sums, pattern_of(block, chunk.bins, bin_mapper)


def _join(*blocks: tuple[BinnedChunk, _Sums, Pattern | None]) -> tuple[BinnedTable, Sequence[_Sums]]:
    chunks, sums, patterns = zip(*blocks, strict=True)
    parts: Any = map(np.concatenate, list(zip(*chunks, strict=True))[1:])
    return BinnedTable(*parts)._replace(sparse_index=entries_of(patterns)), sums


def _bin_and_store(
    block: Block,
    first: int,
    bin_mapper: BinMapper,
    arrays: dict[str, ChunkedArray],
    place: int,
    stride: int,
    stats: TableStats,
) -> tuple[int, _Sums]:
    """Each run has an address of its own: two runs may see the rows in different orders, and must not mix pages."""
    chunk, sums = _bin(block, first, bin_mapper, stats)
    address = place + stride * randbelow(_ADDRESSES // stride)
    for name, array in arrays.items():
        array.write(address, getattr(chunk, name))
    return address, sums


def _weight_scale(stats: TableStats) -> float:
    """Return a power of two above every weight."""
    return math.ldexp(1.0, math.frexp(stats.heaviest)[1])


def _add_up(chunk: BinnedChunk, stats: TableStats, bin_mapper: BinMapper) -> _Sums:
    labels, n_classes = bin_mapper.target.class_numbers(chunk.y), len(stats.target.class_rows)
    if len(chunk.weights):
        weights = chunk.weights / _weight_scale(stats)
        by_class = _exact_sums(weights, labels, n_classes)
    else:
        weights = np.full(1, 1 / _weight_scale(stats))
        by_class = np.bincount(labels, minlength=n_classes).astype(object) * int(_ONE / _weight_scale(stats))
    magnitudes = np.zeros(2, object)
    if (sizes := stats.target.magnitudes(chunk.y)) is not None:
        # A row without weight is in no bag, and so its target must not coarsen the others' fixed point.
        sizes = np.where(weights > 0, sizes, 0.0)
        magnitudes = np.concatenate([_exact_sums(term, labels, 1) for term in (sizes, weights * sizes)])
    with_rare = frozenset(column for column in bin_mapper.category_names if (chunk.bins[:, column] == RARE).any())
    return _Sums(fingerprint(chunk), by_class, magnitudes, with_rare)


def _exact_sums(fractions: Array, groups: Array, n_groups: int) -> Array:
    """Sum numbers between -1 and 1 by group, each rounded up to a whole number of `1 / _ONE`."""
    high = np.floor(fractions * _HALF_WORD)
    low = np.ceil((fractions * _HALF_WORD - high) * _HALF_WORD)
    sums = np.zeros((2, n_groups), np.int64)
    for total, digits in zip(sums, (high, low), strict=True):
        np.add.at(total, groups, digits.astype(np.int64))
    return sums[0].astype(object) * _HALF_WORD + sums[1].astype(object)


def _totals(sums: Sequence[_Sums], stats: TableStats) -> TableTotals:
    exponent = -math.frexp(_weight_scale(stats))[1] if _weight_scale(stats) < _TINY_WEIGHT else 0
    unit = math.ldexp(_weight_scale(stats), exponent)
    plain, weighted = np.sum([each.magnitudes for each in sums], axis=0) / _ONE
    return TableTotals(
        fingerprints=[each.fingerprint for each in sums],
        weight_exponent=exponent,
        weights=np.sum([each.weights for each in sums], axis=0).astype(np.float64) / _ONE * unit,
        magnitude=plain,
        weighted_magnitude=weighted * unit,
        with_rare=frozenset().union(*(each.with_rare for each in sums)),
    )
