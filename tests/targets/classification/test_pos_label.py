"""The headline figures describe one class, and say which."""

import json
import math
import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from sklearn import metrics

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from dask_frf.targets.classification.evaluation import ClassEvaluation

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 2))
RARE = X[:, 0] + RANDOM.normal(size=600) > 1.5
Y = np.where(RARE, "fraud", "legit")
NEW_KEYS = "pos_label", "average", "weighted", "log_loss_baseline", "unseen_classes"


def fitted(y):
    return RandomForestClassifier(25, oob_score=True, random_state=0).fit(X[::2], y[::2])


def assert_describes(found, label, y, forest):
    has_it, shares = y == label, forest.predict_proba(X)[:, forest.classes_.tolist().index(label)]
    expected = metrics.precision_recall_fscore_support(has_it, forest.predict(X) == label, average="binary")[:3]
    assert (found.pos_label, found.average) == (label, "binary")
    assert (found.precision, found.recall, found.f1) == pytest.approx(expected)
    assert found.average_precision == pytest.approx(metrics.average_precision_score(has_it, shares))
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(has_it, shares))
    for name in "precision", "recall", "F1", "ROC AUC", "average precision":
        assert f"{name} of {label!r}" in str(found)


@pytest.mark.parametrize(
    ("rare", "common", "described"),
    [
        ("fraud", "legit", "fraud"),
        ("spam", "ham", "spam"),
        (2, 1, 2),
        (1, 2, 1),
        (0, 5, 0),
        (0, 1, 1),
        (0.0, 1.0, 1.0),
        (-1, 1, 1),
        (False, True, True),
        ("0", "1", "1"),
        ("FALSE", "TRUE", "TRUE"),
    ],
)
def test_the_default_class_and_the_other_one(rare, common, described):
    y = np.where(RARE, rare, common)
    forest, other = fitted(y), common if described == rare else rare
    assert_describes(forest.evaluate(X, y), described, y, forest)
    assert_describes(forest.evaluate(X, y, pos_label=np.array(other)[()]), other, y, forest)
    assert forest.oob_evaluation_.pos_label == described
    assert f"average precision of {described!r}" in str(forest.describe())
    assert json.loads(json.dumps(forest.evaluate(X, y).to_dict()))["pos_label"] == described


def test_more_classes_give_macro_means_unless_one_is_chosen():
    y = np.digitize(X[:, 0] + X[:, 1] ** 2, [0, 1])
    forest = fitted(y)
    found = forest.evaluate(X, y)
    assert (found.pos_label, found.average, found.f1) == (None, "macro", found.macro_f1)
    assert "macro F1" in str(found)
    assert "macro F1" in str(forest.describe())
    assert_describes(found.with_pos_label(0), 0, y, forest)


def test_a_chosen_class_is_saved_with_the_model(tmp_path):
    forest = fitted(Y)
    forest.oob_evaluation_ = forest.oob_evaluation_.with_pos_label("legit")
    forest.save(tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert copy.oob_evaluation_ == forest.oob_evaluation_
        assert copy.oob_evaluation_.recall == copy.oob_evaluation_.per_class.loc["legit", "recall"]


def test_a_wrong_label_is_refused_before_any_row_is_read():
    unreadable = da.from_array(X).map_blocks(lambda _: 1 / 0, meta=X[:0])
    with pytest.raises(ValueError, match=r"'Fraud' is not one of the forest's classes, which are 'fraud', 'legit'"):
        fitted(Y).evaluate(unreadable, Y, pos_label="Fraud")
    with pytest.raises(ValueError, match="a regressor has no classes"):
        RandomForestRegressor(1).fit(X, X[:, 0]).evaluate(unreadable, X[:, 0], pos_label=0)


def test_rows_of_one_class_measure_nothing_that_needs_both():
    forest, far = fitted(RARE), X[X[:, 0] < -1.5]
    none = forest.evaluate(far, np.zeros(len(far), bool))
    assert none.accuracy == 1
    assert np.isnan([none.precision, none.recall, none.f1, none.roc_auc, none.average_precision]).all()
    assert none.headlines()["only class present"] == "False"
    only = forest.evaluate(X[RARE], RARE[RARE])
    assert only.recall == only.accuracy
    assert math.isnan(only.average_precision)


@pytest.mark.parametrize(
    ("trained", "scored"),
    [(RARE, RARE.astype(int)), (RARE.astype(int), RARE), (RARE.astype(float), RARE.astype("u1")), (Y, Y.astype("O"))],
)
def test_equal_labels_of_another_type_give_the_same_figures(trained, scored):
    forest = fitted(trained)
    assert str(forest.evaluate(X, scored)) == str(forest.evaluate(X, trained))


def test_the_first_releases_figures_take_the_new_meaning():
    """It stored means, and the second class's average precision, under the names that now describe one class."""
    found = fitted(Y).oob_evaluation_
    stored = {name: value for name, value in found.to_dict().items() if name not in NEW_KEYS and "macro" not in name}
    stored |= {"precision": found.macro_precision, "average_precision": found.with_pos_label("legit").average_precision}
    assert ClassEvaluation.from_dict(stored) == found
    unpickled = ClassEvaluation.__new__(ClassEvaluation)
    unpickled.__setstate__(stored)
    assert unpickled.headlines() == found.headlines()


def test_a_pickle_that_the_first_release_made():
    forest, _ = pickle.loads((Path(__file__).parents[2] / "model/format_1/dropout.pickle").read_bytes())
    found = forest.oob_evaluation_
    assert found.pos_label is True
    assert (found.f1, found.macro_f1) == (found.per_class["f1"].iloc[1], found.per_class["f1"].mean())
