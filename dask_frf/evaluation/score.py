"""Score a forest on a table with known outcomes."""

from functools import partial, reduce

from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.predict import voting_tasks
from dask_frf.prediction.votes import BatchLimits
from dask_frf.runtime.tasks import reduction
from dask_frf.table.block import Block
from dask_frf.table.containers import no_rows
from dask_frf.table.table import Table
from dask_frf.targets.evaluation import MetricState, add_states


def score_block(trees: Trees, votes: Array, block: Block, ranking: bool = True) -> MetricState:
    return trees.target.metric_state(votes, block, ranking)


def score_table(trees: Trees, table: Table, limits: BatchLimits, ranking: bool) -> MetricState:
    blocks = voting_tasks(trees, table, partial(score_block, ranking=ranking), limits, join=partial(reduce, add_states))
    tally: MetricState = table.runner.compute([reduction("merge-scores", add_states, blocks)], "Scoring", blocks)[0]
    if tally.n_rows == 0:
        raise no_rows(table.schema)
    return tally
