"""Each parameter and each kind of input keeps to a small budget, and gives the forest of an ample one."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.pandas_compat
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from dask_frf import RandomForestClassifier, RandomForestRegressor
from tests.forests import assert_same_forest
from tests.memory import peak_of

N_ROWS, BUDGET = 500_000, 13_000_000
FRAME_BUDGET = 15_000_000  # the sample of a frame takes eight bytes a value


def classifier(**parameters):
    return RandomForestClassifier(**{"n_estimators": 1, "random_state": 0, "n_jobs": 1} | parameters)


def regressor(**parameters):
    return RandomForestRegressor(1, max_features=1, random_state=0, n_jobs=1, **parameters)


def table(n_rows=N_ROWS):
    """Noisy, so that trees grow large."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 3)).astype("float32").round(2)
    return X, X[:, 0] + random.normal(size=n_rows)


def assert_keeps_budget(forest, shape, budget=BUDGET):
    """`shape(forest)` returns a fitted forest."""
    small, peak = peak_of(lambda: shape(clone(forest).set_params(memory_budget=budget)))
    assert peak < budget
    assert_same_forest(small, shape(forest))
    return small


def assert_out_of_core(forest):
    plan = forest.report_.plan
    assert plan.trunk
    assert not (plan.table_in_memory or plan.forest_in_memory)


@pytest.mark.parametrize(
    "parameters",
    [
        {"criterion": "entropy"},
        {"class_weight": "balanced"},
        {"class_weight": "balanced_subsample"},
        {"min_weight_fraction_leaf": 1e-5},
        {"min_impurity_decrease": 1e-6},
        {"max_leaf_nodes": 20_000},
        {"ccp_alpha": 1e-6},
        {"sampling": "balanced"},
    ],
    ids=str,
)
def test_parameters(parameters):
    X, y = table()
    assert_out_of_core(assert_keeps_budget(classifier(**parameters), lambda forest: forest.fit(X, y > 0.1)))


def test_a_trunk_over_a_table_in_memory():
    X, y = table(250_000)
    plan = assert_keeps_budget(classifier(criterion="entropy"), lambda forest: forest.fit(X, y > 0.1)).report_.plan
    assert plan.trunk
    assert plan.table_in_memory


def test_poisson():
    X, y = table()
    y = np.exp(y)
    assert_out_of_core(assert_keeps_budget(regressor(criterion="poisson"), lambda forest: forest.fit(X, y)))


def test_warm_start():
    X, y = table()

    def grow_twice(forest):
        return forest.fit(X, y > 0).set_params(n_estimators=2).fit(X, y > 0)

    assert_out_of_core(assert_keeps_budget(classifier(warm_start=True), grow_twice))


def test_groups():
    X, y = table()
    groups = np.arange(N_ROWS) // 5
    assert_out_of_core(assert_keeps_budget(classifier(), lambda forest: forest.fit(X, y > 0, groups=groups)))


def test_prune():
    X, y = table(100_000)
    pruned = assert_keeps_budget(regressor(), lambda forest: forest.fit(X, y).prune(X, y), 9_000_000)
    assert pruned.min_samples_split > 2


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_prune_and_score_out_of_bag():
    X, y = table(100_000)
    X, y = da.from_array(X[:, :2], 10_000), da.from_array(y > 0, 10_000)
    forest = classifier(n_estimators=4, max_depth=12, oob_score=True)
    assert_keeps_budget(forest, lambda forest: forest.fit(X, y).prune(X, y), 8_000_000)


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array, sp.coo_array])
def test_sparse(layout):
    X, y = table(500_000)
    X = layout(X)
    assert_out_of_core(assert_keeps_budget(classifier(), lambda forest: forest.fit(X, y > 0), 18_000_000))


def frame():
    X, y = table(450_000)
    return pd.DataFrame(
        {
            "town": pd.Series(np.array([f"town {k}" for k in range(50)])[(X[:, 0] * 10).astype(int) % 50]),
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta((X[:, 1] * 100).round(), "D"),
            "flag": X[:, 2] > 0,
            "y": y > 0,
        }
    )


FRAMES = {
    "pandas": pd.DataFrame,
    "objects": lambda X: X.astype({"town": object}),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("name", FRAMES)
def test_text_dates_and_booleans(name):
    X = FRAMES[name](frame())
    assert_out_of_core(assert_keeps_budget(classifier(), lambda forest: forest.fit(X, "y"), FRAME_BUDGET))


@pytest.mark.parametrize("name", ["polars", "arrow"])
def test_tables_are_converted_a_block_at_a_time(name, monkeypatch):
    """tracemalloc does not see what Arrow and Polars allocate. Both convert through this function of pyarrow's."""
    X, sizes, convert = FRAMES[name](frame()), [], pyarrow.pandas_compat.table_to_dataframe

    def measured(*args, **options):
        converted = convert(*args, **options)
        sizes.append(converted.memory_usage(deep=True).sum())
        return converted

    monkeypatch.setattr(pyarrow.pandas_compat, "table_to_dataframe", measured)
    forest = classifier(max_depth=2, memory_budget=FRAME_BUDGET).fit(X, "y")
    assert 0 < max(sizes) < FRAME_BUDGET / 4
    forest.predict(X)
    assert max(sizes) < FRAME_BUDGET / 4
