"""How the out-of-bag loss falls as trees are added."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import predictor_of
from dask_frf.evaluation.measure import Batch, evaluate_measure
from dask_frf.inspection.inputs import Given, prepare
from dask_frf.kernels.evaluating.losses import LossSums, enter_rows
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.predicting.traverse import vote
from dask_frf.model.forest import Trees

if TYPE_CHECKING:
    import pandas as pd

    from dask_frf.estimators.base import BaseForest

_MOST_POINTS = 100  # each costs about as much as a tree


def error_by_trees(
    forest: "BaseForest", X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, scoring: str | None = None
) -> "pd.DataFrame":
    """The out-of-bag loss of the forest's first tree, of its first two, and so on.

    The parameters are those of `permutation_importance`, but a classifier's `scoring` defaults to "error".

    Returns
    -------
    DataFrame with the loss, named by `scoring`, and its `std_error`, indexed by up to 100 numbers of trees.
    """
    trees = predictor_of(forest).forest.trees
    if scoring is None:
        scoring = "error" if "error" in trees.target.losses else next(iter(trees.target.losses))
    eval_set = prepare(forest, Given(X, y, sample_weight, groups, scoring))
    sizes = _sizes(trees.n_trees)
    totals = evaluate_measure(
        eval_set, _Growth(sizes, np.zeros((1, len(sizes)), np.uint32), np.ones(1)), "error-by-trees"
    )

    import pandas as pd

    return pd.DataFrame({scoring: totals.means(), "std_error": totals.errors()}, pd.Index(sizes, name="trees"))


def _sizes(n_trees: int) -> Array:
    """Closest together at the start, where the curve bends."""
    steps = np.arange(min(n_trees, _MOST_POINTS))
    return np.asarray(1 + steps + (n_trees - len(steps)) * steps**2 // max(steps[-1] ** 2, 1))


class _Growth(NamedTuple):
    """An `Measure` that scores each row's running vote, so that every row has a width of 1."""

    sizes: Array
    terms: Array
    signs: Array

    def fixed_bytes(self, trees: Trees) -> int:
        return 0

    def row_bytes(self, trees: Trees, width: int) -> int:
        return 8 * (trees.vote_width + 2)

    def widths(self, trees: Trees) -> tuple[int, int]:
        return 1, 1

    def run(self, batch: Batch, width: int, loss_sums: LossSums, influences: Array) -> int:
        bins, points = batch.chunk.bins, {size: point for point, size in enumerate(self.sizes.tolist())}
        votes, voters = np.zeros((len(bins), batch.trees.vote_width)), np.zeros(len(bins))
        for tree, walk, windows in batch.walks(bins):
            for window in windows:
                vote(window, walk, batch.trees.majority, votes)
            voters[walk.rows] += 1
            if (point := points.get(tree + 1)) is not None:
                one = LossSums(np.zeros((1, 1), np.uint32), loss_sums.signs, np.zeros((len(loss_sums.sums), 2, 1)))
                enter_rows(votes[..., None], voters[:, None], batch.truth, one, np.empty(1), np.empty(1))
                loss_sums.sums[..., point] += one.sums[..., 0]
        return width
