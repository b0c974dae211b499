"""Categories match by their value, in `predict` and in ONNX."""

import datetime
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest

from dask_frf import RandomForestRegressor, load
from dask_frf.training.binning import category_counts, summarize
from tests.forests import assert_same_forest

STEPS = np.arange(400) % 8
TARGETS = np.array([5.0, 1, 7, 3, 0, 6, 2, 4])[STEPS]
DAYS = pd.Series(pd.Timestamp("2023-12-28") + pd.to_timedelta(9 * STEPS, "D"))
SPANS = pd.Series(pd.to_timedelta(STEPS * 9, "h"))
BANDS = pd.Series(pd.cut(STEPS + 0.5, range(9)))


def table(column):
    return pd.DataFrame({"c": column})


def fit(column, y=TARGETS, **parameters):
    forest = RandomForestRegressor(3, categorical_features=["c"], random_state=0, **parameters)
    return forest.fit(column if hasattr(column, "columns") else table(column), y)


def predict(forest, column):
    """It also checks that onnxruntime says the same."""
    session = onnxruntime.InferenceSession(forest.to_onnx().SerializeToString())
    predicted = forest.predict(table(column))
    np.testing.assert_array_equal(session.run(None, {"c": table(column)["c"].to_numpy(object)})[0], predicted)
    return predicted


SPELLINGS = {
    "decimals": (STEPS, [Decimal(f"{step}.00") for step in STEPS]),
    "decimal fractions": ((STEPS + 1) / 10, [Decimal(f"0.{step + 1}0") for step in STEPS]),
    "float32": (STEPS / 3 + 0.1, (STEPS / 3 + 0.1).astype("f4")),
    "float32 categories": (pd.Series(STEPS / 10, dtype="f4").astype("category"), STEPS / 10),
    "dates": (DAYS, DAYS.dt.date),
    "periods": (DAYS, DAYS.dt.to_period("D")),
    "east": (DAYS, DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")),
    "west": (DAYS.dt.tz_localize("UTC"), DAYS.dt.tz_localize("UTC").dt.tz_convert("America/St_Johns")),
    "durations": (SPANS, pd.Series([datetime.timedelta(hours=9 * int(step)) for step in STEPS], dtype=object)),
    "intervals": (BANDS, pd.Series(pd.cut(STEPS + 0.5, np.arange(9.0)))),
}


@pytest.mark.parametrize("with_rare", [False, True])
@pytest.mark.parametrize("name", SPELLINGS)
def test_equal_values_are_one_category(name, with_rare):
    for trained, given in SPELLINGS[name], SPELLINGS[name][::-1]:
        forest = fit(trained, max_bins=8 if with_rare else "auto")
        np.testing.assert_array_equal(predict(forest, given), predict(forest, trained))
        assert bool(forest.forest_.bin_mapper.nearest) == (not with_rare and name not in ("durations", "intervals"))
        assert with_rare or (predict(forest, given) == TARGETS).all()


@pytest.mark.parametrize("given", [[0, 1], [0.0, 1.0], [False, True], ["false", "TRUE"]])
@pytest.mark.parametrize("dtype", [bool, int])
def test_booleans_are_zero_and_one(dtype, given):
    assert predict(fit((STEPS % 2).astype(dtype), STEPS % 2), given).tolist() == [0, 1]


def test_text_from_a_file_matches_the_values_that_it_spells():
    assert predict(fit(DAYS), ["2024-01-06", "2024-01-06T01:00+01:00", "2024-01-06T00:00:00.0Z"]).tolist() == [1, 1, 1]
    assert predict(fit(STEPS / 2), ["0.50", "1.0", "1e0"]).tolist() == [1, 7, 7]


def test_partitions_may_spell_a_category_differently():
    parts = [table(DAYS[:200]), table(DAYS[200:].dt.date)]
    with dask.config.set({"dataframe.convert-string": False}):
        forest = fit(dd.from_map(lambda k: parts[k], [0, 1], meta=parts[0][:0], enforce_metadata=False))
    np.testing.assert_array_equal(forest.forest_.trees.nodes, fit(DAYS).forest_.trees.nodes)


@pytest.mark.parametrize("split", ["subset", "one_vs_rest"])
@pytest.mark.parametrize(
    ("trained", "given", "nearest"),
    [
        (2015 + STEPS, [1900, 2017.4, 2017.5, 2017.6, 2024, 10**30 + 0.0], [0, 2, 2, 3, 7, 7]),
        ((2015 + STEPS).astype(str), ["2014", "2024"], [0, 7]),
        (
            DAYS,
            pd.DatetimeIndex(["1899-03-01", "2024-01-10", "2024-01-11", "2024-02-29", "2400-02-29"], dtype="M8[us]"),
            [0, 1, 2, 7, 7],
        ),
        (DAYS.astype(str), ["2023-01", "2024-02-12", "2025-01-01"], [0, 5, 7]),
    ],
    ids=["years", "years as text", "dates", "dates as text"],
)
def test_an_unseen_value_follows_the_nearest_known_one(trained, given, nearest, split, tmp_path):
    fit(trained, categorical_split=split).save(tmp_path / "model")
    np.testing.assert_array_equal(predict(load(tmp_path / "model"), given), TARGETS[nearest])


def test_an_unseen_value_goes_with_the_rare_ones_where_there_are_some():
    ids = np.r_[2**60 + STEPS, np.arange(300)]
    forest = fit(ids, np.r_[TARGETS, np.full(300, 100.0)])
    assert predict(forest, [2**60 + 1, 2**60 + 8, 1000]).tolist() == [1, 100, 100]


def test_a_value_that_the_sample_missed_is_rare_and_not_its_neighbour(monkeypatch):
    monkeypatch.setattr(summarize, "_MAX_SAMPLE_ROWS", 50)
    codes = np.r_[np.zeros(20_000), np.ones(8)]
    forest = fit(codes, codes)
    assert forest.forest_.bin_mapper.category_names == {0: ["0"]}
    assert predict(forest, [0, 1]).tolist() == [0, 1]


def test_text_that_differs_stays_apart():
    versions = np.array(["1.1", "1.10", "1.2", "007", "7", "a", "b", "c"])[STEPS]
    np.testing.assert_array_equal(predict(fit(versions), versions), TARGETS)
    np.testing.assert_array_equal(predict(fit(versions[STEPS < 3], TARGETS[STEPS < 3]), versions[:3]), TARGETS[:3])


def test_names_that_the_sample_could_not_keep_are_found_again(monkeypatch):
    notes = [f"{step} " + "x" * 1000 for step in STEPS]
    expected, passes, names_in = fit(notes), [], category_counts._find_names
    monkeypatch.setattr(summarize, "_NAMES_SHARE", 10**12)
    monkeypatch.setattr(category_counts, "_find_names", lambda *args: passes.append(1) or names_in(*args))
    assert_same_forest(fit(dd.from_pandas(table(notes), 3)), expected)
    assert len(passes) == 3


MOMENTS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400) * 31, "h"))


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%MZ", "%Y/%m/%d"])
@pytest.mark.parametrize("container", [pd.DataFrame, lambda X: dd.from_pandas(X, 3), pl.from_pandas])
def test_many_dates_in_text_are_dates(spelling, container, tmp_path):
    text = MOMENTS.dt.strftime(spelling).mask(STEPS == 3)
    dates, y = table(pd.to_datetime(text, format=spelling)), np.arange(400.0)
    expected = RandomForestRegressor(3, random_state=0).fit(dates[::2], y[::2]).predict(dates)
    RandomForestRegressor(3, random_state=0).fit(container(table(text)[::2]), y[::2]).save(tmp_path / "model")
    for given in table(text), table(text.fillna("")), table(text.astype("category")), dates:
        np.testing.assert_array_equal(load(tmp_path / "model").predict(given), expected)


@pytest.mark.parametrize(
    ("text", "named"),
    [(MOMENTS.dt.strftime("%d/%m/%Y"), "01/01/2024"), (MOMENTS.astype(str).mask(STEPS == 3, "never"), "never")],
)
def test_many_dates_in_text_that_is_not_iso_are_refused(text, named):
    with pytest.raises(ValueError, match=f"'c' holds dates as text, and '{named}' is not.*categorical_features"):
        RandomForestRegressor(3).fit(table(text), TARGETS)
    assert fit(text).is_categorical_.all()


@pytest.mark.parametrize(("form", "limits"), [("{}-{}-{}", (9999, 99, 99)), ("{:02}.{:02}.{:02}", (30, 30, 30))])
def test_codes_are_not_taken_for_dates(form, limits):
    codes = [form.format(*parts) for parts in np.random.default_rng(0).integers(limits, size=(400, 3))]
    assert RandomForestRegressor(1).fit(table(codes), TARGETS).is_categorical_.all()


def test_moments_that_are_nanoseconds_apart_stay_apart():
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(STEPS, "ns")
    np.testing.assert_array_equal(fit(moments).predict(table(moments)), TARGETS)
