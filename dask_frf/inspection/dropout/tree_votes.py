"""Note each tree's vote on each row, which is the first step of both dropout measures."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dask_frf.evaluation.measure import Batch
from dask_frf.kernels.evaluating.losses import Contrasts, EvalTargets, LossSums
from dask_frf.kernels.inspecting.dropout import TreeVotes, entry_layout, note_tree_votes
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import ends_a_leaf, is_leaf
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.model.forest import Trees

_SAMPLED_RECORDS = 4096
_ENTRY_MARGIN = 1.5  # Rows crowd into the leaves of many classes, so the mean leaf is too low a guess.


@dataclass(frozen=True)
class TreeVoteMeasure(ABC):
    """A `Measure` that has an entry for each component of each tree's vote on a row. A subclass scores them."""

    target: CompiledTarget
    majority: bool
    likely_entries: int
    contrasts: Contrasts

    @abstractmethod
    def score(self, votes: TreeVotes, targets: EvalTargets, loss_sums: LossSums, influences: Array) -> None:
        """Add a batch to the sums. The votes and y are less the target's `centre`, in units of `max_deviation`."""

    def row_bytes(self, trees: Trees, n_entries: int) -> int:
        return n_entries * entry_layout(trees.n_trees).itemsize

    def entry_counts(self, trees: Trees) -> tuple[int, int]:
        max_entries = trees.n_trees if self.majority else trees.n_trees * trees.vote_width
        return min(self.likely_entries, max_entries), max_entries

    def add_batch(self, batch: Batch, n_entries: int, loss_sums: LossSums, influences: Array) -> int:
        bins = batch.chunk.bins
        votes = TreeVotes(
            entries=np.empty((n_entries, len(bins)), entry_layout(batch.trees.n_trees)),
            n_entries=np.zeros(len(bins), np.int64),
            centre=self.target.centre,
            max_deviation=self.target.max_deviation,
        )
        for tree, cursors, windows in batch.traversals(bins):
            for window in windows:
                note_tree_votes(window, tree, cursors, self.majority, votes)
        needed = int(votes.n_entries.max())
        if needed <= n_entries:
            scaled_y = (batch.targets.y - votes.centre) / votes.max_deviation
            self.score(votes, batch.targets._replace(y=scaled_y), loss_sums, influences)
        return needed


def guess_entries(trees: Trees) -> int:
    """Guess how many entries a row needs, from the number of records in the first tree's first leaves."""
    nodes = next(trees.windows(range(1), _SAMPLED_RECORDS)).nodes[:_SAMPLED_RECORDS]
    records_per_leaf = np.count_nonzero(is_leaf(nodes)) / max(int(ends_a_leaf(nodes).sum()), 1)
    return math.ceil(_ENTRY_MARGIN * max(records_per_leaf, 1) * trees.n_trees)
