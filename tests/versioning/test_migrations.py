"""The pickles of release 0.1.0 open, wherever its modules have gone. `format_1/` must never be made again."""

import importlib
import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import dask_frf
from dask_frf import inspection
from dask_frf.versioning import migrations

SAVED = Path(__file__).parents[1] / "model" / "format_1"
OPENERS = {
    "pickle": lambda: pickle.loads((SAVED / "results.pickle").read_bytes()),
    "joblib": lambda: joblib.load(SAVED / "results.joblib"),
    "mapped": lambda: joblib.load(SAVED / "results.joblib", mmap_mode="r"),
    "pickled again": lambda: pickle.loads(pickle.dumps(OPENERS["pickle"]())),
}


@pytest.fixture(params=OPENERS)
def old(request):
    """Return the release's `objects`, the `expected` values that it gave, and its training data."""
    return OPENERS[request.param]()


def test_estimators(old):
    objects, expected, X = old["objects"], old["expected"], pd.DataFrame(old["columns"])
    classifier, regressor = objects["classifier"], objects["regressor"]
    assert_array_equal(classifier.predict_proba(X), expected["shares"])
    assert_array_equal(classifier.oob_decision_function_, expected["oob_shares"])
    assert (classifier.note_, classifier.class_weight) == ("kept", {"high": 2, "low": 1})
    assert_array_equal(regressor.predict(X), expected["predicted"])
    assert_array_equal(regressor.predict_quantiles(X, [0.1, 0.9]), expected["quantiles"])
    assert_array_equal(regressor.oob_prediction_, expected["oob_predicted"])
    assert regressor.oob_evaluation_.r2 == regressor.oob_score_
    assert objects["unfitted"].get_params() == dask_frf.RandomForestRegressor(7, storage_options={}).get_params()
    with pytest.warns(UserWarning, match="drops a work_dir"):
        objects["lost_work_dir"].set_params(n_estimators=2).fit(X, old["targets"])


def test_results(old):
    objects, expected = old["objects"], old["expected"]
    for name in "summary", "forecast", "report":
        assert str(objects[name]) == expected[name]
    assert isinstance(objects["report"].plan, dask_frf.Plan)
    assert objects["class_evaluation"].accuracy == expected["accuracy"]
    assert objects["class_evaluation"].confusion.to_numpy().sum() == len(old["labels"])
    assert objects["regression_evaluation"].to_dict()["r2"] == expected["r2"]
    explanation = objects["explanation"]
    assert isinstance(explanation, inspection.Explanation)
    np.testing.assert_allclose(explanation.base_values + explanation.values.sum(axis=1), expected["shares"][:5])


def test_trees(old):
    objects, expected, X = old["objects"], old["expected"], pd.DataFrame(old["columns"])
    assert_array_equal(objects["tree"].predict_proba(X), expected["tree_shares"])
    assert_array_equal(objects["regressor_trees"][1].predict(X), expected["second_tree"])
    assert objects["tree"].levels_at(expected["node"]) == objects["split"]
    assert isinstance(objects["split"], dask_frf.LevelSplit)


def test_an_old_forest_grows_further_and_saves(tmp_path):
    old = OPENERS["pickle"]()
    X, regressor = pd.DataFrame(old["columns"]), old["objects"]["regressor"]
    regressor.save(tmp_path / "model")
    assert_array_equal(dask_frf.load(tmp_path / "model").predict(X), old["expected"]["predicted"])
    regressor.set_params(warm_start=True, n_estimators=20).fit(X, old["targets"])
    assert len(regressor) == 20
    assert_array_equal(regressor[1].predict(X), old["expected"]["second_tree"])


def test_no_present_internal_class_is_needed():
    class WithStandIns(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("dask_frf") and isinstance(migrations.OLD_CLASSES[module][name], type):
                return migrations.OLD_CLASSES[module][name]
            return super().find_class(module, name)

    with open(SAVED / "results.pickle", "rb") as file:
        old = WithStandIns(file).load()
    test_estimators(old)
    test_results(old)
    test_trees(old)


@pytest.mark.parametrize(
    ("files", "own_name"),
    [
        ({}, False),
        ({"folder/__init__.py": ""}, False),
        ({"folder/__init__.py": "", "folder/module/left_over.txt": ""}, False),
        ({"folder/__init__.py": "", "folder/module.py": "own = 1"}, True),
        ({"folder/__init__.py": "", "folder/module/__init__.py": "own = 1"}, True),
    ],
    ids=["folder gone", "module gone", "empty folder", "class gone", "now a package"],
)
def test_an_old_name_resolves_whatever_became_of_its_module(files, own_name, tmp_path, monkeypatch):
    for name, text in ({"__init__.py": ""} | files).items():
        path = tmp_path / "moved" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(migrations.OLD_CLASSES, "moved.folder.module", {"Old": migrations.StandIn})
    monkeypatch.setattr(migrations, "_OLD_PACKAGES", {"moved.folder"})
    try:
        assert pickle.loads(b"cmoved.folder.module\nOld\n.") is migrations.StandIn
        assert hasattr(importlib.import_module("moved.folder.module"), "own") == own_name
        with pytest.raises(ModuleNotFoundError):
            importlib.import_module("moved.folder.other")
    finally:
        for name in "moved", "moved.folder", "moved.folder.module":
            sys.modules.pop(name, None)
