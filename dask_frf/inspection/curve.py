"""Find how the out-of-bag loss falls as trees are added."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import predictor_of
from dask_frf.evaluation.eval_set import EvalOptions, open_eval_set
from dask_frf.evaluation.measure import Batch, evaluate_measure
from dask_frf.kernels.evaluating.losses import Contrasts, LossSums, new_loss_sums, plain_losses, score_votes
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.predicting.traverse import add_window_votes
from dask_frf.model.forest import Trees

if TYPE_CHECKING:
    import pandas as pd

    from dask_frf.estimators.base import BaseForest

_MAX_POINTS = 100  # Each costs about as much as a tree.


def error_by_trees(
    forest: "BaseForest", X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, scoring: str | None = None
) -> "pd.DataFrame":
    """Return the out-of-bag loss of the forest's first tree, of its first two, and so on.

    The parameters are those of `permutation_importance`, but a classifier's `scoring` defaults to "error".

    Returns
    -------
    DataFrame with the loss, named by `scoring`, and its `std_error`, indexed by up to 100 numbers of trees.
    """
    import pandas as pd

    predictor = predictor_of(forest)
    losses = predictor.forest.target.losses
    if scoring is None:
        scoring = "error" if "error" in losses else next(iter(losses))
    eval_set = open_eval_set(predictor, X, y, sample_weight, groups, EvalOptions(scoring))
    tree_counts = _tree_counts(predictor.forest.trees.n_trees)
    sums = evaluate_measure(eval_set, _FirstTreesMeasure(tree_counts), "error-by-trees")
    return pd.DataFrame({scoring: sums.means(), "std_error": sums.errors()}, pd.Index(tree_counts, name="trees"))


def _tree_counts(n_trees: int) -> Array:
    """Return the numbers of trees to score, from 1 to all. They are closest at the start, where the curve bends."""
    points = np.arange(min(n_trees, _MAX_POINTS))
    n_skipped = n_trees - len(points)
    skipped_so_far = n_skipped * points**2 // max(points[-1] ** 2, 1)
    return np.asarray(1 + points + skipped_so_far)


class _FirstTreesMeasure(NamedTuple):
    """A `Measure` that scores each row's running vote as the trees are added, so that a row needs only one entry."""

    tree_counts: Array  # [estimate]

    @property
    def contrasts(self) -> Contrasts:
        return plain_losses(len(self.tree_counts))

    def fixed_bytes(self, trees: Trees) -> int:
        return 0

    def row_bytes(self, trees: Trees, n_entries: int) -> int:
        return 8 * (trees.vote_width + 2)  # the vote, the number of its trees, and a temporary

    def entry_counts(self, trees: Trees) -> tuple[int, int]:
        return 1, 1

    def add_batch(self, batch: Batch, n_entries: int, loss_sums: LossSums, influences: Array) -> int:
        bins = batch.chunk.bins
        points = {count: point for point, count in enumerate(self.tree_counts.tolist())}
        votes = np.zeros((len(bins), batch.trees.vote_width))
        n_voters = np.zeros(len(bins), np.uint32)
        for tree, cursors, windows in batch.traversals(bins):
            for window in windows:
                add_window_votes(window, cursors, batch.trees.majority, votes)
            n_voters[cursors.rows] += 1
            if tree + 1 in points:
                point_sums = new_loss_sums(plain_losses(1), n_folds=len(loss_sums.sums))
                score_votes(votes[:, :, None], n_voters, batch.targets, point_sums, np.empty((3, 1)))
                loss_sums.sums[:, :, points[tree + 1]] += point_sums.sums[:, :, 0]
        return n_entries
