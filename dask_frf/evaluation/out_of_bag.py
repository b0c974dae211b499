"""Find the out-of-bag score, for which each training row is scored by the trees that did not draw it."""

from functools import partial, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dask_frf.evaluation.eval_chunks import binned_packs, join_chunks
from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.binned_table import BinnedTable
from dask_frf.model.forest import Forest, Trees
from dask_frf.model.sampler import Sampler
from dask_frf.prediction.batch_limits import batch_limits
from dask_frf.prediction.votes import mean_votes
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import reduction, spans, task
from dask_frf.table.block import Block
from dask_frf.table.table import Table
from dask_frf.targets.evaluation import MetricState, add_states

if TYPE_CHECKING:
    from distributed import Future

_PHASE = "Scoring out of bag"
_MIN_TASK_ROWS = 1000
# How much is scored at once. Working out a `MetricState` takes several times the memory of the votes.
_MAX_SCORED_ROWS = 16_384
_MAX_SCORED_COMPONENTS = 2**21


class OutOfBag(NamedTuple):
    """The result of scoring out of bag. It has the arrays only if the votes were to be kept."""

    metric_state: MetricState  # of the rows that were out of some tree's bag
    votes: Array | None = None  # [row, component], with NaN for the other rows
    y: Array | None = None  # [row]: the encoded y


class _ScoredRows(NamedTuple):
    """The result of one task, if the votes are to be kept."""

    rows: slice
    state: MetricState
    votes: Array
    y: Array


def keeps_votes(oob_score: object, table: Table) -> bool:
    """Say whether every row's votes are held. A lazy table's are computed on demand, unless a callable scores them."""
    return callable(oob_score) or (bool(oob_score) and not table.lazy)


def out_of_bag_votes(trees: Trees, sampler: Sampler, chunk: BinnedChunk, window: int) -> Array:
    """Return the mean vote of the trees that did not draw each row, as `[row, component]`, or NaN if all did."""
    return mean_votes(trees, chunk.bins, window, lambda tree: sampler.out_of_bag(tree, chunk))


def score_out_of_bag(
    forest: Forest, binned: "Delayed | Future", runner: Runner, resources: Resources, keep_votes: bool
) -> OutOfBag:
    """Score a forest at the end of its fit. `binned` gives the fit's `BinnedTable`."""
    limits = batch_limits(forest.trees, resources)
    shared_trees = runner.share("forest", forest.trees)
    score = partial(_score_table_rows, sampler=forest.sampler, window=limits.window, keep_votes=keep_votes)
    task_rows = _rows_per_task(forest.n_rows, limits.rows, resources.cores)
    tasks = [
        task("out-of-bag", score, binned, shared_trees, rows=rows) for rows in spans(range(forest.n_rows), task_rows)
    ]
    return _gather(tasks, forest, runner, keep_votes)


def rescore_out_of_bag(eval_set: EvalSet, keep_votes: bool) -> OutOfBag:
    """Score a forest after its fit, from the training data as the user has it."""
    forest, runner = eval_set.forest, eval_set.table.runner
    limits = batch_limits(forest.trees, eval_set.resources)
    shared_trees = runner.share("forest", forest.trees)
    score = partial(_score_chunks, sampler=forest.sampler, window=limits.window, keep_votes=keep_votes)
    tasks = [task("out-of-bag", score, shared_trees, *pack) for pack in binned_packs(eval_set, limits.rows)]
    return _gather(tasks, forest, runner, keep_votes)


def _rows_per_task(n_rows: int, max_rows: int, n_cores: int) -> int:
    """Give every core the same number of tasks, and as few as fit, unless they would be tiny."""
    tasks_per_core = -(-n_rows // (max_rows * n_cores))
    even_share = -(-n_rows // (tasks_per_core * n_cores))
    return max(even_share, min(max_rows, _MIN_TASK_ROWS))


def _gather(tasks: list[Delayed], forest: Forest, runner: Runner, keep_votes: bool) -> OutOfBag:
    if not keep_votes:
        return OutOfBag(_sum_states(tasks, runner))
    votes = np.empty((forest.n_rows, forest.trees.vote_width))
    y = np.empty(forest.n_rows, forest.target.dtype)

    def collect(scored: _ScoredRows) -> MetricState:
        votes[scored.rows] = scored.votes
        y[scored.rows] = scored.y
        return scored.state

    if runner.remote:  # The votes come straight to this process, so that no worker holds them all.
        state = add_states(*map(collect, runner.compute(tasks, _PHASE)))
    else:
        state = _sum_states([task("collect", collect, scored) for scored in tasks], runner)
    return OutOfBag(state, votes, y)


def _sum_states(states: list[Delayed], runner: Runner) -> MetricState:
    return runner.compute([reduction("merge-scores", add_states, states)], _PHASE, states)[0]


def _score_table_rows(
    table: BinnedTable, trees: Trees, rows: range, sampler: Sampler, window: int, keep_votes: bool
) -> MetricState | _ScoredRows:
    return _score_chunks(trees, table.chunk(rows), sampler=sampler, window=window, keep_votes=keep_votes)


def _score_chunks(
    trees: Trees, *chunks: BinnedChunk, sampler: Sampler, window: int, keep_votes: bool
) -> MetricState | _ScoredRows:
    chunk = join_chunks(chunks)
    votes = out_of_bag_votes(trees, sampler, chunk, window)
    max_rows = min(_MAX_SCORED_ROWS, max(_MAX_SCORED_COMPONENTS // trees.vote_width, 1))
    states = (
        _metric_state(trees, votes[span.start : span.stop], chunk.y[span.start : span.stop])
        for span in spans(range(len(votes)), max_rows) or [range(0)]
    )
    state = reduce(add_states, states)
    if not keep_votes:
        return state
    return _ScoredRows(slice(chunk.first, chunk.first + len(votes)), state, votes, chunk.y)


def _metric_state(trees: Trees, votes: Array, y: Array) -> MetricState:
    """Score the rows on which some tree voted."""
    has_votes = ~np.isnan(votes[:, 0])
    return trees.target.metric_state(votes[has_votes], Block(None, {}, y[has_votes], trees.target.classes))
