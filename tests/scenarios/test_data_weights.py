"""Weights, imbalanced classes and grouped rows."""

import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from dask_frf import RandomForestClassifier, RandomForestRegressor
from tests.forests import assert_same_forest, mixed_table


@pytest.mark.parametrize("weight", 10.0 ** np.arange(-6, 7, 3))
def test_weights_from_a_millionth_to_a_million_are_honoured(weight):
    X, y = np.array([[0], [0], [1], [1]]), [0, 1, 0, 1]
    weights = [weight, 3 * weight, 1e6, 1e-6]
    shares = RandomForestClassifier(1, bootstrap=False).fit(X, y, weights).predict_proba([[0], [1]])
    np.testing.assert_allclose(shares[:, 1], [0.75, 1e-12], rtol=1e-3)
    means = RandomForestRegressor(1, bootstrap=False).fit(X, y, weights).predict([[0], [1]])
    np.testing.assert_allclose(means, [0.75, 0], atol=1e-3)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_bootstrap_draws_in_proportion_to_the_weights(scale):
    y = np.arange(2000) % 2
    forest = RandomForestClassifier(20, random_state=0).fit(np.zeros((2000, 1)), y, scale * (1 + 8 * y))
    assert forest.predict_proba([[0]])[0, 1] == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize(
    ("estimator", "n_classes", "nonsense"), [(RandomForestClassifier, 3, 0), (RandomForestRegressor, 0, 1e30)]
)
def test_the_outcome_of_a_row_without_weight_has_no_effect(estimator, n_classes, nonsense, bootstrap):
    X, y, weights = mixed_table(n_classes=n_classes)
    forests = [
        estimator(3, bootstrap=bootstrap, random_state=0).fit(X, outcomes, weights)
        for outcomes in (y, np.where(weights > 0, y, nonsense))
    ]
    assert_same_forest(*forests)


def test_rows_without_weight_do_not_fill_a_leaf():
    X, y = np.arange(8)[:, None], [0, 0, 0, 0, 0, 1, 1, 1]
    forest = RandomForestClassifier(1, bootstrap=False, min_samples_leaf=2).fit(X, y, [1, 1, 1, 1, 1, 1, 0, 0])
    assert forest.predict_proba([[7]]).tolist() == [[0.5, 0.5]]


def imbalanced(seed):
    random = np.random.default_rng(seed)
    y = random.random(10_000) < 0.03
    return random.normal(size=(10_000, 4)) + y[:, None] * [1.5, 1, 0, 0], y


def test_balanced_sampling_draws_each_class_as_often_as_the_smallest_has_rows():
    X, y = imbalanced(0)
    forest = RandomForestClassifier(50, sampling="balanced", oob_score=balanced_accuracy_score, random_state=0)
    index = forest.fit(X, y).sampling_index_.compute()
    for label in (False, True):
        assert index[:, y == label].sum(axis=1).mean() == pytest.approx(y.sum(), rel=0.03)
    X_new, y_new = imbalanced(1)
    score = balanced_accuracy_score(y_new, forest.predict(X_new))
    assert score > 0.77
    assert forest.oob_score_ == pytest.approx(score, abs=0.03)
    assert forest.forest_.nbytes < RandomForestClassifier(50, random_state=0).fit(X, y).forest_.nbytes / 2


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("extras", [(), ("sample_weight",), ("groups",), ("sample_weight", "groups")], ids=str)
@pytest.mark.parametrize(
    "parameters",
    [{}, {"sampling": "balanced"}, {"class_weight": "balanced"}, {"class_weight": "balanced_subsample"}],
    ids=str,
)
def test_no_tree_votes_on_a_row_that_it_trained_on(parameters, extras):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(4000, 3)), random.random(4000) < 0.1
    columns = {"sample_weight": random.lognormal(size=4000), "groups": np.arange(4000) // 3}
    columns = {role: columns[role] for role in extras}
    one = RandomForestClassifier(1, oob_score=True, random_state=0, **parameters).fit(X, y, **columns)
    drawn, voted = one.sampling_index_[0].compute() > 0, ~np.isnan(one.oob_decision_function_[:, 0])
    assert (one.predict(X) == y)[drawn].all()  # so the index is the one that it grew from
    assert voted[y].any()
    assert not (drawn & voted).any()
    many = RandomForestClassifier(30, oob_score=True, random_state=0, **parameters).fit(X, y, **columns)
    assert roc_auc_score(y, many.oob_decision_function_[:, 1]) == pytest.approx(0.5, abs=0.05)


def families(seed):
    random = np.random.default_rng(seed)
    centres, groups = random.normal(size=(1000, 4)), random.permutation(np.arange(8000) // 8)
    y = centres[:, 0] + 1.5 * random.normal(size=1000) > 0
    return centres[groups] + 0.01 * random.normal(size=(8000, 4)), y[groups], groups


@pytest.mark.parametrize("sampling", ["uniform", "balanced"])
def test_groups_keep_the_out_of_bag_score_close_to_that_on_new_groups(sampling):
    X, y, groups = families(0)
    forest = RandomForestClassifier(40, oob_score=True, sampling=sampling, random_state=0)
    assert forest.fit(X, y).oob_score_ > 0.95
    assert forest.fit(X, y, groups=groups).oob_score_ == pytest.approx(forest.score(*families(1)[:2]), abs=0.04)


def test_a_group_is_drawn_as_a_whole_whatever_its_type():
    X, y, groups = families(0)
    forest = RandomForestClassifier(2, random_state=0).fit(X, y, groups=groups)
    index = forest.sampling_index_.compute()[:, np.argsort(groups)].reshape(2, -1, 8)
    assert (index == index[..., :1]).all()
    assert (index == 0).mean() == pytest.approx(np.exp(-1), abs=0.03)
    for same in (groups.astype(float), groups.astype(str)):
        assert_same_forest(RandomForestClassifier(2, random_state=0).fit(X, y, groups=same), forest)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("groups", [None, "group"])
def test_balanced_and_grouped_fits_are_one_forest(groups, planned, client):
    X, y, weights = mixed_table(1500)
    frame = X.assign(y=y == 0, w=weights, group=np.arange(1500) % 200)
    parameters = {"sampling": "balanced", "oob_score": True, "random_state": 0}
    expected = RandomForestClassifier(3, **parameters).fit(frame, "y", "w", groups)
    with planned():
        forest = RandomForestClassifier(3, **parameters).fit(dd.from_pandas(frame, 4), "y", "w", groups)
    assert_same_forest(forest, expected)
    np.testing.assert_array_equal(forest.oob_decision_function_.compute(), expected.oob_decision_function_)
