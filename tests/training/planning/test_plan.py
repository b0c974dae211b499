"""Memory is a budget."""

import re

import dask.array as da
import numpy as np
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from dask_frf.runtime.budget import BudgetError
from dask_frf.storage.chunked_array import ChunkedArray
from tests.forests import assert_same_forest
from tests.memory import peak_of

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


def noisy(n_rows, kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 6)).astype("float32").round(2)
    y = X[:, 0] + random.normal(size=n_rows)
    return X, y > 0 if kind is RandomForestClassifier else y


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_small_budget_sends_a_table_through_zarr_within_that_budget(kind, tmp_path):
    (X, y), budget = noisy(800_000, kind), 17_000_000
    da.from_array(X, 20_000).to_zarr(tmp_path / "X.zarr")
    da.from_array(y, 20_000).to_zarr(tmp_path / "y.zarr")
    parameters = {"n_estimators": 2, "max_features": 2, "oob_score": True, "random_state": 0, "n_jobs": 1}
    ample = kind(**parameters).fit(X, y)
    expected = ample.predict(X)

    def whole_job():
        X, y = (da.from_zarr(tmp_path / name) for name in ("X.zarr", "y.zarr"))
        forest = kind(**parameters, memory_budget=budget, work_dir=tmp_path / "work").fit(X, y)
        forest.save(tmp_path / "model")
        loaded = load(tmp_path / "model", memory_budget=budget).set_params(n_jobs=1)
        loaded.predict(X).to_zarr(tmp_path / "predicted.zarr", mode="w", compute=False).compute(num_workers=1)
        return forest.report_.plan, loaded.forest_.trees.in_memory

    (plan, loaded_whole), peak = peak_of(whole_job)
    assert peak < budget < X.nbytes
    assert not (plan.table_in_memory or plan.forest_in_memory or loaded_whole)
    forest = load(tmp_path / "model")
    assert_same_forest(ample, forest)
    assert forest.oob_score_ == pytest.approx(ample.oob_score_, abs=1e-12)
    np.testing.assert_array_equal(da.from_zarr(tmp_path / "predicted.zarr"), expected)


@pytest.mark.parametrize("chunk_rows", [None, 2000, 200_000])
def test_a_budget_that_cannot_work_is_refused_with_one_that_can(chunk_rows):
    X, y = noisy(200_000, RandomForestClassifier)
    reads = []
    lazy = chunk_rows and da.from_array(X, (chunk_rows, -1)).map_blocks(lambda x: reads.append(1) or x, meta=X[:0])
    forest = RandomForestClassifier(2, random_state=0, memory_budget="100kB")
    with pytest.raises(BudgetError, match="Set memory_budget to at least") as refusal:
        forest.fit(lazy if chunk_rows else X, y)
    assert not reads
    assert ("smaller chunks" in str(refusal.value)) == (chunk_rows == 200_000)
    forest.set_params(memory_budget=int(re.search(r"at least (\d+)", str(refusal.value))[1]))
    assert_same_forest(forest.fit(lazy if chunk_rows else X, y), RandomForestClassifier(2, random_state=0).fit(X, y))


def test_a_table_that_fits_needs_no_files():
    plan = RandomForestClassifier(8).fit(*noisy(5000, RandomForestClassifier)).report_.plan
    assert not plan.trunk
    assert not plan.needs_scratch


def test_a_short_trunk_gives_idle_cores_work():
    X, y = noisy(200_000, RandomForestClassifier)
    forests = [RandomForestClassifier(1, random_state=0, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 4)]
    plans = [forest.report_.plan for forest in forests]
    assert [(plan.trunk, plan.needs_scratch) for plan in plans] == [(False, False), (True, False)]
    assert_same_forest(*forests)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_estimators": 0}, "'n_estimators' parameter .* must be an int in the range"),
        ({"max_bins": 70_000}, "'max_bins' parameter .* 65535"),
        ({"max_features": 1.5}, "'max_features' parameter"),
        ({"n_jobs": 0}, "'n_jobs' parameter"),
        ({"memory_budget": "plenty"}, "Give bytes, or text such as '2GB'"),
        ({"bootstrap": False, "oob_score": True}, "only available if bootstrap=True"),
        ({"categorical_features": [9]}, "position from 0 to 5"),
    ],
)
def test_a_parameter_out_of_range_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(**parameters).fit(*noisy(50, RandomForestClassifier))


@pytest.mark.parametrize("n_kept", [0, 3, 6])
def test_trees_that_turn_out_small_are_not_written(n_kept, planned, monkeypatch):
    X, y = noisy(2000, RandomForestClassifier)
    expected, written, write = RandomForestClassifier(6, random_state=0).fit(X, y), [], ChunkedArray.write
    most = [0, *sorted(np.diff(expected.forest_.trees.bounds))][n_kept]
    monkeypatch.setattr(ChunkedArray, "write", lambda *args: written.append(write(*args)))
    with planned(table_in_memory=True, trunk=False, bucket_rows=2000, kept_records=most):
        forest = RandomForestClassifier(6, random_state=0).fit(X, y)
    assert len(written) == 2 * (6 - n_kept)
    assert_same_forest(expected, forest)
