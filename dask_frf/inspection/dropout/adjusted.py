"""The adjusted dropout measures, which say how much features add to the covariance of a tree's votes with the target.

For calibrated votes, that covariance is the fall in squared loss. But the loss also moves with how far trees overfit,
and a useless feature changes that in either direction. Overfitting has no covariance with targets that are out of bag.
"""

from dataclasses import dataclass

import numpy as np

from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.measure import evaluate_measure
from dask_frf.inspection.dropout.feature_effects import feature_effects
from dask_frf.inspection.dropout.tree_features import Holdings
from dask_frf.inspection.dropout.tree_votes import TreeVoteMeasure, likely_ballots
from dask_frf.inspection.permutation import shuffled_estimates
from dask_frf.inspection.results import Estimates, each_feature
from dask_frf.kernels.evaluating.losses import BRIER, ERROR, EvalTargets, LossSums
from dask_frf.kernels.inspecting.dropout import Ballots, enter_covariances
from dask_frf.kernels.layouts import Array
from dask_frf.model.feature_subsets import INDEPENDENT
from dask_frf.model.forest import Trees


def added_covariances(eval_set: EvalSet, name: str, holdings: Holdings, features: Array) -> Estimates:
    """Measure each row of `features`, which is `[measure, 1]` or `[measure, 2]`."""
    trees, tree_params = eval_set.forest.trees, eval_set.forest.tree_params
    independent = eval_set.forest.sampler.features_per_tree == INDEPENDENT
    # The ledger has a measure for each tree. One without features takes the last score, that of a constant vote.
    terms = np.where(holdings.has.any(axis=1), np.arange(trees.n_trees), trees.n_trees).astype(np.uint32)
    # Whole votes would depend on how pure the leaves are, so leaves give their shares even under majority voting.
    experiment = _Covariances(
        tree_params, False, likely_ballots(trees), terms[None], np.ones(1), _mean_outcome(eval_set)
    )
    totals = evaluate_measure(eval_set, experiment, name, trial=False)
    brier_scale = 0.5 if trees.vote_width == 2 else 1.0

    def measure(features: Array) -> Estimates:
        effects = feature_effects(totals.means(), totals.deviations(), holdings, features).times(
            tree_params.target.max_deviation**2
        )
        if independent:
            return effects
        return _anchored(effects, _lost_by_shuffling(eval_set, holdings, features).times(1 / brier_scale), features)

    estimates = measure(features)
    if features.shape[1] == 2:
        alone = measure(each_feature(eval_set.table.schema))
        at_most = alone.values + 2 * alone.errors  # so that chance in an importance does not hide a weak pair
        estimates = _bounded(estimates, at_most[features], 0.5 if independent else _share_of_others(holdings))
    return estimates if eval_set.scorer.loss == ERROR else estimates.times(brier_scale)


def _mean_outcome(eval_set: EvalSet) -> Array:
    """Return the classes' shares or the mean target, weighted as the loss is and in the units of the ballots."""
    summary, target = eval_set.summary, eval_set.forest.tree_params.target
    mean = eval_set.forest.target.mean_vote(summary.class_weights, eval_set.scorer.divisors, summary.target_sum)
    return (mean - target.centre) / target.max_deviation


def _lost_by_shuffling(eval_set: EvalSet, holdings: Holdings, features: Array) -> Estimates:
    """Return the covariance that the trees with some features lose when these are shuffled, on the Brier scale."""
    if eval_set.scorer.loss == ERROR:
        eval_set = eval_set._replace(scorer=eval_set.scorer._replace(loss=BRIER))
    share_of_trees = holdings.kinds(features)[:, -1].mean(axis=0)
    return shuffled_estimates(eval_set, features).times(0.5 / share_of_trees)


def _anchored(effects: Estimates, shuffled: Estimates, features: Array) -> Estimates:
    """Correct the effects in trees of a fixed number of features, where each takes the place of another.

    Such trees show only how features differ from each other. Shuffling supplies the zero, and also a limit,
    since a feature adds no more to a tree than the tree loses when it is shuffled.
    """
    zero = np.median(effects.values - shuffled.values) if features.shape[1] == 1 else 0.0
    return Estimates(np.minimum(effects.values - zero, shuffled.values), np.maximum(effects.errors, shuffled.errors))


def _share_of_others(holdings: Holdings) -> float:
    """Return the share of the other features that a tree of a fixed size has, given that it has one."""
    return float(holdings.has.sum(axis=1).mean() - 1) / (holdings.has.shape[1] - 1)


def _bounded(interactions: Estimates, importances: Array, share: float) -> Estimates:
    """Limit interactions to what their features' importances, given as `[pair, 2]`, leave room for.

    A feature adds no less than nothing to what a tree can know, whether or not the tree has its partner, as `share`
    of them do. Beyond that, an interaction only says that the harm done by a useless feature depends on its company.
    """
    room = importances.min(axis=1).clip(min=0)
    sizes = np.fmin(abs(interactions.values), room / np.where(interactions.values > 0, share, 1 - share))
    return interactions._replace(values=np.where(sizes > 0, np.copysign(sizes, interactions.values), 0.0))


@dataclass(frozen=True)
class _Covariances(TreeVoteMeasure):
    mean_outcome: Array  # [output]

    def fixed_bytes(self, trees: Trees) -> int:
        return 20 * (trees.n_trees + 1)

    def score(self, ballots: Ballots, truth: EvalTargets, loss_sums: LossSums, influences: Array) -> None:
        enter_covariances(ballots, self.mean_outcome, truth, loss_sums, np.empty((2, loss_sums.terms.size + 1)))
