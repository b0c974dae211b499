"""What a release has saved opens in every later one. `format_1/` must never be made again."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from dask_frf import inspection, load
from dask_frf.files import read_table

SAVED = Path(__file__).parents[1] / "format_1"


@pytest.fixture(scope="module")
def table():
    """Generated rows, beside what the models said of them when they were saved."""
    return read_table(SAVED / "table.zarr").compute()


@pytest.mark.quick
def test_a_classifier(table):
    forest = load(SAVED / "classifier.frf")
    np.testing.assert_array_equal(forest.predict_proba(table), table[[f"share of {name}" for name in forest.classes_]])
    assert forest.oob_evaluation_.confusion.to_numpy().sum() == forest.oob_evaluation_.n_rows
    assert (forest.n_estimators, forest.min_samples_leaf) == (12, 4)


@pytest.mark.quick
def test_a_regressor(table):
    forest = load(SAVED / "regressor.frf")
    np.testing.assert_array_equal(forest.predict(table), table["predicted"])
    np.testing.assert_array_equal(forest.predict_quantiles(table, [0.9])[:, 0], table["upper"])


@pytest.mark.parametrize("name", ["classifier", "dropout"])
def test_a_pickle(name, table):
    forest, predicted = pickle.loads((SAVED / f"{name}.pickle").read_bytes())
    np.testing.assert_array_equal(forest.predict_proba(table), predicted)
    assert f"{forest.oob_score_:.4f}" in str(forest.oob_evaluation_)
    assert "roc_auc" in forest.oob_evaluation_.to_dict()
    assert "Out of bag" in str(forest.describe())
    assert "In all" in str(forest.report_)


def test_a_pickled_forest_can_still_be_inspected(table):
    forest, _ = pickle.loads((SAVED / "dropout.pickle").read_bytes())
    found = inspection.dropout_importance(forest, table, table["smooth"] > 0)
    assert found.index[0] == "smooth"
