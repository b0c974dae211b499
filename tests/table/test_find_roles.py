"""Labels and groups never become features."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.table.find_roles import GROUPS_ATTRIBUTE
from tests.forests import assert_same_forest, mixed_table

X, Y, _ = mixed_table(300, n_classes=2)
TABLE = X.assign(late=Y == 1, card=np.arange(300) // 3)
KINDS = [pd.DataFrame.copy, pl.from_pandas, pa.Table.from_pandas, lambda rows: dd.from_pandas(rows, 3)]


def fit(*data, **columns):
    return RandomForestClassifier(2, random_state=0).fit(*data, **columns)


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_of_x_is_the_same_as_its_name(kind):
    table = kind(TABLE)
    forest = fit(table, table["late"], groups=table["card"])
    assert list(forest.feature_names_in_) == list(X)
    assert_same_forest(forest, fit(TABLE, "late", groups="card"))
    assert forest.score(table, table["late"]) == forest.score(X, Y == 1)


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize(
    "given",
    [
        lambda: (TABLE, TABLE["late"].astype(int)),
        lambda: (TABLE, TABLE["late"].astype("category")),
        lambda: (TABLE, TABLE[["late"]]),
        lambda: (TABLE, TABLE["late"].to_numpy()),
        lambda: (TABLE, TABLE["late"].map({True: "late", False: "on time"})),
        lambda: (words := TABLE.astype({"late": str}), words["late"].values),
        lambda: (words := dd.from_pandas(TABLE.astype({"late": str}), 3), words["late"] == "True"),
        lambda: (lazy := dd.from_pandas(TABLE, 3), lazy["late"].values),
        lambda: (TABLE.copy(), TABLE["late"].reset_index(drop=True)),
        lambda: (dd.from_pandas(TABLE, 3), TABLE["late"]),
        lambda: (TABLE, dd.from_pandas(TABLE, 3)["late"]),
        lambda: (merged := dd.from_pandas(TABLE, 3).shuffle("card"), merged["late"].astype(int)),
    ],
)
def test_other_forms_of_the_label(given):
    assert list(fit(*given()).feature_names_in_) == [*X, "card"]


def test_labels_that_rename_each_partition_but_not_the_table_leave_their_feature():
    table = dd.from_pandas(X.assign(year=np.arange(300) // 100), 3)
    assert "year" in fit(table, table["year"] > 0).feature_names_in_


def test_a_numbered_label():
    rows = pd.DataFrame(np.random.default_rng(0).random((50, 4)))
    assert RandomForestRegressor(1).fit(rows, rows[3]).n_features_in_ == 3


@pytest.mark.parametrize("kind", KINDS[::3])
def test_a_label_that_was_derived_from_a_feature_leaves_it_one_and_so_do_weights(kind):
    table = kind(X)
    assert list(fit(table, table["smooth"] > 0, sample_weight=table["count"]).feature_names_in_) == list(X)


@pytest.mark.parametrize("kind", KINDS[::3])
def test_a_frame_may_mark_its_groups(kind):
    marked = TABLE.copy()
    marked.attrs[GROUPS_ATTRIBUTE] = "card"
    assert_same_forest(fit(kind(marked), "late"), fit(TABLE, "late", groups="card"))
    assert list(fit(kind(marked), "late", groups=np.arange(300)).feature_names_in_) == list(X)
    assert_same_forest(fit(kind(marked).drop(columns="card"), "late"), fit(X, Y == 1))


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize("lazy", [False, True])
def test_the_labels_are_found_behind_a_column_that_starts_alike(lazy):
    rows = np.arange(4000)
    frame = pd.DataFrame(
        {"x": rows, "late": np.where(rows < 3500, "no", "yes"), "y": np.where(rows < 3000, "no", "yes")}
    )
    X = dd.from_pandas(frame, 4) if lazy else frame
    y = X["y"].to_dask_array(lengths=True) if lazy else frame["y"].to_numpy()
    assert RandomForestClassifier(1).fit(X, y).feature_names_in_.tolist() == ["x", "late"]
