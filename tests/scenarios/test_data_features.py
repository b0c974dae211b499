"""Missing values, categories, column names, and values that are hard to bin."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_frf import RandomForestClassifier
from tests.forests import assert_same_forest, mixed_table


def one_tree(X, y):
    return RandomForestClassifier(1, bootstrap=False, max_features=None, random_state=0).fit(X, y)


def test_nan_in_one_chunk_is_learnt():
    X = np.arange(300.0)[:, None]
    X[250:280] = np.nan
    forest = one_tree(da.from_array(X, 100), np.isnan(X[:, 0]))
    assert forest.predict([[np.nan], [0], [265], [1e9]]).tolist() == [True, False, False, False]


@pytest.mark.parametrize("cut", [20, 80])
def test_nan_first_seen_at_prediction_follows_the_larger_side(cut):
    X = np.arange(100.0)[:, None]
    assert one_tree(X, X[:, 0] < cut).predict([[np.nan]]).tolist() == [cut > 50]


@pytest.mark.parametrize("marker", [None, np.nan, pd.NA, pd.NaT], ids=repr)
@pytest.mark.parametrize("values", [[1.5, 2.5], [True, False], ["a", "b"], list(pd.to_datetime(["2020", "2021"]))])
def test_every_marker_of_a_missing_value_is_alike(values, marker):
    X, y = pd.DataFrame({"a": pd.Series([*values, marker] * 3, dtype=object)}), [0, 1, 2] * 3
    forest = one_tree(X, y)
    assert_same_forest(forest, one_tree(pd.DataFrame({"a": pd.Series([*values, None] * 3, dtype=object)}), y))
    assert forest.is_categorical_.tolist() == [values[0] == "a"]
    assert forest.predict(X).tolist() == y
    assert forest.predict(X[2:3]).tolist() == [2]


def test_partitions_that_code_a_category_differently():
    orders = [["a", "b", "c"], ["c", "a", "b"], ["b", "c"]]
    parts = [pd.DataFrame({"level": pd.Categorical(order * 10, order)}) for order in orders]
    frame = dd.from_map(lambda k: parts[k], range(3), meta=parts[0][:0], enforce_metadata=False)
    y = np.concatenate([order * 10 for order in orders])
    forest = one_tree(frame, y)
    assert_same_forest(forest, one_tree(pd.DataFrame({"level": y}), y))
    np.testing.assert_array_equal(forest.predict(frame).compute(), y)


def test_codes_match_by_value_whatever_their_dtype():
    X = np.array([[3], [10], [7]] * 5)
    forest = RandomForestClassifier(1, bootstrap=False, categorical_features=[0]).fit(X, X[:, 0])
    for given in (X.astype("f4"), X.astype("u1"), X.astype(str), pd.DataFrame(X, dtype="Int64")):
        np.testing.assert_array_equal(forest.predict(given), X[:, 0])


def test_an_unseen_level_goes_with_the_rare_ones():
    levels = ["common"] * 500 + ["usual"] * 500 + [None] * 50 + [f"rare {k}" for k in range(300)]
    forest = one_tree(pd.DataFrame({"a": levels}), [str(level)[:4] for level in levels])
    assert forest.predict(pd.DataFrame({"a": ["new", "usual", None]})).tolist() == ["rare", "usua", "None"]


@pytest.mark.parametrize("rows_per_id", [1, 3])
def test_an_id_column_costs_little_and_leaves_the_out_of_bag_score_honest(rows_per_id):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(30_000, 4)), columns=list("abcd"))
    y = X["a"] + X["b"] * X["c"] + 0.7 * random.normal(size=len(X)) > 0
    with_id = X.assign(id=[f"id{k // rows_per_id}" for k in range(len(X))])
    forest = RandomForestClassifier(40, oob_score=True, random_state=0)
    plain = forest.fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:])
    score = forest.fit(with_id[:10_000], y[:10_000]).score(with_id[10_000:], y[10_000:])
    assert score > plain - 0.005
    assert forest.oob_score_ == pytest.approx(score, abs=0.015)


def test_thousands_of_informative_levels_are_learnt():
    random = np.random.default_rng(0)
    levels, leaning = random.integers(2000, size=110_000), random.random(2000) < 0.5
    y = leaning[levels] ^ (random.random(len(levels)) < 0.1)
    X = pd.DataFrame({"shop": np.char.add("shop", levels.astype(str)), "noise": random.random(len(levels))})
    forest = RandomForestClassifier(10, min_samples_leaf=5, random_state=0).fit(X[:100_000], y[:100_000])
    assert forest.score(X[100_000:], y[100_000:]) > 0.88  # 0.9 is the best there is


@pytest.mark.parametrize("container", [pd.DataFrame, lambda X: dd.from_pandas(X, 3)], ids=["pandas", "dask"])
def test_columns_are_matched_by_name(container):
    X, y, _ = mixed_table(300)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    changed = X.iloc[:, ::-1].assign(note="extra")
    changed.insert(0, 7, 1.0)
    np.testing.assert_array_equal(np.asarray(forest.predict_proba(container(changed))), forest.predict_proba(X))
    with pytest.raises(ValueError, match=r"lacks features.*'gappy', 'town'"):
        forest.predict(container(changed.drop(columns=["gappy", "town"])))


@pytest.mark.parametrize(
    "values",
    [
        1.7e9 + np.arange(200) / 1000,
        1_700_000_000_000 + np.arange(200),
        2**24 + np.arange(200, dtype=np.int32),
        1 + np.arange(200) * np.finfo(float).eps,
        np.arange(200) * 5e-324,
        np.datetime64("2024-01-01", "ns") + np.arange(200) * np.timedelta64(1, "us"),
        np.array([-np.inf, -1.7e308, -1, 0, 1, 1.7e308, np.inf, np.nan]),
        np.array([-np.inf, np.inf]),
    ],
    ids=["seconds", "milliseconds", "int32", "neighbours", "subnormal", "dates", "extremes", "infinities"],
)
def test_close_and_infinite_values_are_told_apart(values):
    y = np.arange(len(values)) % 2
    for X in (values[:, None], pd.DataFrame({"a": values, "b": np.float32(0), "c": "word"})):
        np.testing.assert_array_equal(one_tree(X, y).predict(X), y)


def test_a_signal_in_the_top_thousandth():
    X = np.random.default_rng(0).lognormal(size=(400_000, 2))
    y = X[:, 0] > np.quantile(X[:, 0], 0.999)
    predicted = RandomForestClassifier(5, random_state=0).fit(X[:300_000], y[:300_000]).predict(X[300_000:])
    assert (predicted != y[300_000:]).sum() <= 0.03 * y[300_000:].sum()


@pytest.mark.parametrize("declared", [None, [0]], ids=["numeric", "categorical"])
def test_a_few_dozen_ones_in_ten_million_rows(declared):
    X = np.zeros((10_000_000, 1), np.uint8)
    X[np.random.default_rng(0).choice(len(X), 30)] = 1
    forest = RandomForestClassifier(1, random_state=0, categorical_features=declared).fit(X, X[:, 0])
    assert forest.predict([[0], [1]]).tolist() == [0, 1]
