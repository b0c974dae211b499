import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from dask_frf.export.summary import summary
from dask_frf.storage.chunked_array import ConcatArray
from tests.forests import mixed_table

X, Y, WEIGHTS = mixed_table(600)


def displayed(estimator):
    return estimator._repr_mimebundle_()["text/html"]


def test_both_views_give_the_data_the_quality_the_size_and_the_top_features():
    table = X.assign(grade=Y, amount=WEIGHTS)
    forest = RandomForestClassifier(30, oob_score=True, random_state=4).fit(table, "grade", "amount")
    described = forest.describe()
    ranked = pd.Series(forest.feature_importances_, X.columns).sort_values(ascending=False)
    assert described.top_features.shares == list(ranked[ranked > 0].items())
    facts = "classification of grade", "600", "3 (0, 1, 2)", "2 (colour, town)", "amount", "30, from seed 4"
    for fact in *facts, f"{forest.oob_score_:.4f}", f"{len(forest.forest_.trees.nodes):,}", f"{ranked.iloc[0]:.1%}":
        assert fact in str(described)
        assert fact in displayed(forest)


def test_a_regressor_with_and_without_scores():
    forest = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, WEIGHTS)
    assert forest.describe().sections["Out of bag"]["R2"] == f"{forest.oob_score_:.4f}"
    text = str(RandomForestRegressor(2, random_state=0).fit([[0], [1]], [1, 1]).describe())
    assert "oob_score=True" in text
    assert "No tree has a split" in text


def test_scikit_learn_still_draws_unfitted_forests_and_pipelines():
    forest = RandomForestClassifier(2, random_state=0)
    assert "sk-top-container" in displayed(forest)
    with pytest.raises(NotFittedError):
        forest.describe()
    page = displayed(make_pipeline(forest).fit(X, Y))
    assert "sk-top-container" in page
    assert "Trained on" not in page
    assert "Trained on" in forest._repr_html_()
    with config_context(display="text"):
        assert list(forest._repr_mimebundle_()) == ["text/plain"]


def test_credentials_stay_masked():
    forest = RandomForestClassifier(2, random_state=0).fit(X, Y)
    forest.set_params(work_dir="memory://me:hunter2@bucket/x?token=hunter2", storage_options={"secret": "hunter2"})
    for view in str(forest.describe()), displayed(forest):
        assert "***" in view
        assert "hunter2" not in view


def test_names_and_labels_stay_text():
    table = pd.DataFrame({"<u>\x1b[2J\n": X["smooth"], "<u>w": 1.0, "<u>y": np.where(Y, "<u>a", "\u202eb")})
    forest = RandomForestClassifier(2, class_weight={"<u>a": 2}, random_state=0).fit(table, "<u>y", "<u>w")
    assert "<u>" not in displayed(forest)
    assert "&lt;u&gt;a" in displayed(forest)
    text = str(forest.describe())
    assert r"<u>\x1b[2J\n" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(("whole_trees", "note"), [(0, "read_all=True"), (2, "the first 2 of 10 trees")])
def test_displaying_a_stored_forest_reads_only_its_first_trees(whole_trees, note, tmp_path, monkeypatch):
    forest = RandomForestClassifier(10, random_state=0).fit(X, Y)
    forest.save(tmp_path / "model")
    stored, bounds = load(tmp_path / "model", memory_budget="100kB"), forest.forest_.trees.bounds
    reached, read = [0], ConcatArray.__getitem__
    monkeypatch.setattr(ConcatArray, "__getitem__", lambda self, rows: reached.append(rows.stop) or read(self, rows))
    monkeypatch.setattr(summary, "MAX_RECORDS_READ", bounds[whole_trees] + 1)
    assert note in displayed(stored)
    assert max(reached) == bounds[whole_trees]
    assert stored.describe(read_all=True).top_features == forest.describe().top_features
