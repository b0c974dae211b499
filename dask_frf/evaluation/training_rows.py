"""Make the lazy arrays that have an entry for each training row: the sampling index and the out-of-bag votes.

Neither is stored. They are worked out again from the training table when they are computed.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dask_frf.evaluation.out_of_bag import out_of_bag_votes
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.binned_table import fingerprint
from dask_frf.model.forest import Forest, Trees
from dask_frf.model.sampler import Sampler
from dask_frf.prediction.batch_limits import BatchLimits
from dask_frf.prediction.collect import lazy_array, needs_shorter_blocks
from dask_frf.runtime.tasks import spans, task
from dask_frf.table.block import Block
from dask_frf.table.table import Table

if TYPE_CHECKING:
    import dask.array as da

_COUNTS_PER_CHUNK = 2**23


class TrainingRows(NamedTuple):
    """What an estimator keeps of its training data."""

    table: Table  # lazy, or else without its features
    fingerprints: list[int]  # [block]


def sampling_index(forest: Forest, rows: TrainingRows | None, tree_range: range | None = None) -> "da.Array":
    """Return how often each tree drew each row, as `[tree, row]`.

    It needs the `rows` only if the bags depend on labels, weights or groups.
    """
    tree_range = tree_range or range(forest.trees.n_trees)
    meta = np.empty((0, len(tree_range)), np.int64)
    if rows is None:
        row_spans = spans(range(forest.n_rows), max(_COUNTS_PER_CHUNK // len(tree_range), 1))
        counts = [
            task("sampling-index", _counts_by_row_number, sampler=forest.sampler, tree_range=tree_range, rows=span)
            for span in row_spans
        ]
        return lazy_array("sampling-index", counts, [len(span) for span in row_spans], meta).T
    table = rows.table
    counts = table.map(
        "sampling-index",
        _counts_of_block,
        table.runner.share("bin-mapper", forest.bin_mapper),
        by_block={"expected": rows.fingerprints},
        sampler=forest.sampler,
        tree_range=tree_range,
        lazy=table.lazy,
    )
    return lazy_array("sampling-index", counts, table.lengths, meta).T


def in_bag_rows(forest: Forest, rows: TrainingRows | None, tree: int) -> Array:
    """Return a tree's bag: the number of each row, as often as the tree drew it."""
    counts = sampling_index(forest, rows, range(tree, tree + 1)).compute()[0]
    return np.repeat(np.arange(len(counts)), counts)


def lazy_out_of_bag_votes(forest: Forest, rows: TrainingRows, limits: BatchLimits) -> "da.Array":
    """Return the out-of-bag votes on a lazy table's rows, as `[row, component]`."""
    table, trees = rows.table, forest.trees
    assert table.lengths is not None
    meta = np.empty((0, trees.vote_width))
    shared_trees = table.runner.share("forest", trees)
    chunks = table.map("bin", _bin_and_check, shared_trees, by_block={"expected": rows.fingerprints})
    max_rows = limits.rows if needs_shorter_blocks(table, meta, limits.rows) else table.longest_block
    vote = partial(_votes, sampler=forest.sampler, window=limits.window, keep_alive=trees.owner)
    votes, lengths = [], []
    for chunk, length in zip(chunks, table.lengths, strict=True):
        for span in spans(range(length), max_rows) or [range(0)]:
            votes.append(task("out-of-bag", vote, shared_trees, chunk, rows=span))
            lengths.append(len(span))
    return lazy_array("out-of-bag", votes, lengths, meta)


def _check_unchanged(chunk: BinnedChunk, expected: int) -> None:
    if fingerprint(chunk) != expected:
        raise ValueError(
            "The training rows have changed since the fit, or come in another order each time that Dask computes "
            "them, as after a merge. Persist them or write them to a file, and fit again."
        )


def _counts(sampler: Sampler, tree_range: range, chunk: BinnedChunk) -> Array:
    """Return how often each tree drew each row, as `[row, tree]`."""
    return np.array([sampler.times_drawn(tree, chunk) for tree in tree_range], np.int64).T


def _counts_by_row_number(sampler: Sampler, tree_range: range, rows: range) -> Array:
    chunk = BinnedChunk(
        first=rows.start,
        bins=np.empty((len(rows), 0), np.uint8),
        y=np.empty(0, np.uint16),
        weights=np.empty(0),
        groups=np.empty(0, np.uint64),
    )
    return _counts(sampler, tree_range, chunk)


def _counts_of_block(
    block: Block, first: int, bin_mapper: BinMapper, expected: int, sampler: Sampler, tree_range: range, lazy: bool
) -> Array:
    chunk = bin_mapper.bin_block(block, first, features=lazy)
    if lazy:  # A table in memory is our own copy, and cannot have changed.
        _check_unchanged(chunk, expected)
    return _counts(sampler, tree_range, chunk)


def _bin_and_check(block: Block, first: int, trees: Trees, expected: int) -> BinnedChunk:
    chunk = trees.bin_mapper.bin_block(block, first)
    _check_unchanged(chunk, expected)
    return chunk


def _votes(trees: Trees, chunk: BinnedChunk, rows: range, sampler: Sampler, window: int, keep_alive: object) -> Array:
    return out_of_bag_votes(trees, sampler, chunk.part(rows), window)
