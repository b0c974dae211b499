"""`apply`, `decision_path` and `estimators_` tell one story, which is that of the real trees."""

import pickle
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn import clone
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier, export_graphviz, export_text, plot_tree

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from dask_frf.prediction.apply import leaf_indices
from dask_frf.prediction.batch_limits import BatchLimits
from dask_frf.prediction.predictor import Predictor
from dask_frf.runtime.cluster import local_cluster
from dask_frf.storage.chunked_array import ConcatArray
from tests.forests import SKLEARN_VERSION, mixed_table


def fitted(n_classes, numeric=False, **parameters):
    X, y, _ = mixed_table(600, n_classes=n_classes)
    new = mixed_table(300, seed=1)[0]
    if numeric:
        X, new = (each.drop(columns=["colour", "town"]).to_numpy(np.float32) for each in (X, new))
        new[::7, 0] = np.nan  # where training saw none
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    return kind(4, min_samples_leaf=3, random_state=0, **parameters).fit(X, y), new


@pytest.mark.quick
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_scikit_learn_walks_a_view_to_the_same_nodes(n_classes):
    forest, X = fitted(n_classes, numeric=True)
    reached, (paths, starts) = forest.apply(X), forest.decision_path(X)
    # Before 1.8, scikit-learn's `decision_path` sends every missing value to the right, unlike its `apply`.
    rows = np.arange(len(X)) if SKLEARN_VERSION >= (1, 8) else np.flatnonzero(~np.isnan(X).any(axis=1))
    for t, tree in enumerate(forest):
        np.testing.assert_array_equal(tree.tree_.apply(X), reached[:, t])
        np.testing.assert_array_equal(tree.apply(X), reached[:, t])
        np.testing.assert_array_equal(
            tree.tree_.decision_path(X)[rows].toarray(), paths[rows, starts[t] : starts[t + 1]].toarray()
        )
        assert tree.get_depth() == tree.tree_.compute_node_depths().max() - 1
    votes = np.mean([tree.tree_.predict(X) for tree in forest], axis=0)
    np.testing.assert_allclose(votes, forest.predict_proba(X) if n_classes else forest.predict(X)[:, None])


def test_a_view_predicts_with_values_that_float32_cannot_tell_apart():
    X, y = 1e9 + np.arange(8.0)[:, None], np.arange(8.0)
    tree = RandomForestRegressor(1, bootstrap=False).fit(X, y)[0]
    np.testing.assert_array_equal(tree.predict(X), y)
    assert tree.tree_.threshold[0] == 1e9 + 3.5


def test_a_split_of_missing_values_from_the_rest():
    X = np.array([[np.nan], [np.nan], [1], [2]], np.float32)
    tree = RandomForestClassifier(1, bootstrap=False).fit(X, [0, 0, 1, 1])[0]
    np.testing.assert_array_equal(tree.tree_.predict(np.float32([[np.nan], [-1e30], [1e30]])).argmax(axis=1), [0, 1, 1])


def follow(tree, row):
    arrays, node = tree.tree_, 0
    while arrays.children_left[node] != -1:
        value = row[arrays.feature[node]]
        if pd.isna(value):
            left = arrays.missing_go_to_left[node]
        elif isinstance(value, str):
            levels = tree.levels_at(node)
            left = value in levels.left or (value not in levels.right and levels.others_go_left)
        else:
            left = value <= arrays.threshold[node]
        node = (arrays.children_left if left else arrays.children_right)[node]
    return node


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("categorical_split", ["subset", "one_vs_rest"])
def test_splits_on_categories_are_described_by_their_levels(n_classes, categorical_split):
    forest, X = fitted(n_classes, categorical_split=categorical_split)
    X.loc[::9, "town"] = "unheard of"
    tree = forest[-1]
    assert np.isnan(tree.tree_.threshold).any()
    np.testing.assert_array_equal([follow(tree, row) for row in X.to_numpy()], forest.apply(X)[:, -1])
    values = tree.tree_.value[tree.apply(X), 0]
    np.testing.assert_array_equal(tree.predict(X), values.argmax(axis=1) if n_classes else values[:, 0])
    with pytest.raises(ValueError, match="not a split on categories"):
        tree.levels_at(tree.tree_.node_count - 1)
    for copy in tree, pickle.loads(pickle.dumps(tree)):
        with pytest.raises(TypeError, match="splits on categories"):
            copy.tree_.predict(np.zeros(X.shape, np.float32))


def test_a_majority_vote_counts_the_views_predictions():
    forest, X = fitted(3, voting="majority")
    np.testing.assert_allclose(
        np.mean([np.eye(3)[tree.predict(X).astype(int)] for tree in forest], axis=0), forest.predict_proba(X)
    )


def axes():
    return FigureCanvasAgg(Figure()).figure.subplots()


def test_scikit_learn_prints_and_draws_a_view_as_its_own_tree():
    X = np.arange(12.0)[:, None]
    y = [0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 1]
    ours, theirs = (
        RandomForestClassifier(1, bootstrap=False).fit(X, y)[0],
        DecisionTreeClassifier().fit(X, np.float64(y)),
    )
    assert export_text(ours, show_weights=True) == export_text(theirs, show_weights=True)
    assert export_graphviz(ours, filled=True) == export_graphviz(theirs, filled=True)
    drawn = [[box.get_text() for box in plot_tree(tree, ax=axes())] for tree in (ours, theirs)]
    assert drawn[0] == drawn[1]


def test_a_view_with_categories_can_be_drawn():
    forest, _ = fitted(0, max_depth=4)
    boxes = plot_tree(forest[0], feature_names=forest.feature_names_in_, filled=True, ax=axes())
    assert sum("<= nan" in box.get_text() for box in boxes) == np.isnan(forest[0].tree_.threshold).sum() > 0


def test_a_tree_of_one_row():
    forest = RandomForestClassifier(20, max_samples=1, random_state=0).fit([[0], [1], [2], [3]], [0, 0, 0, 1])
    tree = next(tree for tree, rows in zip(forest, forest.estimators_samples_, strict=True) if list(rows) == [3])
    assert (tree.tree_.value.tolist(), tree.tree_.n_node_samples.tolist()) == ([[[0, 1]]], [1])
    assert tree.decision_path([[0]]).toarray().tolist() == [[1]]


def test_a_view_is_not_fitted_but_its_clone_is():
    forest, X = fitted(2, numeric=True, max_features="fastrf")
    with pytest.raises(TypeError, match="clone"):
        forest[0].fit(X, X[:, 2])
    plain = clone(forest[0]).fit(X, X[:, 2])
    assert (type(plain), plain.min_samples_leaf) == (DecisionTreeClassifier, 3)


def test_the_forest_is_a_sequence_of_trees():
    forest, X = fitted(0)
    reached = forest.apply(X)
    assert (len(forest), len(forest.estimators_.copy()), len(forest[1:3])) == (4, 4, 2)
    np.testing.assert_array_equal(forest[::-2][1].apply(X), reached[:, 1])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(forest.estimators_))[2].apply(X), reached[:, 2])
    with pytest.raises(IndexError, match="no tree 4"):
        forest[4]
    with pytest.raises(NotFittedError):
        len(clone(forest))
    assert not hasattr(clone(forest), "estimators_")


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("window", [1, 7, 10_000])
def test_leaves_are_the_same_through_any_window(stored, window):
    X, y, _ = mixed_table(60)
    whole = RandomForestClassifier(2, min_samples_leaf=4, random_state=0).fit(X, y)
    trees = whole.forest_.trees
    if stored:
        trees = trees._replace(nodes=ConcatArray.join([trees.nodes]))
    np.testing.assert_array_equal(
        leaf_indices(trees, Predictor.of(whole).read(X, {})[0], BatchLimits(100, window)), whole.apply(X)
    )


def test_apply_is_lazy_and_its_chunks_fit_the_budget():
    random = np.random.default_rng(0)
    X = random.normal(size=(30_000, 3))
    forest = RandomForestClassifier(20, random_state=0).fit(X[:200], X[:200, 0] > X[:200, 1])
    expected, budget = forest.apply(X), 2_000_000
    lazy = forest.set_params(memory_budget=budget, n_jobs=2).apply(da.from_array(X, chunks=(20_000, 3)))
    assert lazy.chunks[0] == (20_000, 10_000)
    assert np.prod(lazy.chunksize) * lazy.dtype.itemsize < budget / 2
    np.testing.assert_array_equal(lazy.compute(), expected)
    np.testing.assert_array_equal(forest.apply(X), expected)
    with pytest.raises(TypeError, match="use apply"):
        forest.decision_path(da.from_array(X))


@pytest.fixture
def new_client():
    """The shared cluster's workers may have imported anything for other tests."""
    with local_cluster(2, threads_per_worker=1) as cluster, Client(cluster) as client:
        yield client


def test_workers_apply_a_stored_forest_to_a_frame(new_client, tmp_path):
    forest, X = fitted(3)
    forest.save(tmp_path / "model")
    stored = load(tmp_path / "model", memory_budget=50_000)
    assert not stored.forest_.trees.in_memory
    np.testing.assert_array_equal(stored.apply(dd.from_pandas(X, 3)).compute(), forest.apply(X))
    assert export_text(stored[1]) == export_text(forest[1])
    assert (stored.decision_path(X)[0] != forest.decision_path(X)[0]).nnz == 0
    assert not any(new_client.run(lambda: "sklearn" in sys.modules).values())
