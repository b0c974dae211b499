"""SHAP values equal Shapley's definition, for any container and budget."""

import gc
import re
from fractions import Fraction
from math import comb

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from dask_frf.estimators.access import predictor_of
from dask_frf.inspection import shap_values
from dask_frf.inspection.shap.explainer import Explainer
from dask_frf.kernels.layouts import NUMERIC
from dask_frf.runtime.budget import BudgetError
from tests.forests import mixed_table
from tests.memory import peak_of


def fitted(n_classes=3, n_rows=400, n_trees=3, **parameters):
    X, y, weights = mixed_table(n_rows, n_classes=n_classes)
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    return kind(n_trees, random_state=0, n_jobs=2, **parameters).fit(X, y, weights), X


def assert_adds_up(forest, X, explanation):
    predicted = getattr(forest, "predict_proba", forest.predict)(X)
    np.testing.assert_allclose(explanation.base_values + explanation.values.sum(axis=1), predicted, rtol=0, atol=1e-11)


def assert_same(first, second):
    for name in "values", "base_values", "data":
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def worth(forest, tree, bins, known, at=0):
    """Return a node's weight and expected votes, as [coalition, row, component], given `known[coalition]`."""
    nodes, details = forest.tree(tree).fields()
    if nodes[at]["link"] <= 0:
        end = at + 1 + np.argmax(nodes["link"][at:] % 2 == 0)
        votes = np.zeros((len(known), len(bins), forest.trees.vote_width))
        votes[..., -nodes["link"][at:end] // 2] = (
            np.eye(end - at)[0] if forest.trees.majority else nodes["value"][at:end]
        )
        return details["weight"][at:end].sum(), votes
    feature, offset, span, link = (int(nodes[at][name]) for name in ("feature", "offset", "span", "link"))
    column = bins[:, feature].astype(int)
    first_category = forest.bin_mapper.category_starts[feature]
    if first_category != NUMERIC and forest.trees.category_order.size:
        column = forest.trees.category_order[tree, first_category + column]
    (left_weight, left), (right_weight, right) = (worth(forest, tree, bins, known, at + step) for step in (1, link))
    weight = left_weight + right_weight
    share = np.where(known[:, [feature]], (offset <= column) & (column <= offset + span), left_weight / weight)
    return weight, share[..., None] * left + (1 - share[..., None]) * right


def brute_force(estimator, X):
    """Return the values and base values by Shapley's definition, over every coalition."""
    forest, n = estimator.forest_, X.shape[1]
    bins = forest.bin_mapper.bins(predictor_of(estimator).read(X, {})[0].block(0))
    known = (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
    worths = np.mean([worth(forest, tree, bins, known)[1] for tree in range(forest.trees.n_trees)], axis=0)
    values = np.zeros((len(X), n, forest.trees.vote_width))
    for coalition, feature in np.argwhere(~known):
        gain = worths[coalition | 1 << feature] - worths[coalition]
        values[:, feature] += gain / (n * comb(n - 1, known[coalition].sum()))
    return values, worths[0]


@pytest.mark.quick
@pytest.mark.parametrize(
    "parameters",
    [
        {"n_classes": 0},
        {"n_classes": 2, "class_weight": "balanced"},
        {"n_classes": 5, "min_samples_leaf": 6},
        {"categorical_split": "one_vs_rest"},
        {"voting": "majority", "min_samples_leaf": 6},
        {"max_leaf_nodes": 12, "features_per_tree": 4},
        {"max_depth": 1},
    ],
    ids=str,
)
def test_values_are_shapley_values(parameters):
    forest, _ = fitted(**parameters)
    X = mixed_table(21, seed=1)[0]
    X.loc[0, "town"], X.loc[1, "smooth"] = "unseen", np.nan
    explanation, (values, base_values) = shap_values(forest, X), brute_force(forest, X)
    np.testing.assert_allclose(explanation.values, values.squeeze(), rtol=0, atol=1e-13)
    np.testing.assert_allclose(explanation.base_values, base_values.squeeze(), rtol=0, atol=1e-13)
    assert_adds_up(forest, X, explanation)


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_trees_of_a_row_or_two(kind):
    X, y = np.arange(20.0)[:, None], np.arange(20) % 3
    forest = kind(30, max_samples=1, random_state=0).fit(X, y, np.arange(20) < 5)
    weights = [forest.forest_.tree(tree).fields().details["weight"].sum() for tree in range(30)]
    assert min(weights) == 1 < max(weights)
    assert_adds_up(forest, X, shap_values(forest, X))


def test_a_forest_without_a_split():
    X = np.ones((5, 2))
    explanation = shap_values(RandomForestRegressor(2, random_state=0).fit(X, np.full(5, 7.0)), X)
    assert not explanation.values.any()
    assert (explanation.base_values == 7).all()


def exact_value(tree, row, feature, node=0, counts=(1,), credit=None):
    """Return a value as a fraction, if no feature is used twice. `counts[k]` sums over the coalitions of k others."""
    if tree.children_left[node] < 0:
        n = len(counts)
        shapley = sum(Fraction(count, n * comb(n - 1, k)) for k, count in enumerate(counts)) if credit else 0
        return (credit or 0) * shapley * Fraction(tree.value[node, 0, 0])
    total, left = 0, row[tree.feature[node]] <= tree.threshold[node]
    for child, follows in (tree.children_left[node], int(left)), (tree.children_right[node], int(not left)):
        share = Fraction(int(tree.n_node_samples[child]), int(tree.n_node_samples[node]))
        if tree.feature[node] == feature:
            total += exact_value(tree, row, feature, child, counts, follows - share)
        else:
            grown = [share * a + follows * b for a, b in zip([*counts, 0], [0, *counts], strict=True)]
            total += exact_value(tree, row, feature, child, grown, credit)
    return total


def test_a_path_of_more_than_a_hundred_features_stays_exact():
    X, y = np.eye(130), np.random.default_rng(0).normal(size=130)
    forest = RandomForestRegressor(1, bootstrap=False, random_state=0).fit(X, y)
    tree = forest.estimators_[0].tree_
    assert tree.max_depth == 129
    explanation, row = shap_values(forest, X), tree.feature[100]
    assert_adds_up(forest, X, explanation)
    for feature in tree.feature[[0, 60, 100, 120]]:
        assert explanation.values[row, feature] == pytest.approx(float(exact_value(tree, X[row], feature)), abs=1e-12)


def test_a_window_may_end_anywhere():
    forest, X = fitted(n_classes=5, min_samples_leaf=6)
    bins = forest.forest_.bin_mapper.bins(predictor_of(forest).read(X[:9], {})[0].block(0))
    whole = shap_values(forest, X[:9])
    for window in 5, 6, 17:
        explainer = Explainer.of(forest.forest_, window)
        np.testing.assert_array_equal(explainer.values(bins, window), whole.values)
        np.testing.assert_array_equal(explainer.baseline, whole.base_values[0])


def test_names_and_data_for_plots():
    forest, X = fitted()
    explanation = shap_values(forest, X[X.columns[::-1]])
    assert explanation.feature_names == list(X.columns)
    assert explanation.output_names == ["0", "1", "2"]
    np.testing.assert_array_equal(explanation.data[:, 1], X["gappy"])
    assert explanation.display_data[:, 5].tolist() == X["colour"].fillna("missing").tolist()
    categories = forest.forest_.bin_mapper.category_names[5]
    np.testing.assert_array_equal(explanation.data[:, 5], X["colour"].map(categories.index, na_action="ignore"))


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_array,
        np.ndarray.tolist,
        pl.from_numpy,
        lambda X: da.from_array(X, chunks=((30, 0, 70), 2)),
        lambda X: dd.from_array(X, chunksize=40),
    ],
)
def test_every_container_gives_the_same(convert):
    X = np.random.default_rng(0).poisson(1.0, (100, 4)).astype(float)
    forest = RandomForestRegressor(3, random_state=0).fit(X, X[:, 0] * X[:, 1])
    assert_same(dask.compute(shap_values(forest, convert(X)))[0], shap_values(forest, X))


def test_dask_input_is_not_read_until_it_is_computed():
    X, read = np.random.default_rng(0).normal(size=(100, 4)), []
    forest = RandomForestClassifier(3, random_state=0).fit(X, X[:, 0] > 0)
    lazy = da.from_array(X, chunks=(40, 4)).map_blocks(lambda chunk: read.append(len(chunk)) or chunk, meta=X[:0])
    explanation = shap_values(forest, lazy)
    assert explanation.values.chunks == ((40, 40, 20), (4,), (2,))
    assert not read
    explanation.values[:40].compute()
    assert read == [40]


def test_a_stored_forest_on_a_cluster(client, tmp_path):
    forest, X = fitted()
    forest.save(tmp_path / "model")
    stored = load(tmp_path / "model", memory_budget=1000).set_params(memory_budget=None)
    assert not stored.forest_.trees.in_memory
    (explanation,) = dask.compute(shap_values(stored, dd.from_pandas(X, npartitions=2)))
    assert_same(explanation, shap_values(forest, X))
    assert explanation.display_data[:, 6].tolist() == X["town"].tolist()


def test_a_lazy_result_keeps_the_temporary_trees_alive():
    X, y = np.random.default_rng(0).normal(size=(2, 2000, 2))
    forest = RandomForestRegressor(30, memory_budget="2MB", n_jobs=1, random_state=0).fit(X, y[:, 0])
    assert not forest.forest_.trees.in_memory
    expected = shap_values(forest.set_params(memory_budget=None), X[:8])
    lazy = shap_values(forest, da.from_array(X[:8]))
    del forest
    gc.collect()
    assert_same(dask.compute(lazy)[0], expected)


def needed_budget(forest, X):
    with pytest.raises(BudgetError, match="SHAP values a row") as refusal:
        shap_values(forest.set_params(memory_budget=1000), X)
    return int(re.search(r"at least (\d+) bytes", str(refusal.value))[1])


@pytest.mark.parametrize("lazy", [False, True])
def test_a_wide_table_with_many_classes_keeps_to_the_budget_that_a_refusal_names(lazy):
    X = np.random.default_rng(0).normal(size=(300, 200))
    forest = RandomForestClassifier(2, random_state=0, n_jobs=2).fit(X, np.arange(300) % 40)
    expected = shap_values(forest, X).values
    X = da.from_array(X, chunks=(150, 200)) if lazy else X
    budget = needed_budget(forest, X)
    assert (budget < expected.nbytes / 2) == lazy
    with pytest.raises(BudgetError):
        shap_values(forest.set_params(memory_budget=budget - 1), X)
    forest.set_params(memory_budget=budget)
    (totals,), peak = peak_of(lambda: dask.compute(shap_values(forest, X).values.sum(axis=1), num_workers=2))
    assert peak < budget
    np.testing.assert_allclose(totals, expected.sum(axis=1), rtol=0, atol=1e-13)


def test_a_tree_that_is_larger_than_the_budget(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(2, 250_000, 2))
    forest = RandomForestRegressor(1, bootstrap=False, random_state=0, n_jobs=1).fit(X, y[:, 0])
    rows = X[:8]
    expected = shap_values(forest, rows)
    forest.save(tmp_path / "model")

    def explain():
        stored = load(tmp_path / "model", memory_budget=1000).set_params(memory_budget="8MB", n_jobs=1)
        return shap_values(stored, rows)

    explanation, peak = peak_of(explain)
    assert peak < 8e6 < forest.forest_.nbytes
    assert_same(explanation, expected)


def test_a_partition_of_unknown_length_that_is_too_long_is_refused():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    forest = RandomForestRegressor(1, max_depth=2, random_state=0, n_jobs=1).fit(X, X[:, 0])
    frame = dd.from_array(X, chunksize=len(X))
    explanation = shap_values(forest.set_params(memory_budget=needed_budget(forest, frame)), frame)
    with pytest.raises(BudgetError, match="Repartition"):
        explanation.values.compute()


def test_refusals():
    forest, X = fitted()
    with pytest.raises(NotFittedError):
        shap_values(RandomForestRegressor(), X)
    with pytest.raises(ValueError, match="lacks features"):
        shap_values(forest, X.drop(columns="town"))
    with pytest.raises(ValueError, match="Expected a 2D array"):
        shap_values(forest, np.zeros(8))
