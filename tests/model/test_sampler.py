"""The forest sampling index."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy.stats import chisquare, poisson

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from tests.forests import assert_same_forest

N_ROWS = 20_000
X = np.random.default_rng(0).normal(size=(N_ROWS, 2))
Y = np.arange(N_ROWS) % 10 == 0


def stumps(n_trees=8, **parameters):
    return RandomForestClassifier(n_trees, max_depth=1, random_state=0, **parameters)


@pytest.mark.parametrize(("max_samples", "rate"), [(None, 1), (0.3, 0.3), (5000, 0.25)])
def test_entries_are_independent_poisson_draws(max_samples, rate):
    index = stumps(max_samples=max_samples).fit(X, Y).sampling_index_
    assert isinstance(index, da.Array)
    assert index.shape == (8, N_ROWS)
    counts = index.compute()
    expected = np.append(poisson.pmf(range(4), rate), poisson.sf(3, rate)) * counts.size
    assert chisquare(np.bincount(counts.clip(max=4).ravel()), expected).pvalue > 0.001
    assert abs(np.corrcoef(counts) - np.eye(8)).max() < 0.03


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("parameters", [{}, {"class_weight": "balanced"}, {"sampling": "balanced"}])
def test_trees_train_on_their_row_of_the_index(parameters, lazy):
    weights = np.random.default_rng(1).exponential(size=N_ROWS)
    forest = stumps(**parameters).fit(da.from_array(X, 3000) if lazy else X, Y, weights)
    roots = [forest.forest_.tree(tree).fields().details[0] for tree in range(8)]
    expected = [(row.sum(), np.count_nonzero(row)) for row in forest.sampling_index_.compute()]
    assert [(root["weight"], root["rows"]) for root in roots] == expected


def test_heavy_rows_count_in_proportion_and_are_still_sometimes_out_of_bag():
    weights = np.where(Y, 100.0, 1.0)
    counts = stumps(40).fit(X, Y, weights).sampling_index_.compute()
    assert counts[:, Y].mean() / counts[:, ~Y].mean() == pytest.approx(100, rel=0.02)
    assert (counts[:, Y] == 0).mean() == pytest.approx(np.exp(-1), abs=0.01)


def test_without_a_bootstrap_each_row_with_a_weight_is_drawn_once():
    weights = np.arange(N_ROWS) % 3 / 7
    counts = stumps(bootstrap=False).fit(X, Y, weights).sampling_index_.compute()
    np.testing.assert_array_equal(counts, np.tile(weights > 0, (8, 1)))


def test_a_saved_forest_has_the_index_unless_it_depends_on_the_rows(tmp_path):
    forest = stumps().fit(X, Y)
    forest.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").sampling_index_, forest.sampling_index_)
    with pytest.raises(AttributeError, match="labels, weights or groups"):
        _ = pickle.loads(pickle.dumps(stumps(class_weight="balanced").fit(X, Y))).sampling_index_


@pytest.mark.parametrize(
    ("parameters", "columns"),
    [
        ({"max_samples": 1}, {}),
        ({"max_samples": 1}, {"sample_weight": np.arange(3000) >= 2900}),
        ({}, {"sample_weight": np.where(np.arange(3000) == 2000, 1e30, 1)}),
        ({}, {"groups": np.arange(3000) // 1500}),
        ({"max_samples": 3}, {"groups": np.arange(3000) // 1000, "sample_weight": np.arange(3000) >= 1000}),
        ({"sampling": "balanced"}, {"groups": np.arange(3000) % 3}),
    ],
)
def test_no_bag_is_empty(parameters, columns, planned, tmp_path):
    rows, y = X[:3000], Y[:3000]
    forest = stumps(30, **parameters).fit(rows, y, **columns)
    index = forest.sampling_index_.compute()
    assert forest.forest_.sampler.fallbacks
    assert index.any(axis=1).all()
    assert not index[:, columns.get("sample_weight", np.ones(3000)) == 0].any()
    roots = [forest.forest_.tree(tree).fields().details["rows"][0] for tree in range(30)]
    assert roots == np.count_nonzero(index, axis=1).tolist()
    with planned(chunk_rows=700):
        assert_same_forest(stumps(30, **parameters).fit(da.from_array(rows, 400), y, **columns), forest)
    warm = stumps(11, warm_start=True, **parameters).fit(rows, y, **columns)
    warm.set_params(n_estimators=30).fit(rows, y, **columns).save(tmp_path / "model")
    assert load(tmp_path / "model").forest_.sampler.fallbacks == forest.forest_.sampler.fallbacks


def test_with_two_groups_each_tree_learns_and_votes_only_on_the_group_that_it_lacks():
    groups, y = np.arange(3000) % 2, 100 * np.linspace(0, 1, 3000)
    forest = RandomForestRegressor(60, oob_score=True, random_state=0).fit(y[:, None], y, groups=groups)
    assert forest.predict([[2], [98]]) == pytest.approx([2, 98], abs=0.1)
    assert forest.oob_score_ > 0.999
    noise = np.random.default_rng(0).normal(size=3000)
    assert forest.fit(y[:, None], noise, groups=groups).oob_score_ < 0


@pytest.mark.parametrize("weights", [None, 1 + np.arange(3000) % 2])
@pytest.mark.parametrize("n_groups", [2, 10, 300])
def test_balanced_bags_of_groups_have_both_classes(n_groups, weights, tmp_path):
    rows, groups = X[:3000], np.arange(3000) % n_groups
    rare = rows[:, 0] > 1.6
    forest = stumps(60, sampling="balanced").fit(rows, rare, weights, groups)
    index = forest.sampling_index_.compute()
    assert index[:, rare].sum() == pytest.approx(index[:, ~rare].sum(), rel=0.05)
    assert (index[:, rare].any(axis=1) & index[:, ~rare].any(axis=1)).all()
    forest.save(tmp_path / "model")
    assert load(tmp_path / "model").forest_.sampler.subsamples
