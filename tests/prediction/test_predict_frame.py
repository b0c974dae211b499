"""Every row keeps its own scores."""

import gc
import uuid
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.inspection import shap_values
from dask_frf.table.frames import TEXT_DTYPE
from tests.forests import mixed_table

X, CODES, _ = mixed_table(600)
Y = np.array(["high", "low", "mid"])[CODES]
NAMES = ["probability_high", "probability_low", "probability_mid"]


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(5, random_state=0).fit(X, Y)


@pytest.mark.parametrize("proba", [False, True])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_frame_keeps_its_index_and_the_kept_columns(forest, lazy, proba):
    rows = X.assign(id=pd.array(2**63 + np.arange(600, dtype="u8"), "UInt64")).set_axis(np.arange(600) // 3)
    given = dd.from_pandas(rows, 4) if lazy else rows
    found = forest.predict_frame(given, keep=["id", "smooth"], proba=proba)
    expected = rows[["id", "smooth"]].assign(prediction=pd.array(forest.predict(X), TEXT_DTYPE))
    if proba:
        expected[NAMES] = forest.predict_proba(X)
    if lazy:
        assert found.divisions == given.divisions
        pd.testing.assert_series_equal(found.dtypes, expected.dtypes)
    pd.testing.assert_frame_equal(found.compute() if lazy else found, expected)


@pytest.mark.parametrize("kind", [pl.from_arrow, pa.table, lambda table: table.combine_chunks().to_batches()[0]])
def test_polars_and_arrow_tables_keep_their_types(forest, kind):
    keys = pa.array([None, *(Decimal(10**20 + k) for k in range(599))], pa.decimal128(38, 0))
    blobs = pa.array([uuid.UUID(int=k).bytes for k in range(600)], pa.large_binary())
    given = kind(pa.Table.from_pandas(X).append_column("key", keys).append_column("blob", blobs))
    found = forest.predict_frame(given, ["key", "blob"], proba=True)
    assert type(found) is type(given)
    assert found.select(["key", "blob"]).equals(given.select(["key", "blob"]))
    np.testing.assert_array_equal(found.to_pandas()["prediction"], forest.predict(X))
    np.testing.assert_array_equal(found.to_pandas()[NAMES], forest.predict_proba(X))
    assert forest.predict_frame(given).shape == (600, 1)


@pytest.mark.parametrize("proba", [False, True])
@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array, lambda values: da.from_array(values, 250)])
def test_an_array_gives_a_frame_of_numbered_rows(kind, proba):
    values = X[["smooth", "twin"]].to_numpy()
    forest = RandomForestClassifier(3, random_state=0).fit(values, Y)
    (found,) = dask.compute(forest.predict_frame(kind(values), proba=proba))
    assert list(found) == ["prediction", *(NAMES if proba else [])]
    assert found["prediction"].to_dict() == dict(enumerate(forest.predict(values)))


def test_kept_columns_are_not_taken_for_unnamed_features():
    rows = X[["smooth", "twin"]]
    forest = RandomForestRegressor(3, random_state=0).fit(rows.to_numpy(), CODES)
    for given, keep in (rows.assign(id=1)[["id", *rows]], "id"), (rows, "twin"):
        np.testing.assert_array_equal(forest.predict_frame(given, keep)["prediction"], forest.predict(rows))


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (X, {"keep": ["id"]}, "keep names 'id', but X has only"),
        (X.assign(prediction=1), {"keep": "prediction"}, "'prediction' has the name of a column of scores"),
        (X.to_numpy(), {"keep": ["id"]}, "X is not a frame"),
        (X, {"proba": True}, "regressor has no class probabilities"),
    ],
)
def test_what_cannot_be_done_is_refused(given, options, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(1).fit(X, CODES).predict_frame(given, **options)


def merged():
    left = dd.from_pandas(X.assign(id=range(600))[["id", "smooth"]], 5)
    right = dd.from_pandas(X.drop(columns="smooth").assign(id=range(600))[::-1].reset_index(drop=True), 4)
    return left.merge(right, on="id")


@pytest.mark.parametrize("on_workers", [False, True])
def test_rows_keep_their_scores_after_a_merge(forest, on_workers, request):
    if on_workers:
        request.getfixturevalue("client")
    found = forest.predict_frame(merged(), keep="id", proba=True).compute().set_index("id").sort_index()
    np.testing.assert_array_equal(found[NAMES], forest.predict_proba(X))


@pytest.mark.parametrize(
    "call",
    [
        lambda forest, rows: forest.predict(rows),
        lambda forest, rows: forest.predict(rows[list(X)].values),
        lambda forest, rows: forest.predict_quantiles(rows, 0.5),
        lambda forest, rows: forest.apply(rows),
        shap_values,
    ],
)
def test_a_bare_array_of_results_is_refused_after_a_merge(call):
    with pytest.raises(ValueError, match=r"merge or shuffle.*predict_frame"):
        call(RandomForestRegressor(1).fit(X, CODES), merged())


def test_a_persisted_merge_has_a_fixed_order(forest):
    rows = merged().persist()
    ids, predicted = rows["id"].compute(), forest.predict(rows).compute()
    np.testing.assert_array_equal(predicted, forest.predict(X)[ids])


def test_a_lazy_frame_keeps_a_stored_forest_alive(planned):
    with planned():
        stored = RandomForestRegressor(8, random_state=0, memory_budget="1MB", n_jobs=1).fit(X[["smooth"]], X["twin"])
    assert not stored.forest_.trees.in_memory
    expected, lazy = stored.predict(X), stored.predict_frame(dd.from_pandas(X, 2))
    del stored
    gc.collect()
    np.testing.assert_array_equal(lazy.compute()["prediction"], expected)


def test_two_forests_score_one_frame_apart(forest):
    rows, other = dd.from_pandas(X, 2), RandomForestClassifier(5, random_state=1).fit(X, Y)
    for each, found in zip(
        [forest, other], dask.compute(*(f.predict_frame(rows, proba=True) for f in (forest, other))), strict=True
    ):
        np.testing.assert_array_equal(found[NAMES], each.predict_proba(X))


@pytest.mark.parametrize(("n_rows", "n_partitions"), [(600, range(2, 3)), (30_000, range(8, 40))])
def test_partitions_are_split_only_if_their_probabilities_would_not_fit(n_rows, n_partitions):
    rows = pd.DataFrame({"x": np.arange(n_rows) % 200}, np.arange(n_rows) // (n_rows // 2))
    forest = RandomForestClassifier(1, random_state=0).fit(rows, rows["x"]).set_params(memory_budget="16MB")
    with dask.config.set(num_workers=2):
        found = forest.predict_frame(dd.from_pandas(rows, 2), proba=True)
    assert found.npartitions in n_partitions
    pd.testing.assert_frame_equal(found.compute(), forest.predict_frame(rows, proba=True))
