"""Score a forest's predictions against a table's y in one pass, for the estimators' `score` and `evaluate`."""

from functools import partial, reduce

from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.batch_limits import BatchLimits
from dask_frf.prediction.predict import prediction_tasks
from dask_frf.runtime.tasks import reduction
from dask_frf.table.block import Block
from dask_frf.table.containers import no_rows
from dask_frf.table.table import Table
from dask_frf.targets.evaluation import MetricState, add_states


def score_block(trees: Trees, votes: Array, block: Block, all_metrics: bool = True) -> MetricState:
    """Score the mean votes on a block's rows, given as `[row, component]`."""
    return trees.target.metric_state(votes, block, all_metrics=all_metrics)


def score_table(trees: Trees, table: Table, limits: BatchLimits, all_metrics: bool) -> MetricState:
    """Return the sum of the blocks' states. Without `all_metrics`, only its `score` need be right."""
    finish = partial(score_block, all_metrics=all_metrics)
    states = prediction_tasks(trees, table, finish, limits, join=partial(reduce, add_states))
    state: MetricState = table.runner.compute([reduction("merge-scores", add_states, states)], "Scoring", states)[0]
    if state.n_rows == 0:
        raise no_rows(table.schema)
    return state
