"""The results are the same on any container, chunking, cluster and budget."""

import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars
import pytest
import scipy.sparse

from dask_frf import RandomForestClassifier, inspection, load
from dask_frf.prediction.batch_limits import batch_limits
from dask_frf.runtime.budget import BudgetError
from tests.forests import mixed_table
from tests.memory import peak_of

MEASURES = pytest.mark.parametrize(
    "measure", [getattr(inspection, name) for name in inspection.__all__ if name.startswith(("permutation", "dropout"))]
)
IMPORTANCES = pytest.mark.parametrize("measure", [inspection.permutation_importance, inspection.dropout_importance])


def forest_for(X, y, n_trees=100, **fit):
    return RandomForestClassifier(n_trees, features_per_tree="dropout", min_samples_leaf=2, random_state=0).fit(
        X, y, **fit
    )


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.sort_index(), expected.sort_index(), rtol=1e-7, atol=1e-12)


@pytest.fixture(scope="module")
def named():
    X, y, weights = mixed_table(900)
    frame = X.assign(label=y, amount=weights, card=np.arange(900) // 3)
    return forest_for(frame, "label", sample_weight="amount", groups="card"), frame


@MEASURES
def test_frames(measure, named):
    forest, frame = named
    expected = measure(forest, frame, "label")
    by_value = {"sample_weight": frame["amount"], "groups": frame["card"]}
    assert_same(measure(forest, frame[forest.feature_names_in_], frame["label"], **by_value), expected)
    assert_same(measure(forest, polars.from_pandas(frame), "label"), expected)
    assert_same(measure(forest, dd.from_pandas(frame, npartitions=7), "label"), expected)


@IMPORTANCES
def test_arrays(measure):
    X = np.random.default_rng(0).normal(size=(600, 5)).clip(min=0)
    y = X[:, 0] > X[:, 1]
    forest = forest_for(X, y, 50)
    expected = measure(forest, X, y)
    assert_same(measure(forest, scipy.sparse.csr_array(X), y), expected)
    assert_same(measure(forest, da.from_array(X, ((0, 1, 400, 0, 199), 2)), da.from_array(y, 250)), expected)


@MEASURES
def test_cluster(measure, named, client):
    forest, frame = named
    assert_same(measure(forest, dd.from_pandas(frame, npartitions=5), "label"), measure(forest, frame, "label"))


@MEASURES
def test_loaded_forest_in_windows_smaller_than_a_tree(measure, named, tmp_path, monkeypatch):
    forest, frame = named
    forest.save(tmp_path / "model")
    stored = load(tmp_path / "model", memory_budget=1000).set_params(memory_budget=None, n_jobs=1)
    trees = stored.forest_.trees
    assert not trees.in_memory
    assert np.median(np.diff(trees.bounds)) > 5 * 37
    trees.nodes.parts, trees.nodes.bounds = [trees.nodes[:]], np.array([0, len(trees.nodes)])  # spares Zarr the reads
    monkeypatch.setattr(
        "dask_frf.evaluation.measure.batch_limits", lambda *args: batch_limits(*args)._replace(window=37)
    )
    assert_same(measure(stored, frame, "label"), measure(forest, frame, "label"))


def test_stored_forest_on_a_cluster(named, tmp_path, client):
    forest, frame = named
    forest.save(tmp_path / "model")
    stored = load(tmp_path / "model", memory_budget="4MB")
    assert not stored.forest_.trees.in_memory
    found = inspection.permutation_importance(stored, dd.from_pandas(frame, npartitions=3), "label")
    assert_same(found, inspection.permutation_importance(forest, frame, "label"))


def test_rows_with_more_diverging_variants_than_expected():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 40)), random.integers(2, size=3000)
    # Its paths are far longer than the four vote deltas that a row is given at first.
    forest = RandomForestClassifier(1, random_state=0).fit(X, y)
    found = inspection.permutation_importance(forest, X, y, held_out=True)["importance"]
    pairs = inspection.permutation_interactions(forest, X, y, held_out=True, features=range(40))["interaction"]
    pair = inspection.permutation_interactions(forest, X, y, held_out=True, features=[3, 7])["interaction"]
    assert (found > 0).all()
    assert pairs["x3", "x7"] == pytest.approx(pair.item())


@IMPORTANCES
def test_wide_table_with_many_classes_stays_in_budget(measure):
    random = np.random.default_rng(0)
    X = random.integers(4, size=(500, 10_000), dtype=np.uint8)
    y = random.integers(40, size=500)
    forest = forest_for(X, y, 44).set_params(n_jobs=1)
    expected = measure(forest, X, y)
    budget = 64 << 20  # rows x features x classes would take 1.6 GB
    found, peak = peak_of(lambda: measure(forest.set_params(memory_budget=budget), X, y))
    assert peak < budget
    assert_same(found, expected)


@IMPORTANCES
def test_too_small_a_budget_names_one_that_works(measure):
    X, y, _ = mixed_table(300)
    forest = forest_for(X, y, 50)
    expected = measure(forest, X, y)
    with pytest.raises(BudgetError, match="too small for this measure") as refusal:
        measure(forest.set_params(memory_budget=forest.forest_.trees.nodes.nbytes + 50_000), X, y)
    needed = int(str(refusal.value).split("at least ")[1].split()[0])
    assert_same(measure(forest.set_params(memory_budget=needed), X, y), expected)


def test_workers_need_not_import_scikit_learn():
    code = "import sys, dask_frf.inspection; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
