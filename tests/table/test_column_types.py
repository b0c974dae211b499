"""Times, decimals and booleans, and columns that are not what they were or what they claim to be."""

import pickle
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dask_frf import RandomForestClassifier
from dask_frf.table.frames import TEXT_DTYPE
from tests.forests import assert_same_forest

STEPS = pd.Series(np.random.default_rng(0).permutation(200)).mask(lambda steps: steps % 17 == 0)
Y = (STEPS.fillna(0) // 20 % 2).to_numpy(int)
DURATIONS = pd.to_timedelta(STEPS, unit="D")
DATES = pd.Timestamp("2024-01-01") + DURATIONS
WORDS = (STEPS // 20).map(lambda number: f"group {number:.0f}", na_action="ignore")
CODES = (STEPS // 20).map(lambda number: f"{number:03.0f}", na_action="ignore")


def table(column):
    return pd.DataFrame({"a": column})


def fit(X, **parameters):
    return RandomForestClassifier(1, bootstrap=False, random_state=0, **parameters).fit(X, Y)


def arrow(column, dtype):
    return pd.Series(pa.array(column).cast(dtype), dtype=pd.ArrowDtype(dtype))


DECIMALS = STEPS.map(lambda step: Decimal(int(step)) / 4, na_action="ignore")
FLAGS = pd.Series(Y).mask(STEPS.isna())
SECONDS = pd.to_timedelta(STEPS, unit="s")
FORMS = {
    "nanoseconds": (DATES, table(DATES.dt.as_unit("ns"))),
    "time zone": (DATES, table(DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))),
    "timestamp objects": (DATES, table(DATES.astype(object))),
    "date objects": (DATES, table(DATES.dt.date)),
    "periods": (DATES, table(DATES.dt.to_period("D"))),
    "arrow timestamps": (DATES, table(arrow(DATES, pa.timestamp("ms")))),
    "arrow dates": (DATES, table(arrow(DATES, pa.date32()))),
    "polars dates": (DATES, pl.from_pandas(table(DATES)).cast(pl.Date)),
    "dask dates": (DATES, dd.from_pandas(table(DATES), 3)),
    "dask arrow dates": (DATES, dd.from_pandas(table(arrow(DATES, pa.date32())), 3)),
    "duration objects": (DURATIONS, table(DURATIONS.astype(object))),
    "arrow durations": (DURATIONS, table(arrow(DURATIONS, pa.duration("ms")))),
    "polars durations": (DURATIONS, pl.from_pandas(table(DURATIONS))),
    "times of day": (SECONDS, table((pd.Timestamp(0) + SECONDS).dt.time)),
    "arrow times of day": (SECONDS, table(arrow(pd.Timestamp(0) + SECONDS, pa.time64("us")))),
    "decimals": (STEPS / 4, table(DECIMALS)),
    "arrow decimals": (STEPS / 4, table(arrow(STEPS / 4, pa.decimal128(9, 2)))),
    "dask decimals": (STEPS / 4, dd.from_pandas(table(arrow(STEPS / 4, pa.decimal128(9, 2))), 3)),
    "polars decimals": (STEPS / 4, pl.from_pandas(table(STEPS / 4)).cast(pl.Decimal(9, 2))),
    "nullable integers": (STEPS, table(STEPS.astype("UInt8"))),
    "nullable booleans": (FLAGS, table(FLAGS.astype("boolean"))),
    "boolean objects": (FLAGS, table(FLAGS.astype("boolean").astype(object))),
    "arrow booleans": (FLAGS, table(arrow(FLAGS, pa.bool_()))),
    "polars booleans": (FLAGS, pl.from_pandas(table(FLAGS)).cast(pl.Boolean)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_column_is_alike(name):
    plain, X = FORMS[name]
    expected = fit(table(plain))
    assert_same_forest(fit(X), expected)
    np.testing.assert_array_equal(np.asarray(expected.predict(X)), Y)


@pytest.mark.parametrize("column", [DATES, DURATIONS])
def test_numpy_times_and_their_masks(column):
    X = column.dt.as_unit("ns").to_numpy()[:, None]
    hidden = np.ma.array(np.where(np.isnat(X), X[0], X), mask=np.isnat(X))
    assert_same_forest(fit(hidden), fit(X))
    np.testing.assert_array_equal(fit(table(column)).predict(hidden), Y)


def test_dates_and_decimals_that_dask_holds_as_objects(tmp_path):
    X = pd.DataFrame({"day": DATES.dt.date, "price": DECIMALS})
    X.to_parquet(tmp_path / "table.parquet")
    fitted = fit(dd.read_parquet(tmp_path / "table.parquet"))
    assert not fitted.is_categorical_.any()
    assert_same_forest(fitted, fit(X))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (STEPS.astype(TEXT_DTYPE).fillna("?"), r"numbers as text, beside '\?'"),
        (STEPS.astype(str).where(STEPS < 20, "n/a"), "numbers as text, beside 'n/a'"),
        (STEPS.astype(str).str.replace(".", ","), "numbers as text"),
        (STEPS.astype(object).fillna("?"), "numbers"),
        (CODES, "numbers as text"),
    ],
)
def test_numbers_never_become_categories_in_silence(column, cause, lazy):
    X = dd.from_pandas(table(column), 3) if lazy else table(column)
    with pytest.raises(ValueError, match=f"Column 'a'.*{cause}.*categorical_features"):
        fit(X)
    assert fit(X, categorical_features=["a"]).is_categorical_.all()


def test_a_category_dtype_or_a_few_numbers_among_words_need_no_flag():
    assert fit(table(CODES.astype("category"))).score(table(CODES), Y) == 1
    assert fit(table(WORDS.replace("group 3", "3"))).is_categorical_.all()


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (STEPS, DATES, "holds dates here, but held numbers"),
        (STEPS, DURATIONS, "holds durations here, but held numbers"),
        (STEPS, WORDS, "must hold either numbers or times.*group"),
        (DATES, STEPS, "holds numbers here, but held dates"),
        (DATES, DURATIONS, "holds durations here, but held dates"),
        (DATES, DATES.astype(str), "must hold either numbers or times.*to_datetime"),
        (WORDS, STEPS, "holds numbers here, but held text"),
        (WORDS.astype("category"), WORDS.astype("category").cat.codes, "holds numbers here, but held text"),
        (DATES.dt.strftime("%Y-%m"), DATES, "holds dates here, but held text"),
        (CODES.astype("category"), STEPS // 20, "holds numbers here, but held text"),
        ((STEPS // 20).astype("category"), CODES, "holds text here, but held numbers"),
    ],
)
def test_a_column_of_another_kind_at_prediction_is_refused(trained, given, message):
    fitted = pickle.loads(pickle.dumps(fit(table(trained))))
    with pytest.raises(ValueError, match=f"Column 'a' {message}"):
        fitted.predict(table(given))


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (STEPS, STEPS.astype(str)),
        (STEPS, STEPS.astype("Int64").astype("category")),
        (DATES, DATES.astype("category")),
        ((STEPS // 20).astype("category"), (STEPS // 20).astype("Int64").astype(TEXT_DTYPE)),
        ((STEPS // 20).astype("Int64").astype(TEXT_DTYPE).astype("category"), STEPS // 20),
    ],
)
def test_a_column_of_another_type_with_the_same_meaning_is_read(trained, given):
    np.testing.assert_array_equal(fit(table(trained)).predict(table(given)), Y)


@pytest.mark.parametrize("trained", [STEPS, DATES, WORDS])
@pytest.mark.parametrize("dtype", [float, object, str, "category", "datetime64[s]", "Int64", pd.ArrowDtype(pa.null())])
def test_a_column_of_nothing_may_have_any_type(trained, dtype):
    assert fit(table(trained)).predict(table(pd.Series([None], dtype=dtype))).tolist() == [0]


def claiming(meta, *partitions):
    return dd.from_map(lambda k: partitions[k], range(len(partitions)), meta=meta[:0], enforce_metadata=False)


@pytest.mark.parametrize(("claimed", "actual"), [(STEPS.fillna(0).astype(int), STEPS / 8), (STEPS, DATES)])
def test_partitions_count_for_more_than_their_meta(claimed, actual):
    assert_same_forest(fit(claiming(table(claimed), table(actual)[:90], table(actual)[90:])), fit(table(actual)))


@pytest.mark.parametrize("labels", [["a", "b"], [0, 1]])
def test_partitions_with_their_columns_in_another_order(labels):
    X = pd.DataFrame(dict(zip(labels, [STEPS, STEPS % 7], strict=True)))
    assert_same_forest(fit(claiming(X, X[:90], X.iloc[90:, ::-1])), fit(X))


@pytest.mark.parametrize(
    ("meta", "first", "second", "message"),
    [
        (STEPS, table(STEPS), table(WORDS), "Column 'a' must hold either numbers or times"),
        (STEPS, table(STEPS), table(DATES), "Column 'a' holds numbers here, but held dates"),
        (DATES, table(DURATIONS), table(DATES), "Column 'a' holds dates and durations"),
        (WORDS, table(STEPS), table(STEPS), "Column 'a' is typed as text.*holds numbers"),
        (WORDS, table(WORDS), table(DATES), "Column 'a' is typed as text.*holds dates and text"),
        (STEPS, table(STEPS), STEPS.to_frame("b"), "lacks the columns 'a'"),
    ],
)
def test_partitions_that_contradict_their_meta_are_refused(meta, first, second, message):
    with pytest.raises(ValueError, match=message):
        fit(claiming(table(meta), first[:90], second[90:]))


def test_chunks_that_contradict_their_shape_are_refused():
    X = da.ones((200, 2), chunks=(100, 2))
    with pytest.raises(ValueError, match=r"shape \(100, 4\), though X claims 2 columns"):
        fit(X.map_blocks(np.tile, 2))
    with pytest.raises(ValueError, match="50 rows where y has 100"):
        fit(X.map_blocks(lambda chunk: chunk[:50]))


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.list_(pa.int64()))])
def test_lists_in_cells_are_refused(dtype):
    with pytest.raises(TypeError, match="Column 'a' holds lists"):
        fit(table(pd.Series([[1, 2]] * 200, dtype=dtype)))
