"""How much worse the trees are that grew without a feature."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import forest_of
from dask_frf.inspection.imbalance import imbalance
from dask_frf.inspection.panels import Panels, panels_for
from dask_frf.inspection.report import Estimates, chosen_features, each_feature, frame, pairs_of
from dask_frf.inspection.study import Given, prepare
from dask_frf.kernels.ballots import PANELS_ABREAST, Ballots, Desk, ballot_layout, cast_ballots, score_ballots
from dask_frf.kernels.losses import Ledger
from dask_frf.kernels.records import Array, ends_a_leaf
from dask_frf.model.forest import Trees
from dask_frf.prediction.study import Study
from dask_frf.prediction.sweep import Batch, sweep

if TYPE_CHECKING:
    import pandas as pd

    from dask_frf.estimators.base import BaseForest

_SAMPLED_RECORDS = 4096
_WITHOUT_LESS_WITH = np.array([1.0, -1.0])
_ONE_LESS_BOTH_AND_NEITHER = np.array([-1.0, 1.0, 1.0, -1.0])


def dropout_importance(
    forest: "BaseForest",
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    scoring: str | None = None,
    adjusted: bool = True,
) -> "pd.DataFrame":
    """The out-of-bag loss of the trees without each feature, less that of as many trees with it.

    The forest needs over 20 trees on each side, as `features_per_tree="dropout"` gives. The data must
    be the training data. See `permutation_importance` for the other parameters.

    Parameters
    ----------
    adjusted : bool
        Take off what comes from the two sides holding other strong features in unequal shares. If False,
        the result is the plain difference, which is noisier and puts useless features below zero.

    Returns
    -------
    DataFrame with `importance` and `std_error`, indexed by feature, largest first.
    """
    model = forest_of(forest)
    panels = panels_for(model, each_feature(model.encoding.schema))
    study = prepare(forest, Given(X, y, sample_weight, groups, scoring))
    return frame(model.encoding.schema, panels.features, _importances(study, panels, adjusted))


def dropout_interactions(
    forest: "BaseForest",
    X: Any,
    y: Any,
    *,
    features: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    scoring: str | None = None,
    adjusted: bool = True,
) -> "pd.DataFrame":
    """For pairs of features, the losses of the trees with just one, less those of the trees with both and with neither.

    It is positive if they are better together. The forest needs 10 trees of each kind, as a hundred
    with `features_per_tree="dropout"` give. `features` lists the names or positions to pair up, and
    defaults to the eight most important. See `dropout_importance` for the other parameters.

    Returns
    -------
    DataFrame with `interaction` and `std_error`, indexed by pair, largest first.
    """
    model = forest_of(forest)
    chosen = chosen_features(model.encoding.schema, features)

    @cache
    def study() -> Study:  # on first use, so that a forest with too few trees is refused before the data is read
        return prepare(forest, Given(X, y, sample_weight, groups, scoring))

    def importances() -> Estimates:
        alone = panels_for(model, each_feature(model.encoding.schema))
        return _importances(study(), alone, adjusted)

    pairs = pairs_of(chosen, importances)
    panels = panels_for(model, pairs)
    estimates = _estimate(study(), "dropout-interactions", panels, _ONE_LESS_BOTH_AND_NEITHER, adjusted)
    return frame(model.encoding.schema, pairs, estimates)


def _importances(study: Study, panels: Panels, adjusted: bool) -> Estimates:
    return _estimate(study, "dropout-importance", panels, _WITHOUT_LESS_WITH, adjusted)


def _estimate(study: Study, name: str, panels: Panels, signs: Array, adjusted: bool) -> Estimates:
    rules, seats = study.forest.rules, panels.seats.reshape(len(panels.seats), -1).view(np.uint8)
    terms = np.arange(seats.shape[1], dtype=np.uint32).reshape(len(signs), -1)
    seats = np.ascontiguousarray(np.pad(seats, [(0, 0), (0, -terms.size % PANELS_ABREAST)]))
    dropouts = _Dropouts(seats, _likely_ballots(study.forest.trees), rules.centre, rules.reach, terms, signs)
    totals = sweep(study, dropouts, name, trial=False)
    of_trees, unit = imbalance(panels, signs, totals.influences, adjusted), rules.reach**2
    values = totals.means() - of_trees.values / totals.weights
    return Estimates(values * unit, np.hypot(totals.errors(), of_trees.errors / totals.weights) * unit)


def _likely_ballots(trees: Trees) -> int:
    """From the first tree's first leaves. Rows crowd into those with many classes, so the guess is generous."""
    links = next(trees.windows(range(1), _SAMPLED_RECORDS)).nodes["link"][:_SAMPLED_RECORDS]
    per_leaf = np.count_nonzero(links <= 0) / max(int(ends_a_leaf(links).sum()), 1)
    return math.ceil(1.5 * max(per_leaf, 1) * trees.n_trees)


class _Dropouts(NamedTuple):
    """An `Experiment`, in which a row's width is the number of its ballots."""

    seats: Array  # [tree, panel]
    likely_width: int
    centre: float
    reach: float
    terms: Array
    signs: Array

    def fixed_bytes(self, trees: Trees) -> int:
        return self.seats.nbytes + max(self.seats.shape) * (4 * trees.n_outputs + 36)

    def row_bytes(self, trees: Trees, width: int) -> int:
        return width * ballot_layout(trees.n_trees).itemsize

    def widths(self, trees: Trees) -> tuple[int, int]:
        widest = trees.n_trees * (1 if trees.majority else trees.n_outputs)
        return min(self.likely_width, widest), widest

    def run(self, batch: Batch, width: int, ledger: Ledger, influences: Array) -> int:
        n_rows = len(batch.chunk.bins)
        cast = np.empty((width, n_rows), ballot_layout(batch.trees.n_trees))
        ballots = Ballots(cast, np.zeros(n_rows, np.int64), self.centre, self.reach)
        for tree, walk, windows in batch.walks(batch.chunk.bins):
            for window in windows:
                cast_ballots(window, tree, walk, batch.trees.majority, ballots)
        needed = int(ballots.counts.max())
        if needed <= width:
            truth = batch.truth._replace(outcomes=(batch.truth.outcomes - self.centre) / self.reach)
            score_ballots(ballots, self.seats, truth, ledger, self._desk(batch.trees.n_outputs), influences)
        return needed

    def _desk(self, n_outputs: int) -> Desk:
        size = max(self.seats.shape)
        return Desk(
            votes=np.empty((n_outputs, size), np.float32),
            voters=np.empty(size, np.float32),
            losses=np.zeros(size),
            other_losses=np.zeros(size),
            spare=np.empty(size),
            trees=np.empty(size + 1, np.uint32),
            total=np.empty(n_outputs, np.float32),
            outputs=np.empty(n_outputs + 1, np.uint32),
        )
