"""Find, in one pass, the out-of-bag loss that a forest would have if it were pruned to each minimum node size."""

from typing import NamedTuple

import numpy as np

from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.measure import Batch, evaluate_measure
from dask_frf.kernels.evaluating.losses import Contrasts, LossSums, plain_losses, score_votes
from dask_frf.kernels.evaluating.pruning_curve import add_pruned_votes, new_pruned_leaves
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import NODE
from dask_frf.kernels.predicting.traverse import descend
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.model.forest import Trees
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.prediction.batch_limits import STORE_THE_FOREST
from dask_frf.runtime.budget import BudgetError
from dask_frf.runtime.tasks import spans
from dask_frf.storage.chunked_array import Rows

_SORTING_BYTES = 32  # for each row, to put them in the order of their leaves
_NUMBERS_PER_SIZE = 6  # beside a vote: three in `PrunedLeaves`, and three of scratch


class PruningCurve(NamedTuple):
    sizes: Array  # rising values of `min_samples_split`
    losses: Array  # [size]

    @property
    def best(self) -> int:
        """The largest size of least loss. Rounding, which depends on the chunks, must not break a tie."""
        is_least = np.isclose(self.losses, self.losses.min(), rtol=1e-10, atol=0)
        return int(self.sizes[is_least][-1])


def pruning_curve(eval_set: EvalSet) -> PruningCurve:
    """Return the loss at the forest's own size, and at each power of two from there up to the number of rows."""
    forest = eval_set.forest
    own_size = forest.tree_params.min_samples_split
    powers = range(own_size.bit_length(), forest.n_rows.bit_length())
    sizes = np.array([own_size, *(2**power for power in powers)])
    if forest.trees.in_memory and eval_set.table.runner.remote:
        eval_set = _reserve_details(eval_set)
    measure = _PruningMeasure(sizes, forest.details, forest.tree_params.target)
    sums = evaluate_measure(eval_set, measure, "node-sizes", bytes_read_per_batch=forest.nbytes)
    return PruningCurve(sizes, sums.means())


def _reserve_details(eval_set: EvalSet) -> EvalSet:
    """Take the forest's details out of the budget, since each worker gets a copy of them too."""
    forest, resources = eval_set.forest, eval_set.resources
    if forest.nbytes > resources.budget:
        raise BudgetError.needing(2 * forest.nbytes, resources.budget, "this forest", STORE_THE_FOREST)
    return eval_set._replace(resources=resources._replace(budget=resources.budget - forest.details.nbytes))


class _PruningMeasure(NamedTuple):
    """A `Measure` that has an entry for each size, with that size's version of the row's vote."""

    sizes: Array
    details: Rows
    target: CompiledTarget

    @property
    def contrasts(self) -> Contrasts:
        return plain_losses(len(self.sizes))

    def fixed_bytes(self, trees: Trees) -> int:
        return 8 * len(self.sizes) * (trees.vote_width + _NUMBERS_PER_SIZE)

    def row_bytes(self, trees: Trees, n_entries: int) -> int:
        return 8 * n_entries * trees.vote_width + _SORTING_BYTES

    def entry_counts(self, trees: Trees) -> tuple[int, int]:
        return len(self.sizes), len(self.sizes)

    def add_batch(self, batch: Batch, n_entries: int, loss_sums: LossSums, influences: Array) -> int:
        trees, bins = batch.trees, batch.chunk.bins
        votes = np.zeros((len(bins), trees.vote_width, len(self.sizes)))
        n_voters = np.zeros(len(bins), np.uint32)
        # Records with their details must fit in the bytes of a window without them.
        detail_bytes = 4 * self.details.shape[1]  # They are stored as uint32.
        max_records = max(batch.window * NODE.itemsize // (NODE.itemsize + detail_bytes), 1)

        for tree, cursors, windows in batch.traversals(bins):
            for window in windows:
                descend(window, cursors)
            n_voters[cursors.rows] += 1
            pruned = new_pruned_leaves(self.sizes, trees.vote_width, cursors.rows, cursors.at)
            for span in spans(range(trees.bounds[tree], trees.bounds[tree + 1]), max_records):
                records = NodeArrays(trees.nodes[span.start : span.stop], self.details[span.start : span.stop]).fields()
                add_pruned_votes(records, span.start, pruned, self.target, trees.majority, votes)
        score_votes(votes, n_voters, batch.targets, loss_sums, np.empty((3, len(self.sizes))))
        return n_entries
