"""The measures find planted signal, and their standard errors are honest about noise."""

import numpy as np
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor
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


@IMPORTANCES
@pytest.mark.parametrize("scoring", ["brier", "error"])
def test_noise_lies_within_its_error_as_often_as_that_implies(measure, scoring):
    scores = []
    for seed in range(12):
        X, signal, noise = planted(1000, 20, seed)
        y = signal + noise > 0
        found = measure(fitted(measure, X, y, 100, seed), X, y, scoring=scoring).drop(SIGNAL)
        scores.extend(abs(found["importance"] / found["std_error"]))
    # Three binomial standard deviations, for 204 features, about 68.3% and 95.4%.
    assert np.mean(np.less(scores, 1)) == pytest.approx(0.683, abs=0.098)
    assert np.mean(np.less(scores, 2)) == pytest.approx(0.954, abs=0.044)


def test_plain_dropout_puts_noise_below_zero_and_the_adjustment_does_not():
    X, signal, noise = planted(2000, 8, seed=0)
    y = signal + noise > 0
    forest = fitted(dropout_importance, X, y, 400)
    plain, adjusted = (dropout_importance(forest, X, y, adjusted=each).drop(SIGNAL) for each in (False, True))
    assert (plain["importance"] / plain["std_error"]).mean() < -2
    assert abs(adjusted["importance"] / adjusted["std_error"]).max() < 3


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
