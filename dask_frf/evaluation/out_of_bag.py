"""Score each training row with the trees that did not draw it."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dask_frf.evaluation.eval_chunks import binned_packs, end_to_end
from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.binned_table import BinnedTable
from dask_frf.model.forest import Forest, Trees
from dask_frf.model.sampler import Sampler
from dask_frf.prediction.votes import batch_limits, mean_votes
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import reduction, spans, task
from dask_frf.table.block import Block
from dask_frf.table.table import Table
from dask_frf.targets.evaluation import MetricState, add_states

_PHASE = "Scoring out of bag"
_TALLIED_ROWS, _TALLIED_VOTES = 16_384, 2**21  # at once; a tally takes several times their memory


class OutOfBag(NamedTuple):
    tally: MetricState  # of the rows that were out of some tree's bag
    votes: Array | None = None  # for every row, with NaN for the others
    outcomes: Array | None = None  # their class numbers or targets


class _Part(NamedTuple):
    rows: slice
    tally: MetricState
    votes: Array
    outcomes: Array


def keeps_votes(oob_score: object, table: Table) -> bool:
    """Say whether every row's votes are held. A lazy table's are computed on demand, unless a callable scores them."""
    return callable(oob_score) or (bool(oob_score) and not table.lazy)


def out_of_bag_votes(trees: Trees, sampler: Sampler, chunk: BinnedChunk, window: int) -> Array:
    return mean_votes(trees, chunk.bins, window, lambda tree: sampler.out_of_bag(tree, chunk))


def score_out_of_bag(forest: Forest, binned: Any, runner: Runner, resources: Resources, keep_votes: bool) -> OutOfBag:
    """`binned` is a dependency that gives the `BinnedTable`."""
    limits, model = batch_limits(forest.trees, resources), runner.share("forest", forest.trees)
    rounds = -(-forest.n_rows // (limits.rows * resources.cores))
    size = max(-(-forest.n_rows // (rounds * resources.cores)), min(limits.rows, 1000))
    call = {"sampler": forest.sampler, "window": limits.window, "keep_votes": keep_votes}
    parts = [
        task("out-of-bag", _score_rows, binned, model, rows=rows, **call) for rows in spans(range(forest.n_rows), size)
    ]
    return _gather(parts, forest, runner, keep_votes)


def rescore_out_of_bag(eval_set: EvalSet, keep_votes: bool) -> OutOfBag:
    """The same, once the fit's binned table is gone."""
    forest, runner = eval_set.forest, eval_set.table.runner
    limits, model = batch_limits(forest.trees, eval_set.resources), runner.share("forest", forest.trees)
    call = {"sampler": forest.sampler, "window": limits.window, "keep_votes": keep_votes}
    parts = [task("out-of-bag", _score_chunks, model, *pack, **call) for pack in binned_packs(eval_set, limits.rows)]
    return _gather(parts, forest, runner, keep_votes)


def _gather(parts: list[Delayed], forest: Forest, runner: Runner, keep_votes: bool) -> OutOfBag:
    if not keep_votes:
        return OutOfBag(runner.compute([reduction("merge-scores", add_states, parts)], _PHASE, parts)[0])
    votes = np.empty((forest.n_rows, forest.trees.vote_width))
    outcomes = np.empty(forest.n_rows, forest.target.dtype)

    def collect(part: _Part) -> MetricState:
        votes[part.rows], outcomes[part.rows] = part.votes, part.outcomes
        return part.tally

    if runner.remote:  # they come straight to this process, so that no worker holds them all
        return OutOfBag(add_states(*map(collect, runner.compute(parts, _PHASE))), votes, outcomes)
    tallies = [task("collect", collect, part) for part in parts]
    return OutOfBag(_gather(tallies, forest, runner, keep_votes=False).tally, votes, outcomes)


def _score_rows(table: BinnedTable, trees: Trees, rows: range, **call: Any) -> MetricState | _Part:
    return _score_chunks(trees, table.chunk(rows), **call)


def _score_chunks(
    trees: Trees, *chunks: BinnedChunk, sampler: Sampler, window: int, keep_votes: bool
) -> MetricState | _Part:
    chunk = end_to_end(chunks)
    votes = out_of_bag_votes(trees, sampler, chunk, window)
    runs = spans(range(len(votes)), min(_TALLIED_ROWS, max(_TALLIED_VOTES // trees.vote_width, 1))) or [range(0)]
    tally = reduce(add_states, (_tally(trees, votes[run.start : run.stop], chunk.part(run)) for run in runs))
    return _Part(slice(chunk.first, chunk.first + len(votes)), tally, votes, chunk.y) if keep_votes else tally


def _tally(trees: Trees, votes: Array, chunk: BinnedChunk) -> MetricState:
    """Score the rows on which some tree voted."""
    scored = ~np.isnan(votes[:, 0])
    return trees.target.metric_state(votes[scored], Block(None, {}, chunk.y[scored], trees.target.classes))
