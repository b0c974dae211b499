"""Measure permutation importance, which is how much the loss rises when a feature's values are permuted.

See `kernels/inspecting/permutation.py` for how a row's variants share its traversal.
"""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import predictor_of
from dask_frf.evaluation.eval_set import EvalOptions, EvalSet, open_eval_set
from dask_frf.evaluation.measure import Batch, evaluate_measure
from dask_frf.inspection.estimates import (
    Estimates,
    are_pairs,
    each_feature,
    estimates_frame,
    features_to_pair,
    pairs_of,
)
from dask_frf.kernels.evaluating.losses import Contrasts, LossSums
from dask_frf.kernels.inspecting.permutation import (
    DIVERGED_BYTES,
    VARIANT_STATE,
    VOTE_COMPONENT,
    Variants,
    finish_tree,
    new_diverged,
    new_variants,
    new_vote_deltas,
    permute,
    score_variants,
    traverse_with_variants,
)
from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.model.random_streams import PERMUTATIONS, stream_key
from dask_frf.table.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

    from dask_frf.estimators.base import BaseForest

_MIN_REPLACEMENTS, _MAX_REPLACEMENTS = 256, 2**15  # rows
_REPLACEMENT_VALUES = 2**20  # This sets the rows of the replacement sample, between those bounds.
# A row also trains the trees that score its neighbours, so out-of-bag rows are not independent. That at most doubles
# the half of a useless feature's variance that comes from the rows' own values, and leaves the permuted values' half.
_OUT_OF_BAG_VARIANCE = 1.5
_ROWS_AT_ONCE = 1024  # Their votes are then still in the cache when the tree is finished.
_LIKELY_DELTAS_PER_TREE = 4
_VARIANT_BYTES = 48  # its part of `Variants`, and of the scratch for scoring


def permutation_importance(
    forest: "BaseForest",
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    scoring: str | None = None,
    held_out: bool = False,
    random_state: int | None = None,
) -> "pd.DataFrame":
    """Measure how much the forest's out-of-bag loss rises when each feature is permuted.

    Parameters
    ----------
    forest : fitted RandomForestClassifier or RandomForestRegressor
    X, y, sample_weight, groups : as given to `fit`
        Weights and groups that `fit` took by column name are found again by that name. Weights weight
        the loss, and the standard error treats a group as one observation.
    scoring : "brier" (the default), "error" or "balanced_error"; for a regressor, "squared_error"
    held_out : bool
        The data is not the training data, so every tree votes on every row.
    random_state : int, optional
        Seeds the permutations. By default, the forest's own seed does.

    Returns
    -------
    DataFrame with `importance` and `std_error`, indexed by feature, largest first.
    """
    predictor = predictor_of(forest)
    schema = predictor.forest.bin_mapper.schema
    options = _eval_options(schema, scoring, held_out, random_state)
    eval_set = open_eval_set(predictor, X, y, sample_weight, groups, options)
    features = each_feature(schema)
    return estimates_frame(schema, features, permutation_estimates(eval_set, features))


def permutation_interactions(
    forest: "BaseForest",
    X: Any,
    y: Any,
    *,
    features: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    scoring: str | None = None,
    held_out: bool = False,
    random_state: int | None = None,
) -> "pd.DataFrame":
    """For pairs of features, measure the sum of their importances less the rise in loss when both are permuted.

    It is positive if they are better together. `features` lists the names or positions to pair up,
    and defaults to the eight most important. See `permutation_importance` for the other parameters.

    Returns
    -------
    DataFrame with `interaction` and `std_error`, indexed by pair, largest first.
    """
    predictor = predictor_of(forest)
    schema = predictor.forest.bin_mapper.schema
    positions = features_to_pair(schema, features)
    options = _eval_options(schema, scoring, held_out, random_state)
    eval_set = open_eval_set(predictor, X, y, sample_weight, groups, options)
    pairs = pairs_of(schema, positions, partial(permutation_estimates, eval_set))
    return estimates_frame(schema, pairs, permutation_estimates(eval_set, pairs))


def _eval_options(schema: Schema, scoring: str | None, held_out: bool, random_state: Any) -> EvalOptions:
    seed = None
    if random_state is not None:
        if not (isinstance(random_state, int | np.integer) and 0 <= random_state < 2**64):
            raise ValueError(f"random_state={random_state!r} is not a seed. Give a whole number from 0 up, or None.")
        seed = int(random_state)
    return EvalOptions(scoring, held_out=held_out, seed=seed, n_replacements=replacement_count(schema))


def replacement_count(schema: Schema) -> int:
    """Return the number of rows in the replacement sample. It depends on the table's shape, never on the budget."""
    return int(np.clip(_REPLACEMENT_VALUES // schema.n_features, _MIN_REPLACEMENTS, _MAX_REPLACEMENTS))


def permutation_estimates(eval_set: EvalSet, features: Array) -> Estimates:
    """Return the importances of features given as `[estimate, 1]`, or the interactions of pairs as `[estimate, 2]`."""
    # Each feature has a variant that permutes it alone. After those, each pair has one that permutes both.
    singles = np.unique(features)
    permuted = np.column_stack([singles, singles])
    versions = np.searchsorted(singles, features.T)
    if are_pairs(features):
        name = "permutation-interactions"
        permuted = np.concatenate([permuted, features])
        versions = np.vstack([versions, len(singles) + np.arange(len(features))])
        signs = np.array([1.0, 1.0, -1.0])
    else:
        name = "permutation-importance"
        signs = np.ones(1)

    measure = _PermutationMeasure(
        variants=new_variants(permuted, eval_set.table.schema.n_features),
        replacements=np.ascontiguousarray(eval_set.summary.replacements.T),
        contrasts=Contrasts(np.ascontiguousarray(versions, np.uint32), signs),
    )
    sums = evaluate_measure(eval_set, measure, name)
    widening = 1.0 if eval_set.scorer.held_out else math.sqrt(_OUT_OF_BAG_VARIANCE)
    return Estimates(sums.means(), sums.errors() * widening)


class _PermutationMeasure(NamedTuple):
    """A `Measure` that has an entry, with a vote delta, for each of a row's variants that diverges in some tree."""

    variants: Variants
    replacements: Array  # [feature, sampled row]
    contrasts: Contrasts

    @property
    def n_variants(self) -> int:
        return len(self.variants.features)

    def fixed_bytes(self, trees: Trees) -> int:
        return self.replacements.nbytes + _VARIANT_BYTES * self.n_variants

    def row_bytes(self, trees: Trees, n_entries: int) -> int:
        bins = 2 * len(self.replacements) * self.replacements.itemsize  # the row's own, and the permuted ones
        states = VARIANT_STATE.itemsize * self.n_variants
        own_votes = (8 + VOTE_COMPONENT.itemsize) * trees.vote_width  # their sum, and the current tree's
        deltas = n_entries * (8 * trees.vote_width + DIVERGED_BYTES)
        return bins + states + own_votes + deltas

    def entry_counts(self, trees: Trees) -> tuple[int, int]:
        return min(self.n_variants, _LIKELY_DELTAS_PER_TREE * trees.n_trees), self.n_variants

    def add_batch(self, batch: Batch, n_entries: int, loss_sums: LossSums, influences: Array) -> int:
        trees, chunk = batch.trees, batch.chunk
        n_rows = len(chunk.bins)
        bins = np.concatenate([chunk.bins, chunk.bins])
        key = stream_key(batch.scorer.seed, PERMUTATIONS)
        permute(self.replacements, key, chunk.first, np.unique(self.variants.features), bins[n_rows:])

        deltas = new_vote_deltas(n_rows, self.n_variants, n_entries, trees.vote_width)
        diverged = new_diverged(bins, n_rows * n_entries)
        for tree, cursors, windows in batch.traversals(bins, _ROWS_AT_ONCE):
            n_diverged = 0
            for window in windows:
                n_diverged = traverse_with_variants(
                    window, tree, cursors, trees.majority, self.variants, diverged, deltas, n_diverged
                )
            finish_tree(cursors.rows, diverged, n_diverged, deltas)
        needed = int(deltas.n_deltas.max())
        if needed <= n_entries:
            score_variants(deltas, batch.targets, loss_sums, np.empty((4, 1 + self.n_variants)))
        return needed
