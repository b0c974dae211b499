"""Bad input is refused before any row is binned, with its cause and a remedy."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.table.schema import MAX_CLASSES, MAX_FEATURES

X, Y = np.arange(12.0).reshape(6, 2), np.array([0, 1] * 3)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})
LAZY = dd.from_pandas(FRAME, 2)
MANY = np.arange(MAX_CLASSES + 1)


@pytest.fixture
def unbinned(monkeypatch):
    monkeypatch.setattr(
        "dask_frf.training.planning.plan.Planner.plan", lambda *_: pytest.fail("The fit went past its first pass.")
    )


def last(value, column=Y):
    return [*column[:-1].tolist(), value]


BAD = {
    "no rows": ((X[:0], Y[:0]), "no rows.*Check the file"),
    "no rows after a filter": ((LAZY[LAZY["a"] < 0], "y"), "no rows.*filter"),
    "no features": ((FRAME[["y"]], "y"), "0 feature"),
    "one dimension": ((X[:, 0], Y), "2D.*Reshape"),
    "NaN label": ((X, last(np.nan)), "y contains NaN.*Drop those rows"),
    "None label": ((X, last(None)), "y contains NaN.*Drop those rows"),
    "NA label": ((X, pd.Series(last(None), dtype="Int64")), "y contains NaN.*Drop those rows"),
    "masked label": ((X, np.ma.masked_equal(Y, 1)), "y contains NaN.*Drop those rows"),
    "NaN label in one chunk": ((da.from_array(X, 2), da.from_array(last(np.nan), 2)), "y contains NaN"),
    "infinite label": ((X, last(np.inf)), "y contains infinity.*Drop"),
    "several outputs": ((X, X), "Several outputs.*a forest for each"),
    "short y": ((X, Y[:5]), "X has 6 rows and y has 5.*one value for each row"),
    "short lazy y": ((LAZY[["a"]], da.from_array(Y[:5], 2)), "X has 6 rows and y has 5"),
    "filtered y": ((LAZY[["a"]], LAZY["y"][LAZY["a"] > 0]), "X has 3 rows where y has 2"),
    "filtered X": ((LAZY[LAZY["a"] > 0][["a"]], LAZY["y"]), "X has 2 rows where y has 3"),
    "short weights": ((X, Y, Y[:5]), "X has 6 rows and sample_weight has 5"),
    "short groups": ((X, Y, None, Y[:5]), "X has 6 rows and groups has 5"),
    "negative weight": ((X, Y, last(-1)), "Negative values in sample_weight.*weight 0"),
    "NaN weight": ((X, Y, last(np.nan)), "sample_weight contains NaN"),
    "infinite weight": ((X, Y, last(np.inf)), "sample_weight contains infinity"),
    "words for weights": ((X, Y, list("abcdef")), "sample_weight must hold.*numbers"),
    "all weights zero": ((X, Y, 0 * Y), "Every weight is zero"),
    "missing group": ((X, Y, None, last(None)), "groups contains NaN"),
    "unknown name": ((FRAME, "z"), "'z' is not a column of X. It has 'a', 'b', 'y'"),
    "a name without a frame": ((X, "y"), "not a frame.*Pass the values"),
    "repeated name": ((FRAME[["a", "a"]], Y), "more than one column named 'a'"),
    "complex": ((X + 1j, Y), "Complex data not supported"),
    "too many features": ((sp.csr_array((6, MAX_FEATURES + 1)), Y), "limit is 10,000,000. Is it transposed"),
    "too many lazy features": ((da.zeros((6, MAX_FEATURES + 1)), Y), "limit is 10,000,000"),
}
BAD_LABELS = {
    "continuous": ((X, Y / 2), "continuous.*RandomForestRegressor"),
    "continuous objects": ((X, (Y / 2).astype(object)), "continuous.*RandomForestRegressor"),
    "NaN among words": ((X, last(np.nan, Y.astype(str))), "y contains NaN"),
    "NaT": ((X, np.array(last("NaT", Y), "datetime64[D]")), "y contains NaN"),
    "words and numbers": ((X, last("a")), "Unknown label type.*all text"),
    "too many classes": ((MANY[:, None], MANY), "more than 65,535 classes.*RandomForestRegressor"),
    "too many over all chunks": ((da.from_array(MANY[:, None], 20_000), MANY), "more than 65,535 classes"),
}


@pytest.mark.parametrize("estimator", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize("name", BAD)
def test_bad_tables(name, estimator, unbinned):
    arguments, message = BAD[name]
    with pytest.raises(ValueError, match=message):
        estimator().fit(*arguments)


@pytest.mark.parametrize("name", BAD_LABELS)
def test_bad_labels(name, unbinned):
    arguments, message = BAD_LABELS[name]
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier().fit(*arguments)


def test_words_for_a_regressor(unbinned):
    with pytest.raises(ValueError, match=r"y must hold.*numbers"):
        RandomForestRegressor().fit(X, list("ababab"))


def test_a_lazy_polars_frame(unbinned):
    with pytest.raises(TypeError, match="Collect it"):
        RandomForestClassifier().fit(pl.from_pandas(FRAME).lazy(), "y")


@pytest.mark.parametrize(
    ("table", "declared", "message"),
    [(FRAME, ["z"], "'z', which is not a feature"), (X, [2], "from 0 to 1"), (sp.csr_array(X), [0], "Pass a frame")],
)
def test_bad_categorical_features(table, declared, message, unbinned):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(categorical_features=declared).fit(table, Y)


def test_a_worker_reports_the_cause(client, unbinned):
    with pytest.raises(ValueError, match="Negative values in sample_weight"):
        RandomForestClassifier().fit(LAZY.assign(w=5 - LAZY["a"]), "y", "w")


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, da.from_array, sp.csr_array])
def test_another_number_of_features_at_prediction(container):
    with pytest.raises(ValueError, match=r"X has 3 features, but .* is expecting 2"):
        RandomForestClassifier(1).fit(X, Y).predict(container(np.eye(3)))
