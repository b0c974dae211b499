import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from dask_frf.export.onnx import size_limit
from dask_frf.storage.chunked_array import ConcatArray, Stored
from tests.forests import mixed_table


def serve(model, X):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})
    columns = zip(session.get_inputs(), X.items(), strict=True)
    feed = {each.name: x.to_numpy(object if "string" in each.type else float) for each, (_, x) in columns}
    return session.run(None, feed)


def assert_served_alike(forest, X):
    prediction, *probabilities = serve(forest.to_onnx(), X)
    np.testing.assert_array_equal(prediction, forest.predict(X))
    if hasattr(forest, "classes_"):
        np.testing.assert_array_equal(probabilities[0], forest.predict_proba(X))


def awkward_rows(forest):
    """New rows with unseen categories, missing values, infinities, and values on and beside the bin edges."""
    X, random, bin_mapper = mixed_table(1500, seed=1)[0], np.random.default_rng(0), forest.forest_.bin_mapper
    for j, name in enumerate(X):
        edges = bin_mapper.edges[slice(*bin_mapper.edge_bounds[j : j + 2])]
        near = [*edges, *np.nextafter(edges, np.inf), *np.nextafter(edges, -np.inf), 1.0]
        usual = X[name].to_numpy(object) if j in bin_mapper.category_names else random.choice(near, len(X))
        odd = random.choice(["unseen", None] if j in bin_mapper.category_names else [np.nan, np.inf, -np.inf], len(X))
        X[name] = np.where(random.random(len(X)) < 0.2, odd, usual)
    return X


@pytest.mark.parametrize("split", ["subset", "one_vs_rest"])
@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [(0, {}), (2, {}), (5, {"min_samples_leaf": 7}), (5, {"min_samples_leaf": 7, "voting": "majority"})],
)
def test_onnxruntime_gives_our_predictions(split, n_classes, parameters):
    X, y, weights = mixed_table(n_classes=n_classes)
    X.loc[::17, "twin"], X.loc[::19, "twin"] = np.inf, -np.inf
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    forest = kind(6, categorical_split=split, random_state=0, **parameters).fit(X, y, weights)
    assert_served_alike(forest, X)
    assert_served_alike(forest, awkward_rows(forest))


@pytest.mark.parametrize("others", [[0.0, 1.0], [-np.inf, 1.0], [0.0, np.inf]])
def test_a_split_on_missing_alone_keeps_infinities_with_the_numbers(others):
    X = np.tile([np.nan, *others], 20)[:, None]
    forest = RandomForestClassifier(3, random_state=0).fit(X, np.isnan(X[:, 0]))
    assert_served_alike(forest, np.array([[np.nan], [-np.inf], [np.inf], [0.5]]))


@pytest.mark.parametrize("n_trees", [1, 12])
def test_trees_that_are_one_leaf(n_trees):
    X = np.arange(4.0)[:, None]
    assert_served_alike(RandomForestClassifier(n_trees, random_state=0).fit(X, [0, 0, 0, 1]), X)
    assert_served_alike(RandomForestRegressor(n_trees, random_state=0).fit(X, [3.5] * 4), X)


@pytest.mark.parametrize("labels", [["né", "yes"], [False, True], [-3, 2**40], [1.0, 2.0], np.array([1, 2], "u1")])
def test_labels_keep_their_values(labels):
    X = np.arange(20.0)[:, None]
    forest = RandomForestClassifier(3, random_state=0).fit(X, np.repeat(labels, 10))
    assert_served_alike(forest, X)
    assert json.loads(forest.to_onnx().metadata_props[0].value) == list(labels)


def test_columns_may_have_any_name():
    names = ["prediction", "probabilities", "row", "Unsqueeze:1", "a b/é", ""]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 6)), columns=names)
    forest = RandomForestClassifier(3, random_state=0).fit(X, X.sum(axis=1) > 0)
    assert [each.name for each in forest.to_onnx().graph.input] == [*names[:-1], "_"]
    assert_served_alike(forest, X)


@pytest.mark.parametrize("categories", [[1, 7, -2, np.nan], ["None", "", "7", np.nan], [True, False, None, None]])
def test_categories_that_are_numbers_or_look_missing(categories):
    X = pd.DataFrame({"code": categories * 20})
    forest = RandomForestRegressor(3, categorical_features=["code"], random_state=0).fit(X, [0.0, 1, 2, 3] * 20)
    assert_served_alike(forest, X)


def test_a_stored_forest_writes_the_same_file(tmp_path):
    X, y, _ = mixed_table(600)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    forest.save(tmp_path / "model")
    stored = load(tmp_path / "model", memory_budget="50kB")
    assert not stored.forest_.trees.in_memory
    stored.to_onnx(tmp_path / "model.onnx")
    assert onnx.load(tmp_path / "model.onnx") == forest.to_onnx()


def test_a_huge_forest_is_refused_unread():
    forest = RandomForestRegressor(1, random_state=0).fit([[0], [1]], [0, 1])
    trees = forest.forest_.trees
    unreadable = ConcatArray([Stored(None, 0, 120_000_000)], trees.nodes[:0])
    forest.forest_ = replace(forest.forest_, trees=trees._replace(nodes=unreadable))
    with pytest.raises(ValueError, match=r"at most 2 GB.*prune"):
        forest.to_onnx()


@pytest.mark.parametrize("parameters", [{}, {"min_samples_leaf": 4}, {"min_samples_leaf": 4, "voting": "majority"}])
def test_the_limit_is_close_to_the_true_size(parameters, monkeypatch):
    X, y, _ = mixed_table(n_classes=8)
    forest = RandomForestClassifier(20, random_state=0, **parameters).fit(X, y)
    size = forest.to_onnx().ByteSize()
    monkeypatch.setattr(size_limit, "LIMIT", int(1.15 * size))
    assert forest.to_onnx().ByteSize() == size
    monkeypatch.setattr(size_limit, "LIMIT", size - 1)
    with pytest.raises(ValueError, match="prune"):
        forest.to_onnx()


def test_an_unfitted_forest_is_refused():
    with pytest.raises(NotFittedError):
        RandomForestClassifier().to_onnx()


def test_without_onnx_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    for name in "graph", "convert":
        monkeypatch.delitem(sys.modules, f"dask_frf.export.onnx.{name}", raising=False)
    with pytest.raises(ImportError, match=r"dask-frf\[onnx\]"):
        RandomForestClassifier(1, random_state=0).fit([[0], [1]], [0, 1]).to_onnx()
