"""A row's quantiles are those of its leaves' samples."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from dask_frf import RandomForestRegressor, load
from tests.forests import assert_same_forest, mixed_table

X, Y, WEIGHTS = mixed_table(2000, n_classes=0)
Q = [0.05, 0.5, 0.95]


def test_a_leaf_gives_the_target_of_one_of_its_own_rows():
    forest = RandomForestRegressor(1, min_samples_leaf=10, random_state=0).fit(X, Y, WEIGHTS)
    leaves, in_bag = forest.apply(X)[:, 0], forest.estimators_samples_[0]
    sampled = set(zip(leaves, forest.predict_quantiles(X, 0.5), strict=True))
    assert len(sampled) == len(set(leaves))
    assert sampled <= set(zip(leaves[in_bag], Y[in_bag], strict=True))


def test_at_full_depth_they_are_the_quantiles_of_the_trees():
    forest = RandomForestRegressor(8, random_state=0).fit(X, Y)
    by_tree, q = [tree.predict(X) for tree in forest], [1, 0, 0.25, 0.3]
    np.testing.assert_array_equal(forest.predict_quantiles(X, q), np.quantile(by_tree, q, 0, method="inverted_cdf").T)


@pytest.mark.parametrize(
    ("weights", "shares"),
    [((1, 1, 1), (0.8, 0.15, 0.05)), ((0.25, 2, 10), (0.2, 0.3, 0.5)), ((1, 0, 4), (0.8, 0, 0.2))],
)
def test_repeated_targets_are_drawn_by_their_weight(weights, shares):
    kinds, values = np.repeat([0, 1, 2], [80, 15, 5]), np.array([0.0, 0.1, 1e9 + 0.7])
    forest = RandomForestRegressor(1500, bootstrap=False, random_state=0)
    forest.fit(np.zeros((100, 1)), values[kinds], np.array(weights)[kinds])
    samples = forest.predict_quantiles([[0]], np.arange(1, 1501) / 1500)
    assert np.isin(samples, values[np.nonzero(shares)]).all()
    assert [(samples == value).mean() for value in values] == pytest.approx(shares, abs=0.035)


def test_intervals_cover_with_large_leaves():
    random = np.random.default_rng(0)
    x = random.random((6000, 2))
    y = x[:, 0] + (0.2 + x[:, 1]) * random.normal(size=6000)
    forest = RandomForestRegressor(min_samples_leaf=20, random_state=0).fit(x[:3000], y[:3000])
    low, high = forest.predict_quantiles(x[3000:], [0.05, 0.95]).T
    assert 0.86 < np.mean((low <= y[3000:]) & (y[3000:] <= high)) < 0.93


@pytest.mark.quick
@pytest.mark.parametrize("limits", [{"max_depth": 2}, {"min_samples_leaf": 5}, {"max_leaf_nodes": 20}])
def test_trunks_subtrees_and_stored_trees_give_the_same(planned, limits, tmp_path):
    y = Y.round().clip(2)
    forest = RandomForestRegressor(4, random_state=0, **limits).fit(X, y, WEIGHTS)
    with planned(chunk_rows=450, shuffle_rows=700):
        other = RandomForestRegressor(4, random_state=0, **limits).fit(dd.from_pandas(X, 3), y, WEIGHTS)
    assert_same_forest(forest, other)
    other.save(tmp_path / "model")
    stored = load(tmp_path / "model", memory_budget=forest.forest_.nbytes).set_params(memory_budget="200kB")
    assert not stored.forest_.trees.in_memory
    for each in stored, pickle.loads(pickle.dumps(other)):
        np.testing.assert_array_equal(each.predict_quantiles(X, Q), forest.predict_quantiles(X, Q))


@pytest.mark.quick
def test_dask_input_gives_a_lazy_array(client):
    x = X[["smooth", "twin"]].to_numpy()
    forest = RandomForestRegressor(5, min_samples_leaf=5, random_state=0).fit(x, Y)
    lazy = forest.predict_quantiles(da.from_array(x, ((1200, 0, 800), 2)), Q)
    assert lazy.shape == (2000, 3)
    np.testing.assert_array_equal(lazy.compute(), forest.predict_quantiles(x, Q))


@pytest.mark.parametrize("q", [95, -0.1, [], [[0.5]], "median", None, [0.5, np.nan]])
def test_bad_quantiles_are_refused(q):
    with pytest.raises(ValueError, match="numbers from 0 to 1"):
        RandomForestRegressor(1, random_state=0).fit(X[:20], Y[:20]).predict_quantiles(X, q)


def test_an_unfitted_forest_is_refused():
    with pytest.raises(NotFittedError):
        RandomForestRegressor().predict_quantiles(X, Q)
