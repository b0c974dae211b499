"""Parameters and attributes mean what they do in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.metrics import accuracy_score, f1_score, mean_absolute_error, r2_score

from dask_frf import RandomForestClassifier, RandomForestRegressor
from tests.forests import SKLEARN_VERSION, assert_same_forest

EXACT = {"n_estimators": 1, "bootstrap": False, "max_features": None, "random_state": 0}
KINDS = [RandomForestClassifier, RandomForestRegressor]


def table(kind, n_rows=250, step=1 / 8):
    """Its features have so few values that each gets a histogram cell of its own, and so every cut is tried."""
    random = np.random.default_rng(0)
    X = np.float32(np.round(random.normal(size=(n_rows, 4)) / step) * step)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=n_rows)
    y = np.digitize(signal, [-0.5, 1.2]) if kind is RandomForestClassifier else np.exp(signal / 2)
    return X, y, random.uniform(0.5, 2, n_rows)


def node_figures(forest, X):
    """By the rows that a node holds, so that it does not matter which of two equal splits made it."""
    tree, members = forest.estimators_[0].tree_, forest.decision_path(X)[0].toarray().T
    figures = np.c_[tree.n_node_samples, tree.weighted_n_node_samples, tree.impurity, tree.value[:, 0]]
    return {tuple(np.flatnonzero(rows).tolist()): each for rows, each in zip(members, figures, strict=True)}


def assert_same_tree(kind, X, y, weights, **parameters):
    ours = kind(**EXACT, **parameters).fit(X, y, weights)
    theirs = getattr(ensemble, kind.__name__)(**EXACT, **parameters).fit(X, y, weights)
    found, expected = node_figures(ours, X), node_figures(theirs, X)
    assert len(found) > 5
    assert found.keys() == expected.keys()
    np.testing.assert_allclose([found[key] for key in expected], list(expected.values()), rtol=1e-5, atol=1e-6)
    return ours, theirs


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [(RandomForestClassifier, each) for each in ("gini", "entropy", "log_loss")]
    + [(RandomForestRegressor, each) for each in ("squared_error", "poisson")],
)
@pytest.mark.parametrize(
    "rule",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 9},
        {"min_samples_leaf": 0.05},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.06},
        {"min_impurity_decrease": 0.012},
    ],
    ids=str,
)
def test_trees_are_scikit_learns(kind, criterion, rule):
    assert_same_tree(kind, *table(kind), criterion=criterion, **rule)


def test_a_full_tree_on_continuous_features():
    assert_same_tree(RandomForestRegressor, *table(RandomForestRegressor, n_rows=32, step=1e-6))


@pytest.mark.skipif(SKLEARN_VERSION < (1, 9), reason="Older scikit-learn can miss the best split with missing values.")
@pytest.mark.parametrize("kind", KINDS)
def test_missing_values_go_where_scikit_learn_sends_them(kind):
    X, y, weights = table(kind)
    X[::5, 0] = X[y > np.quantile(y, 0.7), 3] = np.nan
    assert_same_tree(kind, X, y, weights, max_depth=3)


@pytest.mark.parametrize("kind", KINDS)
def test_feature_importances(kind):
    ours, theirs = assert_same_tree(kind, *table(kind), min_samples_leaf=15)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)
    np.testing.assert_allclose(ours[0].feature_importances_, theirs.feature_importances_, atol=1e-6)


def test_class_weights_multiply_sample_weights():
    assert_same_tree(RandomForestClassifier, *table(RandomForestClassifier), class_weight={0: 3, 2: 0.4}, max_depth=3)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balanced_class_weights(class_weight):
    X, y, _ = table(RandomForestClassifier)
    assert_same_tree(RandomForestClassifier, X, y, None, class_weight=class_weight, max_depth=2)


def test_balanced_subsample_balances_each_bag():
    X, y, _ = table(RandomForestClassifier)
    for tree in RandomForestClassifier(3, class_weight="balanced_subsample", random_state=0).fit(X, y):
        np.testing.assert_allclose(tree.tree_.value[0, 0], 1 / 3, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_tree_holds_the_rows_that_it_drew(kind, weighted):
    X, y, weights = table(kind)
    forest = kind(3, random_state=0).fit(X, y, weights if weighted else None)
    assert len(forest.estimators_samples_) == 3
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        np.testing.assert_array_equal(tree.decision_path(X[rows]).sum(axis=0).A1, tree.tree_.weighted_n_node_samples)
        np.testing.assert_array_equal(tree.decision_path(X[np.unique(rows)]).sum(axis=0).A1, tree.tree_.n_node_samples)


@pytest.mark.parametrize("kind", KINDS)
def test_out_of_bag_votes_come_from_the_trees_that_did_not_draw_a_row(kind):
    X, y, _ = table(kind)
    forest, classifies = kind(25, oob_score=True, random_state=0).fit(X, y), kind is RandomForestClassifier
    unseen = np.array([~np.isin(np.arange(len(X)), rows) for rows in forest.estimators_samples_])
    votes = np.array([tree.predict_proba(X) if classifies else tree.predict(X)[:, None] for tree in forest])
    expected = (votes * unseen[..., None]).sum(axis=0) / unseen.sum(axis=0)[:, None]
    if classifies:
        np.testing.assert_allclose(forest.oob_decision_function_, expected)
        assert forest.oob_score_ == pytest.approx(accuracy_score(y, expected.argmax(axis=1)))
    else:
        np.testing.assert_allclose(forest.oob_prediction_, expected[:, 0])
        assert forest.oob_score_ == pytest.approx(r2_score(y, expected))


def test_a_callable_oob_score_gets_labels_or_targets():
    X, y, _ = table(RandomForestClassifier)
    labels = np.where(y == 2, "high", "low")
    forest = RandomForestClassifier(25, oob_score=lambda *pair: f1_score(*pair, pos_label="high"), random_state=0)
    predicted = forest.fit(X, labels).classes_[forest.oob_decision_function_.argmax(axis=1)]
    assert forest.oob_score_ == f1_score(labels, predicted, pos_label="high")

    X, y, _ = table(RandomForestRegressor)
    forest = RandomForestRegressor(25, oob_score=mean_absolute_error, random_state=0).fit(X, y)
    assert forest.oob_score_ == mean_absolute_error(y, forest.oob_prediction_)


def test_log_probabilities():
    X, y, _ = table(RandomForestClassifier)
    forest = RandomForestClassifier(5, random_state=0).fit(X, y)
    np.testing.assert_allclose(np.exp(forest.predict_log_proba(X)), forest.predict_proba(X))


def test_a_new_fit_leaves_nothing_of_the_last():
    X, y, _ = table(RandomForestRegressor)
    forest = RandomForestRegressor(25, oob_score=True, random_state=0).fit(pd.DataFrame(X, columns=list("abcd")), y)
    assert forest.feature_names_in_.tolist() == list("abcd")
    assert len(forest.estimators_) == 25
    forest.set_params(n_estimators=2, oob_score=False).fit(X, y)
    assert len(forest.estimators_) == 2
    assert not any(hasattr(forest, name) for name in ("feature_names_in_", "oob_score_", "oob_prediction_"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input_is_as_dense(kind, layout):
    X, y, _ = table(kind)
    X[np.abs(X) < 0.8] = 0
    dense, thin = kind(3, random_state=0).fit(X, y), kind(3, random_state=0).fit(layout(X), y)
    assert_same_forest(dense, thin)
    np.testing.assert_array_equal(thin.predict(layout(X)), dense.predict(X))
    np.testing.assert_array_equal(thin.apply(layout(X)), dense.apply(X))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("random_state", [3, np.random.RandomState(3)], ids=["int", "generator"])
def test_a_warm_start_equals_one_larger_fit(kind, random_state):
    X, y, _ = table(kind)
    grown = kind(60, warm_start=True, oob_score=True, random_state=random_state).fit(X, y)
    grown.set_params(n_estimators=100).fit(X, y)
    whole = kind(100, oob_score=True, random_state=grown.seed_).fit(X, y)
    assert_same_forest(grown, whole)
    assert grown.oob_score_ == whole.oob_score_


@pytest.mark.parametrize(
    ("change", "rows", "message"),
    [
        ({}, slice(None, None, -1), "same rows"),
        ({"n_estimators": 2}, slice(None), "larger or equal"),
        ({"random_state": 1}, slice(None), "one seed"),
        ({"criterion": "entropy"}, slice(None), "cannot change the criterion"),
    ],
)
def test_what_a_warm_start_refuses(change, rows, message):
    X, y, _ = table(RandomForestClassifier)
    forest = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match=message):
        forest.set_params(**{"n_estimators": 5} | change).fit(X[rows], y[rows])
    assert len(forest) == 3


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_not_supported_raises(kind):
    X, y, _ = table(kind)
    with pytest.raises(ValueError, match="Several outputs"):
        kind().fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="monotonic_cst is not supported"):
        kind(monotonic_cst=[1, 0, 0, 0]).fit(X, y)
    with pytest.raises(ValueError, match="'criterion' parameter"):
        kind(criterion="absolute_error").fit(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_parameters_have_scikit_learns_defaults_and_are_documented(kind):
    ours, theirs = kind().get_params(), getattr(ensemble, kind.__name__)().get_params()
    assert theirs.items() <= ours.items()
    section = kind.__doc__.partition("Attributes\n")[0]
    assert {line.split(" : ")[0] for line in section.splitlines() if " : " in line} == ours.keys()
