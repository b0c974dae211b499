"""Note each tree's vote on each row, for the dropout measures to score."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dask_frf.evaluation.measure import Batch
from dask_frf.kernels.evaluating.losses import EvalTargets, LossSums
from dask_frf.kernels.inspecting.dropout import Ballots, ballot_layout, cast_ballots
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import ends_a_leaf, is_leaf
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.forest import Trees

_SAMPLED_RECORDS = 4096


@dataclass(frozen=True)
class TreeVoteMeasure(ABC):
    """An `Measure` in which a row's width is the number of its ballots."""

    tree_params: TreeParams
    majority: bool
    likely_width: int
    terms: Array
    signs: Array

    @abstractmethod
    def score(self, ballots: Ballots, truth: EvalTargets, loss_sums: LossSums, influences: Array) -> None:
        """Add a batch to the sums. Votes and targets are less the target's `centre`, in units of `max_deviation`."""

    def row_bytes(self, trees: Trees, width: int) -> int:
        return width * ballot_layout(trees.n_trees).itemsize

    def widths(self, trees: Trees) -> tuple[int, int]:
        widest = trees.n_trees * (1 if self.majority else trees.vote_width)
        return min(self.likely_width, widest), widest

    def run(self, batch: Batch, width: int, loss_sums: LossSums, influences: Array) -> int:
        n_rows, centre, reach = (
            len(batch.chunk.bins),
            self.tree_params.target.centre,
            self.tree_params.target.max_deviation,
        )
        cast = np.empty((width, n_rows), ballot_layout(batch.trees.n_trees))
        ballots = Ballots(cast, np.zeros(n_rows, np.int64), centre, reach)
        for tree, walk, windows in batch.walks(batch.chunk.bins):
            for window in windows:
                cast_ballots(window, tree, walk, self.majority, ballots)
        needed = int(ballots.counts.max())
        if needed <= width:
            truth = batch.truth._replace(outcomes=(batch.truth.outcomes - centre) / reach)
            self.score(ballots, truth, loss_sums, influences)
        return needed


def likely_ballots(trees: Trees) -> int:
    """Guess a row's ballots from the first leaves. Rows crowd into those of many classes, so the guess is generous."""
    nodes = next(trees.windows(range(1), _SAMPLED_RECORDS)).nodes[:_SAMPLED_RECORDS]
    per_leaf = np.count_nonzero(is_leaf(nodes)) / max(int(ends_a_leaf(nodes).sum()), 1)
    return math.ceil(1.5 * max(per_leaf, 1) * trees.n_trees)
