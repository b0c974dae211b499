"""Lazy arrays with an entry for each training row, which are worked out again when they are read."""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.evaluation.out_of_bag import out_of_bag_votes
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.binned_table import fingerprint
from dask_frf.model.forest import Forest, Trees
from dask_frf.model.sampler import Sampler
from dask_frf.prediction.predict import has_wide_results, lazy_array
from dask_frf.prediction.votes import BatchLimits
from dask_frf.runtime.tasks import spans, task
from dask_frf.table.block import Block
from dask_frf.table.table import Table

_ENTRIES_IN_A_CHUNK = 2**23


class TrainingRows(NamedTuple):
    table: Table  # lazy, or else without its features
    fingerprints: list[int]  # of its blocks


def sampling_index(forest: Forest, rows: TrainingRows | None, which: range | None = None) -> Any:
    """The FSI, as trees x rows. It needs `rows` only if the draws depend on labels, weights or groups."""
    which = which or range(forest.trees.n_trees)
    like = np.empty((0, len(which)), np.int64)
    if rows is None:
        runs = spans(range(forest.n_rows), max(_ENTRIES_IN_A_CHUNK // len(which), 1))
        blocks = [task("sampling-index", _plain_index, sampler=forest.sampler, which=which, rows=run) for run in runs]
        return lazy_array("sampling-index", blocks, list(map(len, runs)), like).T
    table, own = rows.table, {"expected": rows.fingerprints}
    bin_mapper = table.runner.share("encoding", forest.bin_mapper)
    blocks = table.map(
        "sampling-index", _index, bin_mapper, by_block=own, sampler=forest.sampler, which=which, lazy=table.lazy
    )
    return lazy_array("sampling-index", blocks, table.lengths, like).T


def drawn_rows(forest: Forest, rows: TrainingRows | None, tree: int) -> Array:
    """The number of each row, as often as the tree drew it."""
    counts = sampling_index(forest, rows, range(tree, tree + 1)).compute()[0]
    return np.repeat(np.arange(len(counts)), counts)


def lazy_out_of_bag_votes(forest: Forest, rows: TrainingRows, limits: BatchLimits) -> Any:
    table, trees = rows.table, forest.trees
    assert table.lengths is not None
    like, model = np.empty((0, trees.vote_width)), table.runner.share("forest", trees)
    chunks = table.map("bin", _training_rows, model, by_block={"expected": rows.fingerprints})
    most_rows = limits.rows if has_wide_results(table, like, limits) else table.longest_block
    call = {"sampler": forest.sampler, "window": limits.window, "owner": trees.owner}
    blocks, lengths = [], []
    for chunk, length in zip(chunks, table.lengths, strict=True):
        for run in spans(range(length), most_rows) or [range(0)]:
            blocks.append(task("out-of-bag", _votes, model, chunk, run=run, **call))
            lengths.append(len(run))
    return lazy_array("out-of-bag", blocks, lengths, like)


def _unchanged(chunk: BinnedChunk, expected: int) -> BinnedChunk:
    if fingerprint(chunk) != expected:
        raise ValueError(
            "The training rows have changed since the fit, or come in another order each time that Dask computes "
            "them, as after a merge. Persist them or write them to a file, and fit again."
        )
    return chunk


def _counts(sampler: Sampler, which: range, chunk: BinnedChunk) -> Array:
    return np.array([sampler.times_drawn(tree, chunk) for tree in which], np.int64).T


def _plain_index(sampler: Sampler, which: range, rows: range) -> Array:
    nothing = np.empty(0, np.uint16), np.empty(0), np.empty(0, np.uint64)
    return _counts(sampler, which, BinnedChunk(rows.start, np.empty((len(rows), 0), np.uint8), *nothing))


def _index(
    block: Block, first: int, bin_mapper: BinMapper, expected: int, sampler: Sampler, which: range, lazy: bool
) -> Array:
    chunk = bin_mapper.bin_block(block, first, features=lazy)
    return _counts(sampler, which, _unchanged(chunk, expected) if lazy else chunk)


def _training_rows(block: Block, first: int, trees: Trees, expected: int) -> BinnedChunk:
    return _unchanged(trees.bin_mapper.bin_block(block, first), expected)


def _votes(trees: Trees, chunk: BinnedChunk, run: range, sampler: Sampler, window: int, owner: Any) -> Array:
    return out_of_bag_votes(trees, sampler, chunk.part(run), window)
