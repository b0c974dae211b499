"""The out-of-bag loss that a forest would have at each minimum node size, from one pass."""

from typing import NamedTuple

import numpy as np

from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.measure import Batch, evaluate_measure
from dask_frf.kernels.evaluating.losses import LossSums
from dask_frf.kernels.evaluating.pruning_curve import runs_for, score_sizes, vote_by_size
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import NODE
from dask_frf.kernels.predicting.traverse import descend
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.model.forest import Trees
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.prediction.votes import STORE_THE_FOREST
from dask_frf.runtime.budget import BudgetError
from dask_frf.runtime.tasks import spans
from dask_frf.storage.chunked_array import Rows

_SORTING_BYTES = 32  # for each row, to put them in the order of their leaves


class PruningCurve(NamedTuple):
    sizes: Array
    losses: Array

    @property
    def best(self) -> int:
        """The largest size of least loss. Rounding, which depends on the chunks, must not break a tie."""
        return int(self.sizes[np.isclose(self.losses, self.losses.min(), rtol=1e-10, atol=0)][-1])


def pruning_curve(eval_set: EvalSet) -> PruningCurve:
    """The sizes are the forest's own, and the powers of two from there up to the number of rows."""
    forest, resources = eval_set.forest, eval_set.resources
    own = forest.tree_params.min_samples_split
    sizes = np.array([own, *(2**power for power in range(own.bit_length(), forest.n_rows.bit_length()))])
    if forest.trees.in_memory and eval_set.table.runner.remote:  # workers get the details too
        if forest.nbytes > resources.budget:
            raise BudgetError.needing(2 * forest.nbytes, resources.budget, "this forest", STORE_THE_FOREST)
        eval_set = eval_set._replace(resources=resources._replace(budget=resources.budget - forest.details.nbytes))
    totals = evaluate_measure(
        eval_set, _Sizes(sizes, forest.details, forest.tree_params.target), "node-sizes", read_by_batch=forest.nbytes
    )
    return PruningCurve(sizes, totals.means())


class _Sizes(NamedTuple):
    """An `Measure` with a version of each vote for every size."""

    sizes: Array
    details: Rows
    target: CompiledTarget

    @property
    def terms(self) -> Array:
        return np.arange(len(self.sizes), dtype=np.uint32)[None]

    @property
    def signs(self) -> Array:
        return np.ones(1)

    def fixed_bytes(self, trees: Trees) -> int:
        return 8 * len(self.sizes) * (trees.vote_width + 6)

    def row_bytes(self, trees: Trees, width: int) -> int:
        return 8 * width * trees.vote_width + _SORTING_BYTES

    def widths(self, trees: Trees) -> tuple[int, int]:
        return len(self.sizes), len(self.sizes)

    def run(self, batch: Batch, width: int, loss_sums: LossSums, influences: Array) -> int:
        trees, bins = batch.trees, batch.chunk.bins
        votes, counts = np.zeros((len(bins), trees.vote_width, width)), np.zeros(len(bins), np.uint32)
        page = max(batch.window * NODE.itemsize // (NODE.itemsize + 4 * self.details.shape[1]), 1)
        for tree, walk, windows in batch.walks(bins):
            for window in windows:
                descend(window, walk)
            counts[walk.rows] += 1
            runs = runs_for(self.sizes, trees.vote_width, walk.rows, walk.at)
            for some in spans(range(*trees.bounds[tree : tree + 2]), page):
                records = NodeArrays(trees.nodes[some.start : some.stop], self.details[some.start : some.stop]).fields()
                vote_by_size(records, some.start, runs, self.target, trees.majority, votes)
        score_sizes(votes, counts, batch.truth, loss_sums, np.empty((3, width)))
        return width
