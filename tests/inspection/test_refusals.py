"""What cannot be measured is refused, with the remedy."""

import re

import numpy as np
import pytest
import sklearn.ensemble
from sklearn.exceptions import NotFittedError

from dask_frf import RandomForestClassifier, RandomForestRegressor, inspection
from dask_frf.inspection import (
    dropout_importance,
    dropout_interactions,
    permutation_importance,
    permutation_interactions,
)
from tests.forests import mixed_table

MEASURES = pytest.mark.parametrize(
    "measure", [getattr(inspection, name) for name in inspection.__all__ if name.startswith(("permutation", "dropout"))]
)
X, y, weights = mixed_table(200)


def fitted(n_trees=100, features_per_tree="dropout", X=X, **fit):
    return RandomForestClassifier(n_trees, features_per_tree=features_per_tree, random_state=0).fit(X, y, **fit)


@MEASURES
def test_other_data(measure):
    forest = fitted()
    with pytest.raises(ValueError, match=r"has 199 rows and the forest was trained on 200.*held_out=True"):
        measure(forest, X[1:], y[1:])
    for changed in (X[::-1], y[::-1]), (X, np.roll(y, 1)), (X.assign(smooth=-X["smooth"]), y):
        with pytest.raises(ValueError, match="not the data that the forest was trained on"):
            measure(forest, *changed)


@MEASURES
@pytest.mark.parametrize("role", ["sample_weight", "groups"])
def test_weights_and_groups_must_be_those_of_the_fit(measure, role):
    values = np.arange(200) // 2
    with pytest.raises(ValueError, match=f"trained without {role}"):
        measure(fitted(), X, y, **{role: values})
    forest = fitted(**{role: values})
    with pytest.raises(ValueError, match=f"Pass the same {role}="):
        measure(forest, X, y)
    with pytest.raises(ValueError, match="not the data"):
        measure(forest, X, y, **{role: values[::-1]})


@MEASURES
def test_not_a_fitted_forest(measure):
    with pytest.raises(NotFittedError):
        measure(RandomForestClassifier(), X, y)
    with pytest.raises(TypeError, match=r"Pass a fitted dask_frf\.RandomForestClassifier"):
        measure(sklearn.ensemble.RandomForestClassifier(), X, y)


def test_scoring_and_seed():
    with pytest.raises(ValueError, match="'brier' or 'error' or 'balanced_error'"):
        permutation_importance(fitted(5), X, y, scoring="accuracy")
    with pytest.raises(ValueError, match="not a loss for a regressor"):
        permutation_importance(RandomForestRegressor(5).fit(X, y), X, y, scoring="brier")
    with pytest.raises(ValueError, match="not a seed"):
        permutation_importance(fitted(5), X, y, random_state=-1)
    first, again, other = (permutation_importance(fitted(5), X, y, random_state=seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_no_bootstrap_needs_held_out_data():
    forest = RandomForestClassifier(5, bootstrap=False, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="Refit with bootstrap=True"):
        permutation_importance(forest, X, y)
    assert permutation_importance(forest, *mixed_table(200, seed=1)[:2], held_out=True)["importance"].max() > 0
    with pytest.raises(ValueError, match="Every weight is zero"):
        permutation_importance(forest, X, y, sample_weight=np.zeros(200), held_out=True)


@pytest.mark.parametrize("measure", [permutation_interactions, dropout_interactions])
def test_features(measure):
    forest = fitted()
    with pytest.raises(ValueError, match="'size', which is not a feature"):
        measure(forest, X, y, features=["smooth", "size"])
    with pytest.raises(ValueError, match="two different features"):
        measure(forest, X, y, features=["smooth", 0])
    with pytest.raises(TypeError, match="not a list"):
        measure(forest, X, y, features=3)


@pytest.mark.parametrize("measure", [dropout_importance, dropout_interactions])
@pytest.mark.parametrize(("n_trees", "features_per_tree"), [(100, None), (30, "dropout"), (100, 1)])
def test_dropout_says_what_to_refit_with(measure, n_trees, features_per_tree):
    wide = X.assign(extra=weights, other=weights[::-1])
    with pytest.raises(ValueError, match="Refit with features_per_tree='dropout'") as refusal:
        measure(fitted(n_trees, features_per_tree, wide), wide, y)
    enough = int(re.search(r"n_estimators=(\d+)", str(refusal.value))[1])
    assert measure(fitted(enough, X=wide), wide, y).notna().all(axis=None)


def test_dropout_needs_other_features():
    two = X[["smooth", "gappy"]]
    with pytest.raises(ValueError, match="needs other features"):
        dropout_interactions(fitted(X=two), two, y)
