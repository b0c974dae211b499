"""Predict for a table: at once if this process holds it, else as a lazy Dask array."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed
from dask.task_spec import Alias

from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.votes import BatchLimits, mean_votes
from dask_frf.runtime.tasks import graph_of, packs, spans, task, unique
from dask_frf.table.block import Block
from dask_frf.table.table import Table

Finish = Callable[[Trees, Array, Block], Any]  # makes a result of a block's mean votes
Join = Callable[[Iterable[Any]], Any]  # makes one such result of those of consecutive rows
NO_BLOCK = Block(None, {})


class Poll(NamedTuple):
    """What is made of the trees' votes."""

    take: Callable[[Trees, Array, int], Array] = mean_votes  # from the bins, and the size of a window
    width: int = 0  # its columns, if they are not the trees' outputs


MEAN = Poll()


class _Ready(NamedTuple):
    bins: Array
    rest: Block  # without its features

    def batches(self, most_rows: int) -> Iterator["_Ready"]:
        for span in spans(range(len(self.bins)), most_rows):
            rows = slice(span.start, span.stop)
            # The kernels would copy a slice of a column-major array once for each tree.
            yield _Ready(self.bins[rows].copy("K"), self.rest.without_features(rows))


def _concatenate(parts: Iterable[Array]) -> Array:
    return np.concatenate(list(parts))


def shares(trees: Trees, votes: Array, block: Block) -> Array:
    return votes


def log_shares(trees: Trees, votes: Array, block: Block) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(votes)


def best(trees: Trees, votes: Array, block: Block) -> Array:
    return trees.target.predict(votes)


def check_proba(trees: Trees, proba: bool) -> None:
    if proba and not trees.target.has_classes:
        raise ValueError("A regressor has no class probabilities. Leave proba at False.")


def voting_tasks(
    trees: Trees, table: Table, finish: Finish, limits: BatchLimits, poll: Poll = MEAN, join: Join = _concatenate
) -> list[Delayed]:
    """A task for each block, whose result is `finish` of its votes."""
    model = table.runner.share("forest", trees)
    call = {"finish": finish, "poll": poll, "join": join, "limits": limits, "owner": trees.owner}
    if trees.in_memory or table.lengths is None:
        return table.map("predict", predict_block, model, **call)
    results = []
    for pack in packs(table.map("bin", _bin, model), table.lengths, limits.rows):  # which share one read of the trees
        votes = task("predict", _predict, model, *pack, **call)
        results += [task("prediction", getitem, votes, k) for k in range(len(pack))]
    return results


def predict(trees: Trees, table: Table, finish: Finish, limits: BatchLimits, poll: Poll = MEAN) -> Any:
    if not table.lazy and len(table.pieces) == 1:  # a graph would take longer than the work
        return predict_block(table.block(0), 0, trees, finish=finish, poll=poll, limits=limits)
    like = finish(trees, np.empty((0, poll.width or trees.vote_width)), NO_BLOCK)
    if not table.lazy:
        return stacked(table, voting_tasks(trees, table, finish, limits, poll), like, "Predicting")
    table.check_fixed_order()
    if has_wide_results(table, like, limits):
        table = table.counted().split(limits.rows)
    return lazy_array("predictions", voting_tasks(trees, table, finish, limits, poll), table.lengths, like)


def has_wide_results(table: Table, like: Array, limits: BatchLimits) -> bool:
    """Say whether a block's results would outgrow both the block and the budget, as many classes' probabilities do."""
    is_wide = like.ndim == 2 and like.itemsize * like.shape[1] > 2 * table.row_bytes
    return is_wide and table.longest_block > limits.rows


def stacked(table: Table, blocks: list[Delayed], like: Array, phase: str) -> Array:
    """Compute the results of a table in memory. Each is copied to its rows at once, so that none is held twice."""
    whole = np.empty((table.n_rows, *like.shape[1:]), like.dtype)
    places = (whole[start:stop] for start, stop in pairwise(table.bounds))
    copies = [task("collect", partial(np.copyto, place), block) for place, block in zip(places, blocks, strict=True)]
    table.runner.compute(copies, phase)
    return whole


def lazy_array(name: str, blocks: list[Delayed], lengths: list[int] | None, like: Array) -> Any:
    """Stack tasks' results as the row chunks of a Dask array."""
    import dask.array as da

    name, corner = unique(name), (0,) * (like.ndim - 1)
    chunks = (Alias((name, k, *corner), block.key) for k, block in enumerate(blocks))
    graph = graph_of(blocks) | {chunk.key: chunk for chunk in chunks}
    row_chunks = (math.nan,) * len(blocks) if lengths is None else tuple(lengths)
    return da.Array(graph, name, (row_chunks, *((size,) for size in like.shape[1:])), meta=like)


def _bin(block: Block, first: int, trees: Trees) -> _Ready:
    return _Ready(trees.bins(block), block._replace(values=None, category_names={}))


def predict_block(block: Block, first: int, trees: Trees, **call: Any) -> Any:
    return _predict(trees, _bin(block, first, trees), **call)[0]


def _predict(
    trees: Trees,
    *blocks: _Ready,
    finish: Finish,
    limits: BatchLimits,
    poll: Poll = MEAN,
    join: Join = _concatenate,
    owner: Any = None,
) -> list[Any]:
    """Return each block's result. A block whose votes do not fit comes alone, and is taken in batches."""
    if len(blocks[0].bins) > limits.rows:
        batches = blocks[0].batches(limits.rows)
        return [join(_predict(trees, batch, finish=finish, limits=limits, poll=poll)[0] for batch in batches)]
    bins = np.concatenate([each.bins for each in blocks]) if len(blocks) > 1 else blocks[0].bins
    votes, results = poll.take(trees, bins, limits.window), []
    for block in blocks:
        results.append(finish(trees, votes[: len(block.bins)], block.rest))
        votes = votes[len(block.bins) :]
    return results
