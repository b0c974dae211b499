"""Rows take different ways through the kernels, by how many they are and how large the trees."""

import numpy as np
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from tests import reference
from tests.forests import mixed_table


@pytest.mark.quick
@pytest.mark.parametrize("columns", [slice(None), slice(5)], ids=["with categories", "numbers"])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_every_batch_size_gives_the_same_votes(columns, n_classes, tmp_path):
    X, y, _ = mixed_table(3000, n_classes=n_classes)
    X, kind = X.iloc[:, columns], RandomForestClassifier if n_classes else RandomForestRegressor
    forest = kind(9, min_samples_leaf=2, random_state=0, n_jobs=1).fit(X, y)
    forest.save(tmp_path / "model")
    stored = load(tmp_path / "model", memory_budget="100kB")
    assert not stored.forest_.trees.in_memory

    method = "predict_proba" if n_classes else "predict"
    expected = getattr(forest, method)(X)
    for size in 1, 40, 70, 300, 512, 700, 3000:
        for each in forest, stored:
            np.testing.assert_array_equal(getattr(each, method)(X[:size]), expected[:size])


def test_the_last_possible_bin_stays_at_its_leaf():
    X = np.arange(70_000.0)[:, None]
    forest = RandomForestRegressor(1, max_depth=6, bootstrap=False).fit(X, X[:, 0] ** 2)
    assert forest.forest_.bin_mapper.last_bins[0] == 65_535
    expected = reference.predict(reference.nodes_of(forest.forest_, 0), [65_535])[0]
    assert forest.predict(X)[-1] == expected


@pytest.mark.quick
@pytest.mark.parametrize("max_bins", [200, "auto"])
def test_sorted_rows_go_through_the_top_splits_as_they_go_in_batches_too_small_for_them(max_bins):
    X, y, _ = mixed_table(20_001, n_classes=3)
    X = X.iloc[:, :5]
    forest = RandomForestClassifier(4, max_bins=max_bins, random_state=0, n_jobs=1).fit(X, y)
    X = X.sort_values(X.columns[0])
    for method in forest.predict_proba, forest.apply:
        in_small_batches = np.concatenate([method(X[start : start + 500]) for start in range(0, len(X), 500)])
        np.testing.assert_array_equal(method(X), in_small_batches)
