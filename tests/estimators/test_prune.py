import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from tests.forests import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


def assert_same_but_for_rounding(pruned, refit):
    """A merged regression leaf adds up its impurity in another order."""
    np.testing.assert_array_equal(pruned.forest_.trees.nodes[:], refit.forest_.trees.nodes[:])
    for tree in range(len(refit)):
        ours, theirs = (each.forest_.tree(tree).fields().details for each in (pruned, refit))
        for name in set(ours.dtype.names) - {"gain"}:
            np.testing.assert_array_equal(ours[name], theirs[name])
        np.testing.assert_allclose(ours["gain"], theirs["gain"], rtol=1e-4)


def out_of_bag_loss(forest, y, weights, scoring):
    if isinstance(forest, RandomForestRegressor):
        losses = (forest.oob_prediction_ - y) ** 2
    else:
        votes = forest.oob_decision_function_
        losses = (
            ((votes - np.eye(3)[y]) ** 2).sum(axis=1) if scoring is None else (votes.argmax(1) != y) + 0 * votes[:, 0]
        )
    if scoring == "balanced_error":
        weights = weights / np.bincount(y, weights)[y]
    return np.average(losses[~np.isnan(losses)], weights=weights[~np.isnan(losses)])


@pytest.mark.parametrize(
    ("n_classes", "scoring", "parameters"),
    [
        (3, None, {}),
        (3, "error", {"voting": "majority", "min_samples_split": 5}),
        (3, "balanced_error", {"min_samples_leaf": 3}),
        (3, None, {"max_samples": 1}),  # some trees are one leaf
        (0, None, {}),
        (0, None, {"max_samples": 1}),
    ],
)
def test_the_curve_and_the_forest_are_those_of_refits(n_classes, scoring, parameters):
    X, y, weights = mixed_table(600, n_classes=n_classes)
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    forest = kind(8, oob_score=True, random_state=0, **parameters).fit(X, y, weights)
    before = forest.forest_.trees.nodes.copy()
    pruned = forest.prune(X, y, weights, scoring=scoring)
    curve = pruned.pruning_curve_
    assert list(curve.index) == [forest.min_samples_split] + [
        2**k for k in range(10) if 2**k > forest.min_samples_split
    ]
    refits = {size: clone(forest).set_params(min_samples_split=size).fit(X, y, weights) for size in curve.index}
    assert list(curve) == pytest.approx([out_of_bag_loss(each, y, weights, scoring) for each in refits.values()])
    assert pruned.min_samples_split == curve.index[curve == curve.min()][-1]
    refit = refits[pruned.min_samples_split]
    assert_same_but_for_rounding(pruned, refit)
    assert pruned.get_params() == refit.get_params()
    assert pruned.oob_score_ == pytest.approx(refit.oob_score_)
    np.testing.assert_array_equal(pruned.estimators_samples_[1], refit.estimators_samples_[1])
    np.testing.assert_array_equal(forest.forest_.trees.nodes, before)


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_stored_forest_on_a_cluster_gives_the_same(kind, client, tmp_path):
    X, y, weights = mixed_table(4000, n_classes=3 if kind is RandomForestClassifier else 0)
    frame = X.assign(y=y, w=weights, g=np.arange(4000) // 2)
    forest = kind(4, oob_score=True, random_state=0).fit(frame, "y", "w", "g")
    expected = forest.prune(frame, "y")
    forest.save(tmp_path / "full")
    stored = load(tmp_path / "full", memory_budget=forest.forest_.nbytes).set_params(memory_budget="1MB")
    assert not stored.forest_.trees.in_memory
    votes = "oob_decision_function_" if kind is RandomForestClassifier else "oob_prediction_"
    for each in stored, forest:
        pruned = each.prune(dd.from_pandas(frame, 3), "y")
        pd.testing.assert_series_equal(pruned.pruning_curve_, expected.pruning_curve_)
        assert_same_but_for_rounding(pruned, expected)
        assert pruned.oob_score_ == pytest.approx(expected.oob_score_)
        np.testing.assert_array_equal(getattr(pruned, votes).compute(), getattr(expected, votes))


def test_a_forest_that_workers_cannot_hold_is_refused(client):
    X, y, _ = mixed_table(300)
    forest = RandomForestClassifier(5, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="save the forest where the workers can read it"):
        forest.set_params(memory_budget=forest.forest_.nbytes - 1).prune(dd.from_pandas(X, 2), y)


@pytest.mark.quick
def test_the_curve_is_saved_and_a_new_fit_drops_it(tmp_path):
    X, y, _ = mixed_table(300)
    pruned = RandomForestClassifier(5, random_state=0).fit(X, y).prune(X, y)
    assert not hasattr(pruned, "oob_score_")
    pruned.save(tmp_path / "model")
    pd.testing.assert_series_equal(load(tmp_path / "model").pruning_curve_, pruned.pruning_curve_)
    assert not hasattr(pruned.fit(X, y), "pruning_curve_")


@pytest.mark.parametrize(
    ("parameters", "rows", "scoring", "message"),
    [
        ({}, slice(100), None, "X has 100 rows"),
        ({}, slice(None, None, -1), None, "not the data that the forest was trained on"),
        ({}, slice(None), "squared_error", "not a loss for a classifier"),
        ({"bootstrap": False}, slice(None), None, "no row is out of bag"),
        ({"max_leaf_nodes": 9}, slice(None), None, "Fit without them"),
        ({"ccp_alpha": 0.01}, slice(None), None, "Fit without them"),
    ],
)
def test_refusals(parameters, rows, scoring, message):
    X, y, _ = mixed_table(200)
    forest = RandomForestClassifier(2, random_state=0, **parameters)
    with pytest.raises(NotFittedError):
        forest.prune(X, y)
    with pytest.raises(ValueError, match=message):
        forest.fit(X, y).prune(X[rows], y[rows], scoring=scoring)
