"""Each measure equals its definition, worked out the slow way."""

import numpy as np
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor, inspection
from dask_frf.estimators.access import predictor_of
from dask_frf.evaluation.eval_set import EvalOptions, open_eval_set
from dask_frf.inspection.dropout.feature_effects import feature_effects
from dask_frf.inspection.dropout.tree_features import TreeFeatures, check_tree_features
from dask_frf.inspection.dropout.unadjusted import equal_tree_groups
from dask_frf.kernels.inspecting.permutation import permute
from dask_frf.model.feature_subsets import coin_tosses
from dask_frf.model.random_streams import PERMUTATIONS, stream_key
from dask_frf.prediction.votes import mean_votes
from tests.forests import mixed_table

CASES = {
    "brier": (3, "brier", {}),
    "two classes": (2, None, {"min_samples_leaf": 5}),
    "error": (3, "error", {"voting": "majority"}),  # whole votes, so that rounding cannot break a tie
    "balanced": (3, "balanced_error", {"class_weight": "balanced"}),
    "majority": (3, None, {"voting": "majority", "min_samples_leaf": 5, "categorical_split": "one_vs_rest"}),
    "mixed leaves": (12, None, {"max_depth": 2}),
    "regression": (0, None, {}),
}


def tree_groups_for(model, features):
    return equal_tree_groups(check_tree_features(model, features, adjusted=False), features, model.sampler.seed)


class Slow:
    """A forest and its table, with every prediction made in full."""

    def __init__(self, case, held_out=False):
        n_classes, self.scoring, parameters = CASES[case]
        kind = RandomForestClassifier if n_classes else RandomForestRegressor
        X, y, weights = mixed_table(500, n_classes=n_classes)
        self.forest = kind(80, features_per_tree="dropout", random_state=0, **parameters).fit(X, y, weights)
        X, y, weights = mixed_table(500, seed=int(held_out), n_classes=n_classes)
        self.X, self.y, self.weights, self.held_out = X, y, weights, held_out
        options = EvalOptions(scoring=None, held_out=held_out, n_replacements=500)
        self.eval_set = open_eval_set(predictor_of(self.forest), X, y, weights, None, options)
        self.chunk = self.eval_set.scorer.bin_block(self.eval_set.table.block(0), 0, self.forest.forest_.bin_mapper)

    def measure(self, function, **options):
        return function(self.forest, self.X, self.y, sample_weight=self.weights, scoring=self.scoring, **options)

    def losses(self, permuted=(), trees=None):
        model, bins = self.forest.forest_, self.chunk.bins.copy()
        replacements = np.ascontiguousarray(self.eval_set.summary.replacements.T)
        permute(replacements, stream_key(model.sampler.seed, PERMUTATIONS), 0, np.array(permuted, np.uint32), bins)

        def row_mask(tree):
            return (model.sampler.out_of_bag(tree, self.chunk) | self.held_out) & (trees is None or trees[tree])

        votes = mean_votes(model.trees, bins, 1, row_mask)
        if votes.shape[1] == 1:
            return (votes[:, 0] - self.y) ** 2
        if self.scoring in ("error", "balanced_error"):
            return np.where(np.isnan(votes[:, 0]), np.nan, votes.argmax(axis=1) != self.y)
        if votes.shape[1] == 2:
            return (votes[:, 1] - self.y) ** 2
        return ((votes - np.eye(votes.shape[1])[self.y]) ** 2).sum(axis=1)

    def covariances(self):
        """Return each tree's covariance with the target, less a constant, and last that of a vote for the mean."""
        model = self.forest.forest_
        soft, vote_width = model.trees._replace(majority=False), model.trees.vote_width
        perfect_votes = self.y[:, None] if vote_width == 1 else np.eye(vote_width)[self.y]
        mean = np.array([self.mean(column) for column in perfect_votes.T])
        products = np.full((80, 500), np.nan)
        for tree in range(80):
            rows = model.sampler.out_of_bag(tree, self.chunk)
            votes = mean_votes(soft, self.chunk.bins, 1, lambda each, tree=tree, rows=rows: rows & (each == tree))
            products[tree] = (votes * (perfect_votes - mean)).sum(axis=1)
        usual, n_voters = np.nanmean(products, axis=0), np.isfinite(products).sum(axis=0)
        by_row = [*np.nan_to_num(products - usual) * 80 / (n_voters - 1), (perfect_votes - mean) @ mean - usual]
        return np.array([self.mean(each) for each in by_row]) * (0.5 if vote_width == 2 else 1)

    def mean(self, by_row):
        weights, scored = self.weights, ~np.isnan(by_row)
        if self.scoring == "balanced_error":
            weights = weights / np.bincount(self.y, weights)[self.y]
        return np.average(by_row[scored], weights=weights[scored])


@pytest.mark.quick
@pytest.mark.parametrize("held_out", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_permutation(case, held_out):
    slow = Slow(case, held_out)
    plain = slow.losses()
    alone = {name: slow.mean(slow.losses([j]) - plain) for j, name in enumerate(slow.X)}
    found = slow.measure(inspection.permutation_importance, held_out=held_out)
    assert found["importance"].to_dict() == pytest.approx(alone, abs=1e-12)
    assert found["importance"].is_monotonic_decreasing

    found = slow.measure(inspection.permutation_interactions, held_out=held_out, features=["town", 0, "gappy"])
    assert set(found.index) == {("smooth", "gappy"), ("smooth", "town"), ("gappy", "town")}
    for (first, second), interaction in found["interaction"].items():
        both = slow.mean(slow.losses(slow.X.columns.get_indexer([first, second])) - plain)
        assert interaction == pytest.approx(alone[first] + alone[second] - both, abs=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_unadjusted_dropout(case):
    slow = Slow(case)
    feature_subsets = slow.forest.forest_.sampler.tree_features(80, 8)
    found = slow.measure(inspection.dropout_importance, adjusted=False)
    for j, name in enumerate(slow.X):
        has = np.array([j in own for own in feature_subsets])
        without, with_it = tree_groups_for(slow.forest.forest_, np.arange(8)[:, None])[:, :, j].T
        assert has[with_it].all()
        assert not has[without].any()
        expected = slow.mean(slow.losses(trees=without) - slow.losses(trees=with_it))
        assert found.loc[name, "importance"] == pytest.approx(expected, abs=1e-6)

    found = slow.measure(inspection.dropout_interactions, adjusted=False, features=["smooth", "town"])
    in_group = tree_groups_for(slow.forest.forest_, np.array([[0, 6]]))[:, :, 0]
    neither, first, second, both = (slow.losses(trees=group) for group in in_group.T)
    assert found["interaction"].item() == pytest.approx(slow.mean(first + second - both - neither), abs=1e-6)


@pytest.mark.quick
@pytest.mark.parametrize("case", CASES)
def test_adjusted_dropout(case):
    slow = Slow(case)
    has = coin_tosses(slow.forest.forest_.sampler.seed, 80, 8)
    scores = slow.covariances()[np.where(has.any(axis=1), np.arange(80), 80)]
    expected = feature_effects(scores, np.zeros((1, 80)), TreeFeatures(has.view(np.uint8), 2), np.arange(8)[:, None])
    found = slow.measure(inspection.dropout_importance)
    np.testing.assert_allclose(found["importance"][slow.X.columns], expected.values, atol=1e-6)


def test_effects_are_those_that_made_the_scores():
    has = coin_tosses(0, 400, 1500)
    scores = 7 + 3 * has[:, 0] - has[:, 1200] + 2 * has[:, 1] * has[:, 2]
    tree_features = TreeFeatures(has.view(np.uint8), trees_per_draw=2)
    no_deviations = np.zeros((1, 400))
    expected = np.zeros(1500)
    expected[[0, 1, 2, 1200]] = 3, 1, 1, -1  # half of the trees with one of the pair have the other
    alone = feature_effects(scores, no_deviations, tree_features, np.arange(1500)[:, None])
    np.testing.assert_allclose(alone.values, expected, atol=1e-5)
    pairs = feature_effects(scores, no_deviations, tree_features, np.array([[0, 1], [1, 2], [2, 3]]))
    np.testing.assert_allclose(pairs.values, [0, 2, 0], atol=1e-5)


@pytest.mark.parametrize("features_per_tree", ["dropout", 3, 5])
def test_tree_groups_are_equal_and_hold_what_they_should(features_per_tree):
    X, y, _ = mixed_table(50)
    model = RandomForestClassifier(201, features_per_tree=features_per_tree, random_state=0).fit(X, y).forest_
    feature_subsets = model.sampler.tree_features(201, 8)
    for features in np.array([[0], [5]]), np.array([[0, 1], [2, 7]]):
        in_group = tree_groups_for(model, features)
        for estimate, own in enumerate(features):
            kinds = np.array([np.isin(own, subset) @ 2 ** np.arange(len(own)) for subset in feature_subsets])
            assert set(in_group[:, :, estimate].sum(axis=0)) == {np.bincount(kinds).min()}
            assert all((kinds[group] == kind).all() for kind, group in enumerate(in_group[:, :, estimate].T))


def test_unknown_held_out_class_is_always_wrong():
    X, y, _ = mixed_table(300)
    forest = RandomForestClassifier(10, random_state=0).fit(X, y)
    X, y, _ = mixed_table(300, seed=1)
    known = np.arange(300) < 200
    options = {"held_out": True, "scoring": "error"}
    with_unknown = inspection.permutation_importance(forest, X, np.where(known, y, 9), **options)
    unchanged = inspection.permutation_importance(forest, X, np.full(300, 9), **options)
    assert with_unknown["importance"].max() > 0
    assert (unchanged == 0).all(axis=None)
