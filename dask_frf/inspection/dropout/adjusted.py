"""Estimate the adjusted dropout measures: how much features add to the covariance of a tree's votes with the target.

For calibrated votes, that covariance is the fall in squared loss. But the loss also moves with how far trees overfit,
and a useless feature changes that in either direction. Overfitting has no covariance with targets that are out of bag.
"""

from dataclasses import dataclass

import numpy as np

from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.measure import MeasureSums, evaluate_measure
from dask_frf.inspection.dropout.feature_effects import feature_effects
from dask_frf.inspection.dropout.tree_features import TreeFeatures
from dask_frf.inspection.dropout.tree_votes import TreeVoteMeasure, guess_entries
from dask_frf.inspection.estimates import Estimates, are_pairs, each_feature
from dask_frf.inspection.permutation import permutation_estimates
from dask_frf.kernels.evaluating.losses import BRIER, ERROR, Contrasts, EvalTargets, LossSums
from dask_frf.kernels.inspecting.dropout import TreeVotes, score_covariances
from dask_frf.kernels.layouts import Array
from dask_frf.model.feature_subsets import INDEPENDENT
from dask_frf.model.forest import Trees

_TREE_BYTES = 20  # two float64 of scratch, and a uint32 in the contrasts


def adjusted_estimates(eval_set: EvalSet, name: str, tree_features: TreeFeatures, features: Array) -> Estimates:
    """Return the importances of features given as `[estimate, 1]`, or the interactions of pairs as `[estimate, 2]`."""
    forest = eval_set.forest
    has_fixed_size = forest.sampler.features_per_tree != INDEPENDENT
    brier_scale = 0.5 if forest.trees.vote_width == 2 else 1.0  # as in `find_losses`
    covariances = _tree_covariances(eval_set, name, tree_features)

    def effects_of(features: Array) -> Estimates:
        effects = feature_effects(covariances.means(), covariances.deviations(), tree_features, features)
        effects = effects.times(forest.tree_params.target.max_deviation**2)
        if not has_fixed_size:
            return effects
        lost = _covariance_lost_by_permuting(eval_set, tree_features, features).times(1 / brier_scale)
        return _adjust_for_fixed_size(effects, lost, features)

    estimates = effects_of(features)
    if are_pairs(features):
        importances = effects_of(each_feature(eval_set.table.schema))
        upper_bounds = importances.values + 2 * importances.errors  # so that chance does not hide a weak pair
        partner_share = _partner_share(tree_features) if has_fixed_size else 0.5
        estimates = _limit_interactions(estimates, upper_bounds[features], partner_share)
    return estimates if eval_set.scorer.loss == ERROR else estimates.times(brier_scale)


def _tree_covariances(eval_set: EvalSet, name: str, tree_features: TreeFeatures) -> MeasureSums:
    """Estimate each tree's covariance with the target, less a constant, in units of `max_deviation` squared."""
    forest, summary = eval_set.forest, eval_set.summary
    trees, target = forest.trees, forest.tree_params.target
    mean_vote = forest.target.mean_vote(summary.class_weights, eval_set.scorer.divisors, summary.weighted_y)
    # A tree that has no features takes the last version, which is that of the constant vote.
    versions = np.where(tree_features.has.any(axis=1), np.arange(trees.n_trees), trees.n_trees).astype(np.uint32)
    measure = _CovarianceMeasure(
        target=target,
        majority=False,  # Majority votes would make the covariance depend on how pure the leaves are.
        likely_entries=guess_entries(trees),
        contrasts=Contrasts(versions[None], np.ones(1)),
        mean_vote=(mean_vote - target.centre) / target.max_deviation,
    )
    return evaluate_measure(eval_set, measure, name, trial=False)


def _covariance_lost_by_permuting(eval_set: EvalSet, tree_features: TreeFeatures, features: Array) -> Estimates:
    """Return the covariance that the trees with some features lose when these are permuted, on the Brier scale."""
    if eval_set.scorer.loss == ERROR:
        eval_set = eval_set._replace(scorer=eval_set.scorer._replace(loss=BRIER))
    has_them_all = tree_features.kinds(features)[:, -1]
    return permutation_estimates(eval_set, features).times(0.5 / has_them_all.mean(axis=0))


def _adjust_for_fixed_size(effects: Estimates, lost: Estimates, features: Array) -> Estimates:
    """Correct the effects in trees of a fixed number of features, where each takes the place of another.

    Such trees show only how features differ from each other. The covariance `lost` by permuting supplies the zero, and
    also a limit, since a feature adds no more to a tree than the tree loses when it is permuted.
    """
    zero = 0.0 if are_pairs(features) else np.median(effects.values - lost.values)
    return Estimates(np.minimum(effects.values - zero, lost.values), np.maximum(effects.errors, lost.errors))


def _partner_share(tree_features: TreeFeatures) -> float:
    """Return the share of the other features that a tree of a fixed size has, given that it has one."""
    n_features = tree_features.has.shape[1]
    return float(tree_features.has.sum(axis=1).mean() - 1) / (n_features - 1)


def _limit_interactions(interactions: Estimates, importances: Array, partner_share: float) -> Estimates:
    """Limit interactions to what their features' importances, given as `[pair, 2]`, allow.

    A feature's importance is a mean over the trees that have its partner, which are `partner_share` of all, and those
    that lack it. It cannot be negative in either set. So a positive interaction is at most the lesser importance over
    `partner_share`, and a negative one at most that over `1 - partner_share`. Any more would only say that the harm
    done by a useless feature depends on the tree's other features.
    """
    values = interactions.values
    lesser_importance = importances.min(axis=1).clip(min=0)
    limits = lesser_importance / np.where(values > 0, partner_share, 1 - partner_share)
    sizes = np.fmin(abs(values), limits)
    return Estimates(np.where(sizes > 0, np.copysign(sizes, values), 0.0), interactions.errors)


@dataclass(frozen=True)
class _CovarianceMeasure(TreeVoteMeasure):
    """A measure with an estimate for each tree, which is the covariance of its votes with the target."""

    mean_vote: Array  # [component], in the units of the entries

    def fixed_bytes(self, trees: Trees) -> int:
        return _TREE_BYTES * (trees.n_trees + 1)

    def score(self, votes: TreeVotes, targets: EvalTargets, loss_sums: LossSums, influences: Array) -> None:
        n_trees = self.contrasts.versions.size
        score_covariances(votes, self.mean_vote, targets, loss_sums, np.empty((2, n_trees + 1)))
