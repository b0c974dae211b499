"""Predict for a table: at once if this process holds it, and else as a lazy Dask array.

Each block is binned, an `Aggregator` combines the trees' votes on its rows, and a `Finish` turns those into the result.
"""

from collections.abc import Callable, Iterable, Iterator
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.batch_limits import BatchLimits
from dask_frf.prediction.collect import collect_array, lazy_array, needs_shorter_blocks
from dask_frf.prediction.votes import mean_votes
from dask_frf.runtime.tasks import packs, spans, task
from dask_frf.table.block import Block
from dask_frf.table.table import Table

Finish = Callable[[Trees, Array, Block], Any]  # makes a result from the aggregated votes on a block's rows
Join = Callable[[Iterable[Any]], Any]  # makes one such result from those of consecutive rows
NO_BLOCK = Block(None, {})  # for a `Finish` that reads neither y nor weights


class Aggregator(NamedTuple):
    """A way to combine the trees' votes on each row."""

    aggregate: Callable[[Trees, Array, int], Array]  # from the bins and the size of a window, to `[row, column]`
    width: int = 0  # the number of columns, if that is not the `vote_width`


_MEAN = Aggregator(mean_votes)


class _BinnedBlock(NamedTuple):
    bins: Array  # [row, feature]
    block: Block  # without its features

    def batches(self, max_rows: int) -> Iterator[_BinnedBlock]:
        for span in spans(range(len(self.bins)), max_rows):
            rows = slice(span.start, span.stop)
            # The kernels would copy a slice of a column-major array once for each tree.
            yield _BinnedBlock(self.bins[rows].copy("K"), self.block.without_features(rows))


def unchanged_votes(trees: Trees, votes: Array, block: Block) -> Array:
    """Return the votes as they are, which for a classifier are its probabilities."""
    return votes


def log_votes(trees: Trees, votes: Array, block: Block) -> Array:
    """Return the logarithms of a classifier's probabilities."""
    with np.errstate(divide="ignore"):
        return np.log(votes)


def to_predictions(trees: Trees, votes: Array, block: Block) -> Array:
    """Return each row's predicted label or quantity."""
    return trees.target.predict(votes)


def check_proba(trees: Trees, proba: bool) -> None:
    if proba and not trees.target.has_classes:
        raise ValueError("A regressor has no class probabilities. Leave proba at False.")


def predict(trees: Trees, table: Table, finish: Finish, limits: BatchLimits, aggregator: Aggregator = _MEAN) -> Any:
    """Return what `finish` gives for all the rows: a Dask array if the table is lazy, and else a NumPy array."""
    if not table.lazy and len(table.pieces) == 1:  # A graph would take longer than the work.
        return predict_block(table.block(0), 0, trees, finish, limits, aggregator)
    meta = finish(trees, np.empty((0, aggregator.width or trees.vote_width)), NO_BLOCK)
    if not table.lazy:
        return collect_array(table, prediction_tasks(trees, table, finish, limits, aggregator), meta, "Predicting")
    table.check_fixed_order()
    if needs_shorter_blocks(table, meta, limits.rows):
        table = table.counted().split(limits.rows)
    return lazy_array("predictions", prediction_tasks(trees, table, finish, limits, aggregator), table.lengths, meta)


def _concatenate(results: Iterable[Array]) -> Array:
    return np.concatenate(list(results))


def prediction_tasks(
    trees: Trees,
    table: Table,
    finish: Finish,
    limits: BatchLimits,
    aggregator: Aggregator = _MEAN,
    join: Join = _concatenate,
) -> list[Delayed]:
    """Return a task for each block, whose result is what `finish` gives for it."""
    shared_trees = table.runner.share("forest", trees)
    settings = {"finish": finish, "limits": limits, "aggregator": aggregator, "join": join, "keep_alive": trees.owner}
    if trees.in_memory or table.lengths is None:
        return table.map("predict", predict_block, shared_trees, **settings)

    # The blocks of a pack share one read of the stored trees.
    results = []
    for pack in packs(table.map("bin", _bin, shared_trees), table.lengths, limits.rows):
        pack_results = task("predict", _predict_binned, shared_trees, *pack, **settings)
        results += [task("prediction", getitem, pack_results, k) for k in range(len(pack))]
    return results


def predict_block(
    block: Block,
    first: int,
    trees: Trees,
    finish: Finish,
    limits: BatchLimits,
    aggregator: Aggregator = _MEAN,
    join: Join = _concatenate,
    keep_alive: object = None,
) -> Any:
    """Return what `finish` gives for one block. A lazy graph passes `Trees.owner`, only so that it holds on to it."""
    binned = _bin(block, first, trees)
    return _predict_binned(trees, binned, finish=finish, limits=limits, aggregator=aggregator, join=join)[0]


def _bin(block: Block, first: int, trees: Trees) -> _BinnedBlock:
    return _BinnedBlock(trees.bins(block), block._replace(values=None, category_names={}))


def _predict_binned(
    trees: Trees,
    *blocks: _BinnedBlock,
    finish: Finish,
    limits: BatchLimits,
    aggregator: Aggregator,
    join: Join,
    keep_alive: object = None,
) -> list[Any]:
    """Return each block's result. A block that is over the limits comes alone, and is taken in batches."""
    if len(blocks[0].bins) > limits.rows:
        batch_results = (
            finish(trees, aggregator.aggregate(trees, batch.bins, limits.window), batch.block)
            for batch in blocks[0].batches(limits.rows)
        )
        return [join(batch_results)]
    bins = np.concatenate([binned.bins for binned in blocks]) if len(blocks) > 1 else blocks[0].bins
    votes = aggregator.aggregate(trees, bins, limits.window)
    results = []
    for binned in blocks:
        results.append(finish(trees, votes[: len(binned.bins)], binned.block))
        votes = votes[len(binned.bins) :]
    return results
