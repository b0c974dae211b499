"""The plots show the figures that they are given."""

import importlib
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from dask_frf import RandomForestClassifier, RandomForestRegressor, plots
from tests.forests import mixed_table

X, Y, _ = mixed_table(500)
NOT_MATHS = r"$\nothing^$"
IMPORTANCES = pd.DataFrame({"importance": [0.1, 0.5, -0.2], "std_error": [0.01, 0.1, np.nan]}, ["a", NOT_MATHS, "c"])
PAIRS = pd.MultiIndex.from_tuples([("a", NOT_MATHS), ("a", "c"), (NOT_MATHS, "c")])
INTERACTIONS = pd.DataFrame({"interaction": [0.2, 0.1, -0.5], "std_error": [0.01, 0.1, 0.1]}, PAIRS)


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def drawn_names(ax):
    ax.figure.canvas.draw()
    return [label.get_text() for label in ax.get_yticklabels()]


def test_importances_are_ranked_and_have_intervals():
    ax = plots.importances(IMPORTANCES, top=2)
    assert drawn_names(ax) == [NOT_MATHS, "a"]
    assert [bar.get_width() for bar in ax.patches] == [0.5, 0.1]
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 0], [0.304, 0.696])
    assert "top 2 of 3" in ax.get_title()


def test_interactions_are_symmetric_and_starred():
    given = plt.subplots()[1]
    assert plots.interactions(INTERACTIONS, ax=given) is given
    assert drawn_names(given) == [NOT_MATHS, "c", "a"]
    expected = [[np.nan, -0.5, 0.2], [-0.5, np.nan, 0.1], [0.2, 0.1, np.nan]]
    np.testing.assert_array_equal(given.images[0].get_array().filled(np.nan), expected)
    assert {text.get_text() for text in given.texts} == {"-0.5*", "0.2*", "0.1"}
    assert drawn_names(plots.interactions(INTERACTIONS, top=2)) == [NOT_MATHS, "c"]


def test_confusion_shows_counts_and_shares():
    labels = np.array([NOT_MATHS, "b\n", "c"])[np.where(np.arange(500) < 100, 1, Y)]
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, labels)
    ax, counts = plots.confusion(forest), forest.oob_evaluation_.confusion.to_numpy()
    assert drawn_names(ax) == [NOT_MATHS, r"b\n", "c"]
    assert [int(text.get_text()) for text in ax.texts] == counts.ravel().tolist()
    np.testing.assert_allclose(ax.images[0].get_array().filled(0), counts / counts.sum(axis=1, keepdims=True))
    assert drawn_names(plots.confusion(forest.evaluate(X, labels), top=1)) == [r"b\n"]


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    "forest", [RandomForestClassifier(), RandomForestClassifier(voting="majority"), RandomForestRegressor()]
)
def test_each_point_is_the_out_of_bag_loss_of_a_smaller_forest(forest):
    forest.set_params(n_estimators=12, min_samples_leaf=3, oob_score=True, random_state=0).fit(X, Y)
    sizes, losses = plots.error_by_trees(forest, X, Y).lines[0].get_data()
    assert list(sizes) == list(range(1, 13))
    for size in 1, 5, 12:
        scores = clone(forest).set_params(n_estimators=size).fit(X, Y).oob_evaluation_
        assert losses[size - 1] == pytest.approx(scores.rmse**2 if hasattr(scores, "rmse") else 1 - scores.accuracy)


def test_wrong_input_is_refused():
    forest = RandomForestClassifier(2, random_state=0).fit(X, Y)
    with pytest.raises(ValueError, match="not the data that the forest was trained on"):
        plots.error_by_trees(forest, X[::-1], Y[::-1])
    with pytest.raises(ValueError, match="oob_score=True"):
        plots.confusion(forest)
    with pytest.raises(TypeError, match="Pass a classifier"):
        plots.confusion(RandomForestRegressor(2, random_state=0).fit(X, Y))
    with pytest.raises(TypeError, match=r"dask_frf\.inspection"):
        plots.importances(INTERACTIONS)
    with pytest.raises(ValueError, match="top=0"):
        plots.importances(IMPORTANCES, top=0)


def test_without_matplotlib_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    monkeypatch.delitem(sys.modules, "dask_frf.plots")
    with pytest.raises(ImportError, match=r"dask-frf\[plots\]"):
        importlib.import_module("dask_frf.plots")
