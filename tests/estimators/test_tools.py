"""The forests inside scikit-learn's tools."""

import copy
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from sklearn import clone, config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.model.forest import Forest
from tests.forests import SKLEARN_VERSION, assert_same_forest, mixed_table

NUMERIC = ["smooth", "gappy", "count", "twin"]


def test_pickle_joblib_and_clone(tmp_path):
    X, y, _ = mixed_table(300)
    forest = RandomForestClassifier(25, oob_score=True, random_state=0).fit(X, y)
    size = len(pickle.dumps(forest))
    assert forest[0].get_n_leaves() > 1
    assert len(pickle.dumps(forest)) < 1.1 * size
    joblib.dump(forest, tmp_path / "forest")
    copies = pickle.loads(pickle.dumps(forest)), joblib.load(tmp_path / "forest", mmap_mode="r"), copy.deepcopy(forest)
    for other in (*copies, clone(forest).fit(X, y)):
        assert_same_forest(forest, other)
        np.testing.assert_array_equal(other.predict_proba(X), forest.predict_proba(X))
        np.testing.assert_array_equal(other.oob_decision_function_, forest.oob_decision_function_)
        np.testing.assert_array_equal(other[3].apply(X), forest[3].apply(X))


def test_a_pipeline_that_selects_features():
    X, y, _ = mixed_table(300, n_classes=0)
    X = X[["smooth", "gappy", "count", "flag", "constant"]]
    forest = RandomForestRegressor(10, random_state=0)
    pipeline = make_pipeline(StandardScaler(), SelectFromModel(forest), clone(forest)).fit(X, y)
    assert pipeline[:2].get_feature_names_out().tolist() == ["smooth", "gappy"]
    assert pipeline.score(X, y) > 0.8


def test_a_grid_search_is_the_same_in_other_processes():
    X, y, _ = mixed_table(300)
    search = GridSearchCV(RandomForestClassifier(10, random_state=0), {"max_depth": [1, 6]}, cv=2, error_score="raise")
    here, there = clone(search).fit(X, y), search.set_params(n_jobs=2).fit(X, y)
    assert here.best_params_ == {"max_depth": 6}
    np.testing.assert_array_equal(here.cv_results_["mean_test_score"], there.cv_results_["mean_test_score"])


def test_calibration():
    X, y, weights = mixed_table(400, n_classes=2)
    # scikit-learn calibrates the logits, which are infinite where all the trees agree.
    forest = RandomForestClassifier(10, min_samples_leaf=10, random_state=0)
    calibrated = CalibratedClassifierCV(forest, cv=2).fit(X, y, weights)
    new, truth, _ = mixed_table(400, seed=1, n_classes=2)
    assert np.mean((calibrated.predict_proba(new)[:, 1] - truth) ** 2) < 0.18


@pytest.mark.parametrize(("kind", "n_classes"), [(RandomForestClassifier, 2), (RandomForestRegressor, 0)])
@pytest.mark.parametrize("feature", ["smooth", "colour", 0])
def test_partial_dependence(kind, n_classes, feature):
    X, y, _ = mixed_table(200, n_classes=n_classes)
    X = X.fillna({"colour": "none"}) if isinstance(feature, str) else X[NUMERIC].to_numpy()
    forest = kind(5, random_state=0).fit(X, y)
    categories = ["colour"] if feature == "colour" else None
    result = partial_dependence(forest, X, [feature], categorical_features=categories, grid_resolution=5)
    for value, average in zip(result.grid_values[0], result.average[0], strict=True):
        changed = X.assign(**{feature: value}) if isinstance(feature, str) else np.c_[np.full(len(X), value), X[:, 1:]]
        assert average == pytest.approx(
            (forest.predict_proba(changed)[:, 1] if n_classes else forest.predict(changed)).mean()
        )


def test_weights_and_groups_are_routed():
    X, y, weights = mixed_table(200, n_classes=0)
    groups = np.arange(200) // 5
    with config_context(enable_metadata_routing=True):
        forest = RandomForestRegressor(3, random_state=0)
        forest.set_fit_request(sample_weight=True, groups=True).set_score_request(sample_weight=True)
        routed = {"sample_weight": weights, "groups": groups}
        result = cross_validate(forest, X, y, cv=GroupKFold(2), params=routed, return_estimator=True)
    train, test = next(GroupKFold(2).split(X, y, groups))
    direct = clone(forest).fit(X.iloc[train], y[train], weights[train], groups[train])
    assert_same_forest(result["estimator"][0], direct)
    assert result["test_score"][0] == direct.score(X.iloc[test], y[test], weights[test])


@pytest.mark.parametrize(
    "storage",
    [
        {"work_dir": "memory://scratch", "storage_options": {"key": "hunter2", "client": {"token": "hunter2"}}},
        {"work_dir": "memory://me:hunter2@scratch/folder"},
        {"work_dir": "simplecache::memory://me:a/b@hunter2@scratch"},
        {"work_dir": "memory://scratch?signature=hunter2"},
    ],
)
@pytest.mark.parametrize("changed_only", [True, False])
def test_credentials_are_not_shown(storage, changed_only):
    X, y, _ = mixed_table(50)
    forest = RandomForestClassifier(2, random_state=0, **storage).fit(X, y)
    for shown in forest, clone(forest), GridSearchCV(make_pipeline(forest), {}):
        with config_context(print_changed_only=changed_only):
            texts = shown.__repr__(N_CHAR_MAX=10_000), estimator_html_repr(shown), str(shown.get_params())
        assert all("scratch" in text and "hunter2" not in text for text in texts[::2])
        assert "hunter2" not in texts[1]
        assert b"hunter2" not in pickle.dumps(shown)
    assert b"hunter2" not in pickle.dumps([forest.estimators_, forest[0]])
    assert storage.items() <= clone(forest).get_params().items()
    with pytest.warns(UserWarning, match="drops a work_dir"):
        assert_same_forest(pickle.loads(pickle.dumps(forest)).fit(X, y), forest)


@pytest.mark.parametrize("url", ["memory://scratch?user=me@home&token=hunter2", "memory://me:hunter2?hunter2@scratch"])
def test_a_url_whose_parts_cannot_be_told_apart_is_all_masked(url):
    assert repr(RandomForestClassifier(work_dir=url)) == "RandomForestClassifier(work_dir='memory://***')"


def test_a_clone_still_reaches_its_work_dir(planned, tmp_path):
    X, y, _ = mixed_table(50)
    forest = RandomForestClassifier(1, work_dir=f"file://{tmp_path}/me@work", storage_options={"auto_mkdir": True})
    with planned(table_in_memory=True, trunk=False):
        clone(forest).fit(X, y)
    assert (tmp_path / "me@work").is_dir()


def test_a_plain_work_dir_is_pickled():
    assert pickle.loads(pickle.dumps(RandomForestRegressor(work_dir="/data/me@work"))).work_dir == "/data/me@work"


def test_storage_options_are_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="no effect without work_dir"):
        RandomForestRegressor(1, storage_options={"anon": True}).fit([[0], [1]], [0, 1])


def test_showing_a_forest_does_not_read_its_trees(monkeypatch):
    forest = RandomForestRegressor(1).fit([[0], [1]], [0, 1])
    monkeypatch.setattr(Forest, "impurity_importances", property(lambda forest: pytest.fail("It read the trees.")))
    lists_attributes = SKLEARN_VERSION >= (1, 9)
    assert ("n_features_in_" in estimator_html_repr(forest)) == lists_attributes
    assert "feature_importances_" in dir(forest)


SMALL_JOB = """
import sys
import numpy as np
import psutil
from tests.forests import SKLEARN_VERSION
from dask_frf import RandomForestClassifier
from dask_frf.runtime import runner

X = np.random.default_rng(0).normal(size=(500, 5))
forest = RandomForestClassifier(30, oob_score=True, n_jobs=2, random_state=0).fit(X, X[:, 0] > 0)
psutil.Process = psutil.virtual_memory = runner.Runner.compute = None
print(forest.predict(np.ones((1, 5)))[0], "distributed" in sys.modules)
"""


def test_a_small_job_needs_no_distributed_and_one_row_no_graph():
    printed = subprocess.run([sys.executable, "-c", SMALL_JOB], capture_output=True, text=True)
    assert printed.stdout.split() == ["True", "False"], printed.stderr


def test_a_fit_removes_the_last_fits_attributes_and_no_others():
    X, y, _ = mixed_table(200)
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y).prune(X, y)
    forest.encoder_ = "mine"
    numbers = X[["smooth"]].to_numpy()
    forest.set_params(oob_score=False).fit(numbers, y)
    assert set(vars(forest)) == {"encoder_", *vars(clone(forest).fit(numbers, y))}
