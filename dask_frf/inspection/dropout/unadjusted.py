"""Estimate FastRandomForest's plain dropout measures, which compare the losses of equally large tree groups."""

from dataclasses import dataclass

import numpy as np

from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.measure import evaluate_measure
from dask_frf.inspection.dropout.tree_features import TreeFeatures
from dask_frf.inspection.dropout.tree_votes import TreeVoteMeasure, guess_entries
from dask_frf.inspection.estimates import Estimates, are_pairs
from dask_frf.kernels.evaluating.losses import Contrasts, EvalTargets, LossSums
from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.inspecting.dropout import GROUP_MULTIPLE, TreeVotes, new_row_scratch, score_tree_groups
from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.model.random_streams import TREE_GROUPS, stream_key

# The sign of the loss of each kind of tree.
_FEATURE_SIGNS = np.array([1.0, -1.0])  # without, with
_PAIR_SIGNS = np.array([-1.0, 1.0, 1.0, -1.0])  # neither, the first, the second, both
_VERSION_BYTES = 36  # in a `RowScratch`, beside the vote


def unadjusted_estimates(eval_set: EvalSet, name: str, tree_features: TreeFeatures, features: Array) -> Estimates:
    """Return the importances of features given as `[estimate, 1]`, or the interactions of pairs as `[estimate, 2]`."""
    forest = eval_set.forest
    target = forest.tree_params.target
    signs = _PAIR_SIGNS if are_pairs(features) else _FEATURE_SIGNS
    in_group = equal_tree_groups(tree_features, features, forest.sampler.seed)
    n_trees, n_kinds, n_estimates = in_group.shape
    n_groups = n_kinds * n_estimates
    padded = np.zeros((n_trees, n_groups + -n_groups % GROUP_MULTIPLE), np.uint8)
    padded[:, :n_groups] = in_group.reshape(n_trees, n_groups)

    measure = _TreeGroupMeasure(
        target=target,
        majority=forest.trees.majority,
        likely_entries=guess_entries(forest.trees),
        contrasts=Contrasts(np.arange(n_groups, dtype=np.uint32).reshape(n_kinds, n_estimates), signs),
        in_group=padded,
    )
    sums = evaluate_measure(eval_set, measure, name, trial=False)
    tree_errors = _errors_from_trees(in_group, signs, sums.influences, tree_features.trees_per_draw) / sums.weights
    return Estimates(sums.means(), np.hypot(sums.errors(), tree_errors)).times(target.max_deviation**2)


def equal_tree_groups(tree_features: TreeFeatures, features: Array, seed: int) -> Array:
    """Choose equally many trees of each kind for each estimate, and return them as bool `[tree, kind, estimate]`."""
    in_group = tree_features.kinds(features)
    sizes = tree_features.rarest_kind_sizes(features)
    n_trees = len(in_group)
    n_draws = -(-n_trees // tree_features.trees_per_draw)
    key = stream_key(seed, TREE_GROUPS)
    has_surplus = in_group.sum(axis=0).max(axis=0) > sizes
    # Each estimate drops its surplus trees in an order of its own, so that their errors are not all alike.
    for estimate in np.flatnonzero(has_surplus).tolist():
        hashes = derive_range(key, estimate * 2**32, n_draws).repeat(tree_features.trees_per_draw)[:n_trees]
        order = np.argsort(hashes, kind="stable")
        in_group[order, :, estimate] &= in_group[order, :, estimate].cumsum(axis=0) <= sizes[estimate]
    return in_group


def _errors_from_trees(in_group: Array, signs: Array, influences: Array, trees_per_draw: int) -> Array:
    """Return the error in each estimate's sum that comes from its trees' other features. More rows do not shrink it.

    To first order, a group's loss is the forest's, less its trees' mean influence times the number of trees.
    In the subscripts, t is a tree, k a kind and e an estimate.
    """
    influence, squares = influences.T
    n_trees = len(in_group)
    sizes = in_group[:, 0].sum(axis=0)
    group_means = np.einsum("t,tke->ke", influence, in_group) / sizes
    variances = np.zeros(len(sizes))
    for first in range(0, n_trees, trees_per_draw):
        draw = slice(first, first + trees_per_draw)
        deviations = in_group[draw] * (influence[draw, None, None] - group_means)
        variances += np.einsum("k,tke->e", signs, deviations) ** 2
    variances *= sizes / (sizes - 1)
    from_rows = np.einsum("t,tke->e", squares, in_group)  # The rows' own standard error already has this part.
    return np.asarray(n_trees / sizes * np.sqrt((variances - from_rows).clip(min=0)))


@dataclass(frozen=True)
class _TreeGroupMeasure(TreeVoteMeasure):
    """A measure with a version of each row's vote for each tree group."""

    in_group: Array  # uint8 [tree, group], padded to a multiple of GROUP_MULTIPLE

    @property
    def n_versions(self) -> int:
        """The versions that a row's scratch must hold: first one for each group, and then one for each tree."""
        return max(self.in_group.shape)

    def fixed_bytes(self, trees: Trees) -> int:
        return self.in_group.nbytes + self.n_versions * (4 * trees.vote_width + _VERSION_BYTES)

    def score(self, votes: TreeVotes, targets: EvalTargets, loss_sums: LossSums, influences: Array) -> None:
        scratch = new_row_scratch(self.n_versions, len(targets.components))
        score_tree_groups(votes, self.in_group, targets, loss_sums, scratch, influences)
