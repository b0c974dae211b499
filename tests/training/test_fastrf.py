"""FastRandomForest's options."""

import numpy as np
import pandas as pd
import pytest

from dask_frf import RandomForestClassifier
from dask_frf.model.feature_subsets import INDEPENDENT, feature_subsets


def wide(n_features, n_rows=60):
    random = np.random.default_rng(0)
    return random.normal(size=(n_rows, n_features)), random.integers(2, size=n_rows)


@pytest.mark.parametrize(
    ("n_features", "per_node", "per_tree"),
    [(4, 3, None), (18, 5, None), (72, 7, None), (73, 11, None), (74, 11, 73), (175, 12, 82), (2400, 16, 166)],
)
def test_the_default_rules(n_features, per_node, per_tree):
    forest = RandomForestClassifier(1, max_features="fastrf", features_per_tree="fastrf").fit(*wide(n_features)).forest_
    assert (forest.tree_params.max_features, forest.sampler.features_per_tree) == (per_node, per_tree)


@pytest.mark.parametrize("per_tree", [3, 7, 0.5])
def test_trees_keep_to_their_features_and_use_all_evenly(per_tree):
    forest = RandomForestClassifier(37, features_per_tree=per_tree, random_state=0).fit(*wide(10)).forest_
    feature_subsets = forest.sampler.tree_features(37, 10)
    assert {len(set(each)) for each in feature_subsets} == {5 if per_tree == 0.5 else per_tree}
    assert np.ptp(np.bincount(np.concatenate(feature_subsets))) <= 1
    for tree, own in enumerate(feature_subsets):
        nodes = forest.tree(tree).fields().nodes
        assert set(nodes["feature"][nodes["link"] > 0]) <= set(own)


def test_dropout_pairs_of_trees_share_out_all_the_features():
    forest = RandomForestClassifier(6, features_per_tree="dropout", random_state=0).fit(*wide(30)).forest_
    feature_subsets = forest.sampler.tree_features(6, 30)
    for first, second in zip(feature_subsets[::2], feature_subsets[1::2], strict=True):
        assert sorted([*first, *second]) == list(range(30))


def test_under_dropout_no_feature_takes_the_place_of_another():
    has = np.array([np.isin(range(8), own) for own in feature_subsets(0, INDEPENDENT, 4000, 8)])
    assert abs(np.corrcoef(has.T) - np.eye(8)).max() < 0.08  # halves would give -1/7


@pytest.mark.parametrize("n_features", [2, 3, 9])
def test_under_dropout_every_tree_has_a_feature_whatever_the_number_of_trees(n_features):
    few, many = (feature_subsets(0, INDEPENDENT, n_trees, n_features) for n_trees in (7, 2000))
    assert min(map(len, many)) == 1
    assert all(np.array_equal(*both) for both in zip(few, many[:7], strict=True))


@pytest.mark.parametrize(("max_features", "per_node"), [(None, 18), (1.0, 18), ("sqrt", 3), (0.5, 4), (12, 12)])
def test_under_dropout_nodes_can_try_all_of_a_large_tree_s_features(max_features, per_node):
    forest = RandomForestClassifier(1, max_features=max_features, features_per_tree="dropout").fit(*wide(18))
    assert forest.forest_.tree_params.max_features == per_node


@pytest.mark.parametrize("odd_one", ["a", "c", "e", None])
def test_any_level_can_stand_against_the_rest(odd_one):
    levels = ["a", "b", "c", "d", "e", None] * 20
    X, y = pd.DataFrame({"level": levels}), np.array([level == odd_one for level in levels])
    forest = RandomForestClassifier(3, max_depth=1, categorical_split="one_vs_rest", random_state=0).fit(X, y)
    assert forest.score(X, y) == 1
    assert not forest.predict(pd.DataFrame({"level": ["unseen"]}))[0]


def test_a_subset_takes_one_split_where_levels_alone_take_several():
    X = pd.DataFrame({"level": list("abcdef") * 20})
    y = X["level"].isin(["a", "d", "f"])
    scores = [
        RandomForestClassifier(1, max_depth=1, bootstrap=False, categorical_split=split).fit(X, y).score(X, y)
        for split in ("subset", "one_vs_rest")
    ]
    assert scores == [1, pytest.approx(4 / 6)]


def test_a_node_draws_features_until_one_can_split():
    X, y = np.zeros((100, 30)), np.arange(100) % 2
    X[0, :15], X[:, 17] = 1, y  # the first fifteen vary, but would leave a leaf of one row
    forest = RandomForestClassifier(10, max_features=1, min_samples_leaf=2, random_state=0).fit(X, y)
    assert forest.feature_importances_[17] == 1
