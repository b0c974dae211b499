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
from dask_frf.targets.classification.metrics import MetricState, tally_classes, tally_regression, total


def score_block(trees: Trees, votes: Array, block: Block, ranking: bool = True) -> MetricState:
    bin_mapper = trees.bin_mapper
    if bin_mapper.classes is None:
        assert block.targets is not None
        return tally_regression(votes[:, 0], block.targets, block.weights)
    assert block.labels is not None
    numbers = bin_mapper.class_numbers(block.labels.distinct)
    return tally_classes(votes, block.labels, numbers, bin_mapper.classes, block.weights, ranking)


def score_table(trees: Trees, table: Table, limits: BatchLimits, ranking: bool) -> MetricState:
    blocks = voting_tasks(trees, table, partial(score_block, ranking=ranking), limits, join=partial(reduce, total))
    tally: MetricState = table.runner.compute([reduction("merge-scores", total, blocks)], "Scoring", blocks)[0]
    if tally.n_rows == 0:
        raise no_rows(table.schema)
    return tally
