"""What is stored has keys of its own. A change to a key or a public path here is a change of the format."""

import copy
import io
import json
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score

from dask_frf import RandomForestClassifier, RandomForestRegressor, inspection, load
from tests.forests import assert_same_forest, mixed_table

X, LABELS, TARGETS = mixed_table(300)
KEYS = {
    "arrays": "nodes details tree_bounds ranks cuts cut_bounds",
    "forest": "feature_names levels kinds nearest text_dates classes majority seed bootstrap rates factors "
    "features_per_tree weight_exponent fallbacks subsamples rules n_rows fingerprint extras target",
    "rules": "n_classes criterion max_features max_depth min_samples_split min_samples_leaf min_leaf_share min_gain "
    "has_bonus",
    "saved form": "version lost_work_dir forest arrays out_of_bag_votes out_of_bag_figures",
    "class figures": "n_rows n_unscored weighted accuracy majority_baseline log_loss classes confusions cutoffs "
    "pos_label",
    "derived figures": "average precision recall f1 roc_auc average_precision macro_precision macro_recall macro_f1 "
    "log_loss_baseline unseen_classes",
    "regression figures": "n_rows n_unscored weighted r2 rmse mae",
    "report": "version seconds total_seconds plan resumed_trees",
    "plan": "version table_in_memory forest_in_memory kept_records trunk bucket_rows chunk_rows shuffle_rows "
    "partial_bytes wave_trees task_trees cores",
    "cost estimate": "version n_rows n_features cores in_memory source_passes binned_passes subtree_tasks "
    "memory_budget peak_memory scratch_space likely_model_size largest_model_size",
    "summary": "version title sections top_features",
}


class Subclass(RandomForestRegressor):
    def __getstate__(self):
        state = super().__getstate__()
        del state["handle"]
        return state


def keys(*subjects):
    return {key for subject in subjects for key in KEYS[subject].split()}


def names_in(value):
    """Return the paths of this package's classes and functions that a pickle of the value names."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(value))).load()
    return {name.removeprefix("dask_frf.") for name in names if name.startswith("dask_frf")}


@pytest.fixture(scope="module")
def classifier():
    return RandomForestClassifier(25, oob_score=True, random_state=0).fit(X, LABELS)


@pytest.fixture(scope="module")
def regressor():
    return RandomForestRegressor(25, oob_score=True, random_state=0).fit(X, TARGETS)


def test_the_keys_of_a_saved_model(classifier, tmp_path):
    classifier.prune(X, LABELS).save(tmp_path / "model")
    content = json.loads((tmp_path / "model/model.json").read_text())["content"]
    assert set(content) == {"folder", "arrays", "forest", "estimator"}
    assert set(content["arrays"]) == keys("arrays")
    assert set(content["forest"]) == keys("forest")
    assert set(content["forest"]["rules"]) == keys("rules")
    estimator = content["estimator"]
    assert set(estimator) == {"parameters", "out_of_bag", "pruning_curve"}
    assert set(estimator["pruning_curve"]) == {"sizes", "losses"}
    assert set(estimator["out_of_bag"]) == {"score", "figures"}
    assert set(estimator["out_of_bag"]["figures"]) == keys("class figures", "derived figures")


def test_the_keys_of_pickles(classifier, regressor):
    state = classifier.__getstate__()
    saved = state["__dask_frf__"]
    assert set(saved) == keys("saved form") | {"report"}
    assert set(saved["arrays"]) == keys("arrays")
    assert set(saved["forest"]) == keys("forest")
    assert set(saved["out_of_bag_figures"]) == keys("class figures") | {"version"}
    assert set(saved["report"]) == keys("report")
    assert set(saved["report"]["plan"]) == keys("plan")
    assert set(regressor.oob_evaluation_.__getstate__()) == keys("regression figures") | {"version"}
    assert set(classifier.plan(X, LABELS).__getstate__()) == keys("cost estimate")
    assert set(classifier.describe().__getstate__()) == keys("summary")
    for each in state, classifier[0].__getstate__():
        assert [name for name in each if name.startswith("_")] == ["__dask_frf__"]


@pytest.mark.parametrize(("criterion", "code"), [("gini", 0), ("entropy", 1), ("squared_error", 0), ("poisson", 2)])
def test_the_codes_of_the_criteria(criterion, code):
    kind = RandomForestClassifier if criterion in ("gini", "entropy") else RandomForestRegressor
    forest = kind(1, criterion=criterion).fit([[0], [1]], [1, 2])
    assert forest.__getstate__()["__dask_frf__"]["forest"]["rules"]["criterion"] == code


def test_pickles_name_only_public_classes(classifier, regressor):
    assert names_in(classifier) == {"RandomForestClassifier"}
    assert names_in([regressor, clone(RandomForestRegressor(storage_options={}))]) == {"RandomForestRegressor"}
    assert names_in(classifier.estimators_) == {"ClassifierTree", "RandomForestClassifier"}
    assert names_in(regressor[0]) == {"RegressorTree", "RandomForestRegressor"}
    assert names_in(inspection.shap_values(regressor, X[:2])) == {"inspection.Explanation"}
    results = {
        "ClassEvaluation": classifier.oob_evaluation_,
        "RegressionEvaluation": regressor.oob_evaluation_,
        "CostEstimate": classifier.plan(X, LABELS),
        "Report": classifier.report_,
        "Plan": classifier.report_.plan,
        "Summary": classifier.describe(),
    }
    for name, result in results.items():
        assert names_in(result) == {name}
        assert pickle.loads(pickle.dumps(result)) == result


def test_a_tree_is_pickled_without_scikit_learns_arrays():
    forest = RandomForestClassifier(1, class_weight={0: 3}, bootstrap=False).fit(X[["smooth"]], LABELS)
    content = pickle.dumps(forest[0])
    assert b"sklearn.tree" not in content
    for name in "weighted_n_node_samples", "threshold", "value":
        assert_array_equal(getattr(pickle.loads(content).tree_, name), getattr(forest[0].tree_, name))


def test_what_json_cannot_hold_survives():
    labels = np.array([b"\xff", b"a"])[(np.median(TARGETS) < TARGETS).astype(int)]
    forest = RandomForestClassifier(25, oob_score=balanced_accuracy_score, random_state=np.random.RandomState(0))
    forest.set_params(oob_score=False).fit(X, labels).set_params(oob_score=balanced_accuracy_score)
    forest.note_, forest.itself = {1, 2}, forest
    for other in pickle.loads(pickle.dumps(forest)), copy.deepcopy(forest):
        assert set(vars(other)) == set(vars(forest))
        assert (other.note_, other.oob_score) == ({1, 2}, balanced_accuracy_score)
        assert other.itself is other
        assert other.random_state.rand() == copy.deepcopy(forest.random_state).rand()
        assert_array_equal(other.predict(X), forest.predict(X))


def test_a_subclass_edits_its_state_and_grows_further(regressor):
    forest = Subclass(5, warm_start=True, random_state=0).fit(X, TARGETS)
    forest.handle = lambda: None
    other = pickle.loads(pickle.dumps(forest))
    assert type(other) is Subclass
    assert_same_forest(other.set_params(n_estimators=25).fit(X, TARGETS), regressor)


def test_a_pruning_curve_survives(regressor):
    pruned = regressor.prune(X, TARGETS)
    assert pickle.loads(pickle.dumps(pruned)).pruning_curve_.equals(pruned.pruning_curve_)


def test_a_loaded_forest_pickles_as_the_original(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    assert_same_forest(pickle.loads(pickle.dumps(load(tmp_path / "model"))), classifier)


def test_the_trees_are_not_copied_needlessly(classifier, tmp_path):
    joblib.dump(classifier, tmp_path / "forest")
    mapped = joblib.load(tmp_path / "forest", mmap_mode="r")
    assert isinstance(mapped.__getstate__()["__dask_frf__"]["arrays"]["nodes"], np.memmap)
    assert copy.copy(classifier).forest_ is classifier.forest_


def test_a_newer_version_is_refused(classifier):
    state = classifier.__getstate__()
    state["__dask_frf__"]["version"] += 1
    with pytest.raises(ValueError, match="Upgrade dask-frf"):
        RandomForestClassifier().__setstate__(state)
