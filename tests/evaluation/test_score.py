"""One pass over chunks gives what `sklearn.metrics` gives on all the predictions at once."""

import json
from functools import partial

import dask.dataframe as dd
import numpy as np
import pytest
from sklearn import metrics

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.targets.classification.metric_state import ScoreHistogram, SparseWeights
from tests.evaluation.sklearn_metrics import check_classes, check_regression
from tests.forests import mixed_table
from tests.memory import peak_of


@pytest.mark.parametrize(
    ("n_classes", "leaf", "weighted"), [(2, 1, False), (2, 10, True), (4, 1, True), (4, 10, False)]
)
def test_classes(n_classes, leaf, weighted):
    (X, y, _), (X_new, y_new, weights) = mixed_table(2000, 0, n_classes), mixed_table(3000, 1, n_classes)
    names, weights = np.array(list("dbca")), weights if weighted else None
    forest = RandomForestClassifier(20, min_samples_leaf=leaf, random_state=0).fit(X, names[y])
    found = forest.evaluate(dd.from_pandas(X_new, 7), names[y_new], weights)
    check_classes(found, names[y_new], forest.predict_proba(X_new), forest.classes_, weights)
    assert forest.score(X_new, names[y_new], weights) == pytest.approx(found.accuracy)


def test_a_rare_class_is_ranked_finely():
    random = np.random.default_rng(0)
    X = random.normal(size=(200_000, 3))
    y = random.random(len(X)) < 0.001 * np.exp(X[:, 0])
    forest = RandomForestClassifier(10, min_samples_leaf=2000, random_state=0).fit(X[::2], y[::2])
    found, scores = forest.evaluate(X[1::2], y[1::2]), forest.predict_proba(X[1::2])[:, 1]
    assert scores.max() < 0.05
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(y[1::2], scores), abs=1e-4)
    assert found.average_precision == pytest.approx(metrics.average_precision_score(y[1::2], scores), rel=0.01)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_regression(offset):
    (X, y, _), (X_new, y_new, weights) = mixed_table(1000, 0, 0), mixed_table(3000, 1, 0)
    forest = RandomForestRegressor(5, random_state=0).fit(X, y + offset)
    found = forest.evaluate(dd.from_pandas(X_new.assign(y=y_new + offset, w=weights), 7), "y", "w")
    check_regression(found, y_new + offset, forest.predict(X_new), weights)


def test_a_class_that_training_did_not_see_counts_as_wrong():
    X = np.arange(40.0)[:, None]
    forest = RandomForestClassifier(5, bootstrap=False).fit(X, X[:, 0] // 20)
    found = forest.evaluate(X, np.minimum(X[:, 0] // 20 + (X[:, 0] >= 30), 2))
    assert found.accuracy == 0.75
    assert found.confusion.to_numpy().tolist() == [[20, 0, 0], [0, 10, 0], [0, 10, 0]]
    assert (found.pos_label, found.precision, found.unseen_classes) == (1, 0.5, [2])
    assert "2.0: training did not see them" in str(found)


def test_undefined_figures_are_null_in_json():
    X = np.arange(40.0)[:, None]
    found = RandomForestClassifier(5, random_state=0).fit(X, X[:, 0] > 19).evaluate(X[:5], np.zeros(5, bool))
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["roc_auc"] is None
    assert "accuracy" in str(found)


@pytest.mark.parametrize("weight", [1e-200, 1e100])
def test_the_scale_of_the_weights_changes_no_figure(weight):
    X, y, _ = mixed_table(400, 0, 2)
    forest = RandomForestClassifier(3, random_state=0).fit(X[:200], y[:200])
    plain, scaled = forest.evaluate(X, y), forest.evaluate(X, y, np.full(400, weight))
    assert scaled.headlines() == plain.headlines()
    np.testing.assert_allclose(scaled.confusion / weight, plain.confusion)


def test_small_errors_are_not_printed_as_zero():
    X = np.arange(4.0)[:, None]
    found = RandomForestRegressor(1, bootstrap=False).fit(X, np.zeros(4)).evaluate(X, np.full(4, 2e-9))
    assert found.headlines()["RMSE"] == "2e-09"


def test_figures_say_whether_they_are_weighted():
    X, y, weights = mixed_table(300, 0, 0)
    forest = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y, weights)
    assert "300, weighted" in str(forest.evaluate(X, y, weights))
    assert "300, unweighted" in str(forest.oob_evaluation_)
    assert "unweighted" in str(forest.describe())


def test_a_thousand_classes_keep_to_the_budget():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    y = np.argsort(np.argsort(X[:, 0] + 0.05 * X[:, 1] ** 3)) // 5
    forest = RandomForestClassifier(8, min_samples_leaf=20, random_state=0, n_jobs=1).fit(X, y)
    shares = forest.predict_proba(X)
    found, peak = peak_of(partial(forest.set_params(memory_budget="36MB").evaluate, X, y))
    assert peak < 36e6 < shares.nbytes
    some = range(0, 1000, 25)
    expected = np.mean([metrics.average_precision_score(y == k, shares[:, k]) for k in some])
    assert found.per_class["average_precision"].iloc[some].mean() == pytest.approx(expected, rel=2e-3)


def test_a_full_histogram_merges_its_bins_alike_on_any_blocks():
    keys = np.random.default_rng(0).integers(0, 5000, 3000)
    whole, *parts = (
        ScoreHistogram(SparseWeights.of(each, None), 100).bounded() for each in (keys, *np.split(keys, [7, 300]))
    )
    added = parts[0] + parts[1] + parts[2]
    expected = np.unique_counts(keys // 128 * 2 + keys % 2)
    for found in whole, added:
        np.testing.assert_array_equal((found.counts.keys, found.counts.weights), expected)


def test_a_label_cannot_send_commands_to_a_terminal():
    X, y = np.arange(40.0)[:, None], np.repeat(["\x1b[2Jgone", "plain"], 20)
    shown = repr(RandomForestClassifier(5).fit(X, y).evaluate(X, y))
    assert "\x1b" not in shown
    assert r"\x1b[2Jgone" in shown
