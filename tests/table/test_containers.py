"""Every container of the same rows gives the same forest, and the same predictions."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import xarray as xr
import zarr

from dask_frf import RandomForestClassifier, RandomForestRegressor
from tests.forests import assert_same_forest, mixed_table
from tests.memory import peak_of

N_ROWS = 500


def forest(**parameters):
    return RandomForestClassifier(2, random_state=0, **parameters)


def numbers(gaps):
    random = np.random.default_rng(0)
    X = random.integers(-20, 60, (N_ROWS, 5)) * (random.random((N_ROWS, 5)) < 0.4) / 4
    y = (X[:, 0] + X[:, 1] + random.normal(size=N_ROWS) > 2).astype(int)
    X[:100][random.random((100, 5)) < gaps] = np.nan
    return X, y


def masked(X):
    return np.ma.array(np.nan_to_num(X, nan=99), mask=np.isnan(X))


def repeated_entries(X):
    half = sp.coo_array(X / 2)
    return sp.coo_array((np.tile(half.data, 2), (np.tile(half.row, 2), np.tile(half.col, 2))), X.shape)


def as_objects(frame, **options):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame.astype(object), **options)


def with_empty_partitions(frame):
    parts = [frame[:0], frame[:7], frame[:0], frame[7:], frame[:0]]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame[:0])


ARRAYS = {
    "float32": lambda X: X.astype("f4"),
    "float16": lambda X: X.astype("f2"),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "lists": lambda X: X.tolist(),
    "lists with None": lambda X: np.where(np.isnan(X), None, X).tolist(),
    "objects": lambda X: np.where(np.isnan(X), pd.NA, X),
    "masked": masked,
    "masked objects": lambda X: masked(X).astype(object),
    "zarr": lambda X: zarr.create_array({}, data=X, chunks=(128, 2)),
    "xarray": lambda X: xr.DataArray(X).chunk(200),
    "dask": lambda X: da.from_array(X, ((0, 77, 0, N_ROWS - 77, 0), (2, 3))),
    "dask masked": lambda X: da.from_array(masked(X), (200, 2), asarray=False),
    "dask objects": lambda X: da.from_array(X.astype(object), (200, 2)),
    "dask sparse": lambda X: da.from_array(X, (200, 2)).map_blocks(sp.csr_matrix),
    "numbered frame": pd.DataFrame,
    "numbered dask frame": lambda X: dd.from_pandas(pd.DataFrame(X), 3),
    "sparse frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "repeated entries": repeated_entries,
    **{
        f"{layout}_{kind}": getattr(sp, f"{layout}_{kind}")
        for layout in ("csr", "csc", "coo", "bsr", "lil", "dok", "dia")
        for kind in ("array", "matrix")
    },
}
FRAMES = {
    "objects": lambda X: X.astype(object),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow dtypes": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda X: X.astype({"colour": pd.CategoricalDtype(["red", "pink", "grey", "green", "blue"])}),
    "arrow dictionary": lambda X: X.astype({"town": pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))}),
    "repeated index": lambda X: X.set_axis(np.arange(len(X)) % 3),
    "polars": pl.from_pandas,
    "polars categories": lambda X: pl.from_pandas(X).cast({"colour": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "dask": lambda X: dd.from_pandas(X, 3),
    "dask objects": lambda X: as_objects(X, npartitions=3),
    "empty partitions": with_empty_partitions,
    "unknown categories": lambda X: with_empty_partitions(X).astype({"colour": "category", "town": "category"}),
}
COLUMNS = {
    "list": list,
    "objects": lambda column: column.astype(object),
    "masked": np.ma.array,
    "series": pd.Series,
    "index": pd.Index,
    "category": lambda column: pd.Series(column, dtype="category"),
    "nullable": lambda column: pd.Series(column).convert_dtypes(),
    "arrow dtype": lambda column: pd.Series(column).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.Series,
    "arrow": lambda column: pa.chunked_array([column[:9], column[9:]]),
    "dask array": lambda column: da.from_array(column, 170),
    "dask series": lambda column: with_empty_partitions(pd.Series(column)),
}


def assert_alike(expected, X, given, y):
    fitted = forest().fit(given, y)
    assert_same_forest(fitted, expected)
    np.testing.assert_array_equal(np.asarray(fitted.predict_proba(given)), expected.predict_proba(X))


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(name):
    X, y = numbers(gaps=0.1)
    assert_alike(forest().fit(X, y), X, ARRAYS[name](X), y)


@pytest.mark.parametrize("name", FRAMES)
def test_frames(name):
    X, y, _ = mixed_table(N_ROWS)
    assert_alike(forest().fit(X, y), X, FRAMES[name](X), y)


@pytest.mark.parametrize("name", ["lists", "masked", "zarr", "dask", "dask sparse", "csc_array"])
def test_arrays_out_of_memory(name, planned):
    X, y = numbers(gaps=0.1)
    expected = forest().fit(X, y)
    with planned():
        assert_alike(expected, X, ARRAYS[name](X), y)


@pytest.mark.parametrize("name", ["arrow dtypes", "polars", "arrow", "dask objects", "unknown categories"])
def test_frames_out_of_memory(name, planned):
    X, y, _ = mixed_table(N_ROWS)
    expected = forest().fit(X, y)
    with planned():
        assert_alike(expected, X, FRAMES[name](X), y)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", COLUMNS)
def test_labels_weights_and_groups(name, lazy):
    X, y = numbers(gaps=0)
    columns = np.array(["no", "yes"])[y], np.arange(N_ROWS) % 5 / 2, np.arange(N_ROWS) // 4
    given = ARRAYS["dask"](X) if lazy else X
    assert_same_forest(forest().fit(given, *map(COLUMNS[name], columns)), forest().fit(X, *columns))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, with_empty_partitions])
def test_columns_by_name(container):
    X, y, weights = mixed_table(N_ROWS, n_classes=0)
    groups = np.arange(N_ROWS) // 4
    expected = RandomForestRegressor(2, random_state=0).fit(X, y, weights, groups)
    whole = container(X.assign(y=y, w=weights, g=groups)[["g", *X.columns[:3], "y", *X.columns[3:], "w"]])
    fitted = RandomForestRegressor(2, random_state=0).fit(whole, "y", sample_weight="w", groups="g")
    assert_same_forest(fitted, expected)
    assert fitted.score(whole, "y", "w") == pytest.approx(expected.score(X, y, weights))


@pytest.mark.parametrize(
    "container",
    [
        lambda X: X.to_numpy().tolist(),
        lambda X: np.ma.array(X.fillna({5: "hidden"}).to_numpy(), mask=X.isna().to_numpy()),
        lambda X: da.from_array(X.to_numpy(), (170, 3)),
    ],
)
def test_arrays_of_words_and_numbers(container):
    X, y, _ = mixed_table(N_ROWS)
    X = X.set_axis(range(X.shape[1]), axis=1)
    assert_alike(forest().fit(X, y), X, container(X), y)


@pytest.mark.parametrize("lazy", [False, True])
def test_numbered_features_beside_a_named_label(lazy):
    X, y = numbers(gaps=0)
    frame = pd.DataFrame(X).assign(y=y)
    frame = dd.from_pandas(frame, 3) if lazy else frame
    expected = forest().fit(X, y)
    assert_same_forest(forest().fit(frame, "y"), expected)
    assert_same_forest(forest().fit(frame[list(range(5))], frame["y"]), expected)
    assert expected.score(frame, "y") == expected.score(X, y)


@pytest.mark.parametrize("labels", [["a", 1, "c", 3, 4], [0.5, 1.5, 2.5, 3.5, 4.5], [("a", k) for k in range(5)]])
def test_labels_that_are_not_text_still_match_by_name(labels):
    X, y = numbers(gaps=0)
    frame = pd.DataFrame(X, columns=pd.Index(labels))
    fitted = forest().fit(frame, y)
    np.testing.assert_array_equal(fitted.predict_proba(frame.iloc[:, ::-1]), forest().fit(X, y).predict_proba(X))


def test_sparse_input_is_never_dense_as_floats():
    X = sp.random_array((20_000, 1_000), density=0.002, random_state=np.random.default_rng(0), format="csr")
    y = np.arange(20_000) % 2
    _, peak = peak_of(lambda: forest(max_depth=2, n_jobs=2).fit(X, y).predict(X))
    assert peak < 20_000 * 1_000 * 4


def test_a_sparse_matrix_is_left_as_it_was():
    X = sp.csr_array(([1.0, 2.0, 3.0, 4.0], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    forest().fit(X, [0, 1])
    assert (X.data.tolist(), X.indices.tolist()) == ([1, 2, 3, 4], [1, 0, 1, 0])


def test_tasks_on_numeric_arrays_import_neither_pandas_nor_scikit_learn():
    script = """
import sys, numpy as np
import dask_frf.raster, dask_frf.training.fit
from dask_frf.table.reader import Reader
from dask_frf.table.schema import Schema
from dask_frf.targets.classification.target import ClassificationTarget
reader = Reader(Schema(2, None, ()), ClassificationTarget.read_column, {})
reader.read(np.eye(2), {"y": np.arange(2), "sample_weight": np.ones(2)})
print(*{"pandas", "sklearn"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout == "\n"


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_very_sparse_matrix_gives_the_dense_forest(kind):
    random = np.random.default_rng(0)
    X = sp.random_array(
        (3000, 200), density=0.01, random_state=random, format="csr", data_sampler=random.standard_normal
    )
    X.data[::50], X.data[1::50] = np.nan, 0.0
    y = np.nan_to_num(X[:, :40].toarray()).sum(axis=1).round()
    assert_same_forest(*(kind(4, max_features=20, random_state=0).fit(each, y) for each in (X, X.toarray())))
