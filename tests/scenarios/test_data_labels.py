"""Labels of every type and order, and targets of every scale."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor
from tests.forests import assert_same_forest


def blobs(n_rows, seed):
    random = np.random.default_rng(seed)
    y = random.choice(3, n_rows, p=[0.48, 0.48, 0.04])
    return random.normal(size=(n_rows, 3)) + 2.5 * np.eye(3)[y], y


def test_rows_sorted_by_label_with_a_class_in_one_chunk(planned):
    (X, y), held_out = blobs(3000, 0), blobs(3000, 1)
    order = np.argsort(y)
    shuffled = RandomForestClassifier(20, random_state=0).fit(X, y)
    by_label = da.from_array(X[order], (300, 3)), da.from_array(y[order], 300)
    with planned(bucket_rows=1000):
        forest = RandomForestClassifier(20, random_state=0).fit(*by_label)
    assert forest.classes_.tolist() == [0, 1, 2]
    assert forest.score(*held_out) == pytest.approx(shuffled.score(*held_out), abs=0.01)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["", "no", "né"]),
        np.array(["1", "10", "2"], object),
        np.array([b"a", b"b"]),
        np.array([False, True]),
        np.array([-7, 0, 10**6]),
        np.array([2**62, 2**62 + 1]),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array([-1.0, 3.0], np.float32),
        np.array(["2024-01-01", "2024-02-01"], "datetime64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_predictions_are_the_users_own_labels(labels, lazy):
    X = np.arange(60.0)[:, None]
    y = labels[::-1].repeat(60 // len(labels))
    given = (da.from_array(X, 20), da.from_array(y, 25)) if lazy else (X, y)
    forest = RandomForestClassifier(1, bootstrap=False).fit(*given)
    np.testing.assert_array_equal(forest.classes_, labels, strict=True)
    np.testing.assert_array_equal(np.asarray(forest.predict(given[0])), y, strict=True)
    assert forest.score(*given) == 1


def test_unused_categories_are_not_classes():
    y = pd.Series(pd.Categorical(["b", "a", "b"], ["z", "b", "a"]))
    assert RandomForestClassifier(1).fit(np.eye(3), y).classes_.tolist() == ["a", "b"]


def waves(seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (4000, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.2 * random.normal(size=4000)


@pytest.mark.parametrize(("offset", "scale", "outlier"), [(1e9, 1, 0), (0, 1e-12, 0), (0, 1e90, 0), (0, 1, 1e12)])
def test_regression_targets_of_any_scale(offset, scale, outlier):
    (X, y), (X_new, y_new) = waves(0), waves(1)

    def error(targets, offset, scale):
        predicted = RandomForestRegressor(20, random_state=0).fit(X, targets).predict(X_new)
        return np.median(np.abs((predicted - offset) / scale - y_new))

    targets = y * scale + offset
    targets[0] += outlier
    assert error(targets, offset, scale) == pytest.approx(error(y, 0, 1), rel=0.02)


@pytest.mark.parametrize("estimator", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize(
    ("X", "y"),
    [([[1.0, 2.0]], [3]), (np.eye(4), [3] * 4), (np.ones((4, 2)), [3] * 4), (np.full((4, 1), np.nan), [3] * 4)],
    ids=["one row", "one class", "constant", "all missing"],
)
def test_the_smallest_tables(estimator, X, y, planned):
    forest = estimator(10, random_state=0).fit(X, y)
    assert forest.predict(X).tolist() == y
    assert not forest.feature_importances_.any()
    with planned():
        assert_same_forest(estimator(10, random_state=0).fit(X, y), forest)


def test_constant_features_give_the_class_shares():
    forest = RandomForestClassifier(2, bootstrap=False).fit(np.ones((4, 2)), [0, 1, 1, 1])
    np.testing.assert_allclose(forest.predict_proba([[5, 5]]), [[0.25, 0.75]])


def test_one_feature():
    forest = RandomForestClassifier(1, bootstrap=False).fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    assert forest.predict([[-9], [0.9], [3.1], [9]]).tolist() == [0, 0, 1, 1]
