"""Score each training row with the trees that did not draw it."""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.records import Array, Binned
from dask_frf.model.binned import BinnedTable, spans
from dask_frf.model.draws import Draws
from dask_frf.model.forest import Forest, Trees
from dask_frf.prediction.metrics import Tally, total
from dask_frf.prediction.scoring import tally_block
from dask_frf.prediction.votes import allowance, mean_votes
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import reduction, task
from dask_frf.table.block import Block, Coded


class OutOfBag(NamedTuple):
    tally: Tally  # of the rows that were out of some tree's bag


def out_of_bag_votes(trees: Trees, draws: Draws, chunk: Binned, window: int) -> Array:
    return mean_votes(trees, chunk.bins, window, lambda tree: draws.index_row(tree, chunk) == 0)


def score_out_of_bag(forest: Forest, binned: Any, runner: Runner, resources: Resources) -> OutOfBag:
    """`binned` is a dependency that gives the `BinnedTable`."""
    allowed, model = allowance(forest.trees, resources), runner.share("forest", forest.trees)
    size = min(allowed.rows, max(-(-forest.n_rows // resources.cores), 1000))
    parts = [
        task("out-of-bag", _score_rows, binned, model, draws=forest.draws, rows=rows, window=allowed.window)
        for rows in spans(range(forest.n_rows), size)
    ]
    return OutOfBag(runner.compute([reduction("merge-scores", total, parts)], "Scoring out of bag", parts)[0])


def _score_rows(table: BinnedTable, trees: Trees, draws: Draws, rows: range, window: int) -> Tally:
    chunk = table.chunk(rows)
    votes = out_of_bag_votes(trees, draws, chunk, window)
    scored, classes = ~np.isnan(votes[:, 0]), trees.encoding.classes
    outcomes = Block(np.empty((0, 0)), {})
    if classes is None:
        outcomes = outcomes._replace(targets=chunk.targets[scored])
    else:
        outcomes = outcomes._replace(labels=Coded(chunk.labels[scored], classes))
    return tally_block(trees, votes[scored], outcomes)
