"""How much the loss rises when features are shuffled."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import predictor_of
from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.measure import Batch, evaluate_measure
from dask_frf.evaluation.scorer import SHUFFLES, stream_key
from dask_frf.inspection.inputs import Given, prepare
from dask_frf.inspection.results import Estimates, chosen_features, each_feature, frame, pairs_of
from dask_frf.kernels.evaluating.losses import LossSums
from dask_frf.kernels.inspecting.permutation import (
    SEAT,
    VOTE,
    Forks,
    Polls,
    Variants,
    close_poll,
    poll,
    score_polls,
    shuffle,
)
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.predicting.top_splits import BATCH_ROWS
from dask_frf.kernels.predicting.traverse import LEVELS_AT_ONCE, new_cursors
from dask_frf.model.forest import Trees
from dask_frf.table.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

    from dask_frf.estimators.base import BaseForest

_FEWEST_DONORS, _MOST_DONORS, _DONATED_VALUES = 256, 2**15, 2**20
# A row also trains the trees that score its neighbours, so out-of-bag rows are not independent. That at most doubles
# the half of a useless feature's variance that comes from the rows' own values, and leaves the shuffled values' half.
_OUT_OF_BAG_VARIANCE = 1.5
_POLLED_AT_ONCE = 1024  # rows, whose votes are then still in the cache when their poll closes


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
    """How much the forest's out-of-bag loss rises when each feature is shuffled.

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
        Seeds the shuffles. By default, the forest's own seed does.

    Returns
    -------
    DataFrame with `importance` and `std_error`, indexed by feature, largest first.
    """
    eval_set = _prepare(forest, Given(X, y, sample_weight, groups, scoring), held_out, random_state)
    each = each_feature(eval_set.table.schema)
    return frame(eval_set.table.schema, each, shuffled_estimates(eval_set, each))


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
    """For pairs of features, the sum of their importances less the rise in loss when both are shuffled.

    It is positive if they are better together. `features` lists the names or positions to pair up,
    and defaults to the eight most important. See `permutation_importance` for the other parameters.

    Returns
    -------
    DataFrame with `interaction` and `std_error`, indexed by pair, largest first.
    """
    chosen = chosen_features(predictor_of(forest).forest.bin_mapper.schema, features)
    eval_set = _prepare(forest, Given(X, y, sample_weight, groups, scoring), held_out, random_state)
    pairs = pairs_of(eval_set.table.schema, chosen, partial(shuffled_estimates, eval_set))
    return frame(eval_set.table.schema, pairs, shuffled_estimates(eval_set, pairs))


def _prepare(forest: "BaseForest", given: Given, held_out: bool, seed: Any) -> EvalSet:
    if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**64):
        raise ValueError(f"random_state={seed!r} is not a seed. Give a whole number from 0 up, or None.")
    n_replacements = replacement_count(predictor_of(forest).forest.bin_mapper.schema)
    return prepare(forest, given, held_out, None if seed is None else int(seed), n_replacements)


def replacement_count(schema: Schema) -> int:
    """Return how many rows to sample for shuffled values. It depends on the table's shape, never on the budget."""
    return int(np.clip(_DONATED_VALUES // schema.n_features, _FEWEST_DONORS, _MOST_DONORS))


def shuffled_estimates(eval_set: EvalSet, features: Array) -> Estimates:
    """Return the importances of features given as `[measure, 1]`, or the interactions of pairs as `[measure, 2]`."""
    alone = np.unique(features)
    variants, terms = np.column_stack([alone, alone]), np.searchsorted(alone, features.T)
    if features.shape[1] == 1:
        return _estimate(eval_set, "permutation-importance", variants, terms, [1])
    terms = np.vstack([terms, len(alone) + np.arange(len(features))])
    return _estimate(eval_set, "permutation-interactions", np.concatenate([variants, features]), terms, [1, 1, -1])


def _estimate(eval_set: EvalSet, name: str, features: Array, terms: Array, signs: list[int]) -> Estimates:
    """`features[variant]` has the two that it shuffles, or one twice."""
    variant, place = np.nonzero(np.column_stack([np.ones(len(features)), features[:, 0] != features[:, 1]]))
    shuffled = features[variant, place]
    order = np.argsort(shuffled, kind="stable")
    bounds = np.searchsorted(shuffled[order], np.arange(eval_set.table.schema.n_features + 1))
    variants = Variants(
        *(np.ascontiguousarray(each, np.uint32) for each in (features, bounds, np.append(variant[order], 0)))
    )
    replacements = np.ascontiguousarray(eval_set.summary.replacements.T)
    shuffles = _Shuffles(variants, replacements, np.ascontiguousarray(terms, np.uint32), np.array(signs, np.float64))
    totals = evaluate_measure(eval_set, shuffles, name)
    held_out = eval_set.scorer.sampler is None
    return Estimates(totals.means(), totals.errors() * (1 if held_out else math.sqrt(_OUT_OF_BAG_VARIANCE)))


class _Shuffles(NamedTuple):
    """An `Measure`, in which a row's width is the number of its variants that ever fork."""

    variants: Variants
    replacements: Array  # [feature, donor]
    terms: Array
    signs: Array

    @property
    def n_variants(self) -> int:
        return len(self.variants.features)

    def fixed_bytes(self, trees: Trees) -> int:
        return self.replacements.nbytes + 48 * self.n_variants

    def row_bytes(self, trees: Trees, width: int) -> int:
        bins = 2 * len(self.replacements) * self.replacements.itemsize
        return bins + 8 * self.n_variants + 24 * trees.vote_width + width * (8 * trees.vote_width + 20)

    def widths(self, trees: Trees) -> tuple[int, int]:
        return min(self.n_variants, 4 * trees.n_trees), self.n_variants

    def run(self, batch: Batch, width: int, loss_sums: LossSums, influences: Array) -> int:
        chunk, variants = batch.chunk, self.variants
        bins = np.concatenate([chunk.bins, chunk.bins])
        key, features = stream_key(batch.scorer.seed, SHUFFLES), np.unique(variants.features)
        shuffle(self.replacements, key, chunk.first, features, bins[len(chunk.bins) :])

        polls = self._polls(len(chunk.bins), width, batch.trees.vote_width)
        rows, forked, slots = np.empty((3, len(chunk.bins) * width + 2), np.uint32)  # one to overflow, and one to spare
        forks = Forks(new_cursors(bins, rows), forked, slots, np.empty((3, BATCH_ROWS * LEVELS_AT_ONCE), np.uint64))
        for tree, walk, windows in batch.walks(bins, _POLLED_AT_ONCE):
            n_forks = 0
            for window in windows:
                n_forks = poll(window, tree, walk, batch.trees.majority, variants, forks, polls, n_forks)
            close_poll(walk.rows, forks, n_forks, polls)
        needed = int(polls.n_slots.max())
        if needed <= width:
            score_polls(polls, batch.truth, loss_sums, np.empty((4, 1 + self.n_variants)))
        return needed

    def _polls(self, n_rows: int, width: int, vote_width: int) -> Polls:
        return Polls(
            voters=np.zeros(n_rows),
            latest=np.empty((n_rows, vote_width), VOTE),
            n_latest=np.zeros(n_rows, np.uint32),
            seats=np.zeros((n_rows, self.n_variants), SEAT),
            n_slots=np.zeros(n_rows, np.int32),
            votes=np.zeros((n_rows, vote_width, 1 + width)),
        )
