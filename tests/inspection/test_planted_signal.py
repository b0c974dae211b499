"""The measures find planted signal, and their standard errors are honest about noise."""

import numpy as np
import pandas as pd
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.evaluation.measure import MeasureSums
from dask_frf.inspection import (
    dropout_importance,
    dropout_interactions,
    permutation_importance,
    permutation_interactions,
)

SIGNAL = ["x0", "x1", "x2"]
IMPORTANCES = pytest.mark.parametrize("measure", [permutation_importance, dropout_importance])


def planted(n_rows, n_features, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features))
    return X, 1.5 * X[:, 0] + X[:, 1] + X[:, 2], random.logistic(size=n_rows)


def fitted(measure, X, y, n_trees=200, seed=0, **fit):
    kind = RandomForestRegressor if y.dtype.kind == "f" else RandomForestClassifier
    features_per_tree = "dropout" if measure in (dropout_importance, dropout_interactions) else None
    return kind(n_trees, max_features="sqrt", features_per_tree=features_per_tree, random_state=seed).fit(X, y, **fit)


@IMPORTANCES
@pytest.mark.parametrize("kind", ["classes", "regression", "sorted", "rare"])
def test_signal_ranks_first(measure, kind):
    X, signal, noise = planted(60_000 if kind == "rare" else 2000, 10, seed=0)
    y = signal + noise if kind == "regression" else signal + noise > 0
    if kind == "rare":
        y = signal + noise / 5 > np.quantile(signal + noise / 5, 0.999)
    if kind == "sorted":
        order = np.lexsort((X[:, 0], y))
        X, y = X[order], y[order]
    found = measure(fitted(measure, X, y), X, y)
    assert sorted(found.index[:3]) == SIGNAL
    assert (found["importance"] > 2 * found["std_error"])[SIGNAL].all()


def z_scores(found):
    return found.iloc[:, 0] / found["std_error"]


def noise_scores(measure, scoring):
    scores = []
    for seed in range(12):
        X, signal, noise = planted(1000, 20, seed)
        y = signal + noise > 0
        scores.extend(z_scores(measure(fitted(measure, X, y, 100, seed), X, y, scoring=scoring).drop(SIGNAL)))
    return np.array(scores)


@pytest.mark.parametrize("scoring", ["brier", "error"])
def test_permuted_noise_lies_within_its_error_as_often_as_that_implies(scoring):
    scores = abs(noise_scores(permutation_importance, scoring))
    # Three binomial standard deviations, for 204 features, about 68.3% and 95.4%.
    assert np.mean(scores < 1) == pytest.approx(0.683, abs=0.098)
    assert np.mean(scores < 2) == pytest.approx(0.954, abs=0.044)


def test_dropped_noise_varies_as_its_error_implies_and_leans_below_zero():
    scores = noise_scores(dropout_importance, "brier")
    assert scores.std() == pytest.approx(1, abs=0.2)
    assert -1 < scores.mean() < 0


def flags_and_numbers(n_rows=2000):
    """Trees of flags alone stop early. Those with a number grow until they overfit, and their loss is far higher."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {f"flag {k}": random.random(n_rows) < share for k, share in enumerate([0.5, 0.5, 0.3, 0.02, 0.02])}
    )
    X["useless number"], X["useful number"] = random.normal(size=(2, n_rows))
    X["town"] = pd.Categorical(random.integers(8, size=n_rows))
    return X, (1.5 * X["flag 0"] + 0.7 * X["useful number"] + random.logistic(size=n_rows)).to_numpy()


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("features_per_tree", ["dropout", 3, 0.5])
def test_dropout_is_not_misled_by_how_far_trees_overfit(regression, features_per_tree):
    X, target = flags_and_numbers()
    kind, y = (RandomForestRegressor, target) if regression else (RandomForestClassifier, target > 0.75)
    forest = kind(300, features_per_tree=features_per_tree, random_state=0).fit(X, y)
    alone, useful = z_scores(dropout_importance(forest, X, y)), ["flag 0", "useful number"]
    assert alone[useful].min() > 3
    assert alone.drop(useful).max() < 3
    assert z_scores(dropout_interactions(forest, X, y)).drop(tuple(useful)).max() < 3.5


@pytest.mark.parametrize("features_per_tree", ["dropout", 1, 2])
def test_equally_useful_features_all_get_their_variance(features_per_tree):
    random = np.random.default_rng(0)
    X = random.choice([-1, 1], (2000, 3))
    y = 1e6 + 2 * X.sum(axis=1) + random.normal(size=2000)
    forest = RandomForestRegressor(100, features_per_tree=features_per_tree, random_state=0).fit(X, y)
    np.testing.assert_allclose(dropout_importance(forest, X, y)["importance"], 4, rtol=0.15)


def test_a_useless_feature_does_not_displace_half_of_a_pair():
    random = np.random.default_rng(0)
    X = random.choice([-1, 1], (2000, 3))
    y = X[:, 0] * X[:, 1] + random.normal(0, 0.1, 2000)
    forest = fitted(dropout_interactions, X, y)
    found = dropout_interactions(forest, X, y)["interaction"].to_dict()
    assert found == pytest.approx({("x0", "x1"): 1, ("x0", "x2"): 0, ("x1", "x2"): 0}, abs=0.03)


def test_two_useless_features_whose_harms_overlap_are_not_better_together():
    """Either number is enough to make a tree stop before it has found the pair of signs."""
    random = np.random.default_rng(0)
    X = np.column_stack([random.choice([-1, 1], (3000, 4)), random.normal(size=(3000, 2))])
    y = X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=3000)
    forest = RandomForestRegressor(400, features_per_tree="dropout", min_samples_leaf=20, random_state=0).fit(X, y)
    assert z_scores(dropout_importance(forest, X, y))[["x4", "x5"]].max() < -3
    found = z_scores(dropout_interactions(forest, X, y))
    assert found["x0", "x1"] > 5
    assert not found[[second in ("x4", "x5") for _, second in found.index]].any()


@pytest.mark.parametrize("features_per_tree", ["dropout", 3])
def test_copies_interact_negatively_and_a_useless_feature_with_nothing(features_per_tree):
    random = np.random.default_rng(0)
    X = random.choice([-1, 1], (3000, 6))
    X[:, 3] = X[:, 2]
    y = X[:, 0] * X[:, 1] + X[:, 2] + random.normal(0, 0.1, 3000)
    forest = RandomForestRegressor(600, features_per_tree=features_per_tree, random_state=0).fit(X, y)
    found = dropout_interactions(forest, X, y)["interaction"]
    assert found["x0", "x1"] > 0.6
    assert found["x2", "x3"] < -0.5
    assert abs(found[[second in ("x4", "x5") for _, second in found.index]]).max() < 0.05


def test_the_error_of_two_classes_is_twice_their_brier_score():
    X, target = flags_and_numbers(500)
    forest = fitted(dropout_importance, X, target > 0, 50)
    brier, error = (dropout_importance(forest, X, target > 0, scoring=each) for each in ("brier", "error"))
    pd.testing.assert_frame_equal(error, 2 * brier)


def test_few_groups_widen_the_error_as_student_s_interval_does():
    by_group = np.array([1.0, 2.0, 6.0])
    sums = np.zeros((64, 2, 1))
    sums[:3, 0, 0], sums[:3, 1, 0] = by_group, 1
    assert MeasureSums(sums, np.empty(0)).errors() == pytest.approx(
        by_group.std(ddof=1) / np.sqrt(3) * 4.527 / 2, rel=1e-3
    )


def test_copies_of_a_row_in_one_group_do_not_shrink_the_error():
    X, signal, noise = planted(400, 5, seed=0)
    y = signal + noise > 0
    forest = fitted(permutation_importance, X, y, 30)
    X, signal, noise = planted(400, 5, seed=1)
    X, y, groups = X.repeat(25, axis=0), (signal + noise > 0).repeat(25), np.arange(400).repeat(25)
    apart, together = (permutation_importance(forest, X, y, groups=each, held_out=True) for each in (None, groups))
    np.testing.assert_allclose(together["importance"], apart["importance"])
    assert (together["std_error"] > 2.5 * apart["std_error"]).all()


@pytest.mark.parametrize("measure", [permutation_interactions, dropout_interactions])
@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("n_features", [6, 14])
def test_xor_pair_comes_first_and_is_positive(measure, regression, n_features):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, n_features))
    target = 2 * np.sign(X[:, 2] * X[:, 5]) + X[:, 0] + random.normal(size=len(X))
    y = target if regression else target > 0
    found = measure(fitted(measure, X, y), X, y)
    assert len(found) == (15 if n_features == 6 else 28)
    assert found.index[0] == ("x2", "x5")
    assert found["interaction"].iloc[0] > 3 * found["std_error"].iloc[0]
