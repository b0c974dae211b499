"""FastRandomForest's plain dropout measures, which compare the losses of equal panels of trees."""

from dataclasses import dataclass

import numpy as np

from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.measure import evaluate_measure
from dask_frf.evaluation.scorer import PANELS, stream_key
from dask_frf.inspection.dropout.tree_features import Holdings
from dask_frf.inspection.dropout.tree_votes import TreeVoteMeasure, likely_ballots
from dask_frf.inspection.results import Estimates
from dask_frf.kernels.evaluating.losses import EvalTargets, LossSums
from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.inspecting.dropout import PANELS_ABREAST, Ballots, Desk, score_ballots
from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees

# Each panel's sign, by the number of features: without less with, and either alone less neither and both.
_SIGNS = {1: np.array([1.0, -1.0]), 2: np.array([-1.0, 1.0, 1.0, -1.0])}


def plain_differences(eval_set: EvalSet, name: str, holdings: Holdings, features: Array) -> Estimates:
    """Measure each row of `features`, which is `[measure, 1]` or `[measure, 2]`."""
    trees, tree_params, signs = eval_set.forest.trees, eval_set.forest.tree_params, _SIGNS[features.shape[1]]
    seats = equal_panels(holdings, features, eval_set.forest.sampler.seed)
    terms = np.arange(seats[0].size, dtype=np.uint32).reshape(len(signs), -1)
    padded = np.pad(seats.reshape(len(seats), -1).view(np.uint8), [(0, 0), (0, -terms.size % PANELS_ABREAST)])
    experiment = _PanelLosses(
        tree_params, trees.majority, likely_ballots(trees), terms, signs, np.ascontiguousarray(padded)
    )
    totals = evaluate_measure(eval_set, experiment, name, trial=False)
    of_trees = _errors_from_trees(seats, signs, totals.influences, holdings.together) / totals.weights
    return Estimates(totals.means(), np.hypot(totals.errors(), of_trees)).times(tree_params.target.max_deviation**2)


def equal_panels(holdings: Holdings, features: Array, seed: int) -> Array:
    """Choose equally many trees of each kind for each measure, as bool `[tree, panel, measure]`."""
    seats, sizes = holdings.kinds(features), holdings.smallest_kind(features)
    key, n_draws = stream_key(seed, PANELS), -(-len(seats) // holdings.together)
    # Each measure drops its surplus trees in an order of its own, so that their errors are not all alike.
    for m in np.flatnonzero(seats.sum(axis=0).max(axis=0) > sizes).tolist():
        hashes = derive_range(key, m * 2**32, n_draws).repeat(holdings.together)[: len(seats)]
        order = np.argsort(hashes, kind="stable")
        seats[order, :, m] &= seats[order, :, m].cumsum(axis=0) <= sizes[m]
    return seats


def _errors_from_trees(seats: Array, signs: Array, influences: Array, together: int) -> Array:
    """Return the error in each measure's sum that comes from the panels' other features, which more rows do not shrink.

    To first order, a panel's loss is the forest's, less its trees' mean influence times the number of trees.
    """
    sums, squares = influences.T
    sizes = seats[:, 0].sum(axis=0)
    means, spread = np.einsum("t,tkm->km", sums, seats) / sizes, np.zeros(len(sizes))
    for first in range(0, len(seats), together):
        draw = slice(first, first + together)
        spread += np.einsum("k,tkm->m", signs, seats[draw] * (sums[draw, None, None] - means)) ** 2
    spread *= sizes / (sizes - 1)
    by_chance = np.einsum("t,tkm->m", squares, seats)  # from row to row, which the rows' own variance has
    return np.asarray(len(seats) / sizes * np.sqrt((spread - by_chance).clip(min=0)))


@dataclass(frozen=True)
class _PanelLosses(TreeVoteMeasure):
    seats: Array  # [tree, panel]

    def fixed_bytes(self, trees: Trees) -> int:
        return self.seats.nbytes + max(self.seats.shape) * (4 * trees.vote_width + 36)

    def score(self, ballots: Ballots, truth: EvalTargets, loss_sums: LossSums, influences: Array) -> None:
        size, vote_width = max(self.seats.shape), len(truth.outputs)
        desk = Desk(
            votes=np.empty((vote_width, size), np.float32),
            voters=np.empty(size, np.float32),
            losses=np.zeros(size),
            other_losses=np.zeros(size),
            spare=np.empty(size),
            trees=np.empty(size + 1, np.uint32),
            total=np.empty(vote_width, np.float32),
            outputs=np.empty(vote_width + 1, np.uint32),
        )
        score_ballots(ballots, self.seats, truth, loss_sums, desk, influences)
