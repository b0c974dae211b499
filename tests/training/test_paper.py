"""The worked examples of "A Fast Parallel Random Forest Algorithm Based on Spark", through `fit`."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from dask_frf import RandomForestClassifier
from dask_frf.runtime.runner import Runner
from dask_frf.table.build import as_table
from dask_frf.targets.classification.target import ClassificationTarget
from dask_frf.training.binning.choose_bins import feature_redundancy
from dask_frf.training.binning.summarize import summarize
from tests.forests import mixed_table

CREDIT = pd.DataFrame(  # its Table 1
    {
        "age": ["youth"] * 5 + ["middle"] * 5 + ["old"] * 5,
        "job": [{"n": "no", "y": "yes"}[each] for each in "nnyyn" + "nnynn" + "nnyyn"],
        "credit": [{"f": "generally", "g": "good", "v": "very good"}[each] for each in "fggff" + "fggvv" + "vggvf"],
    }
)
APPROVED = np.array([each == "y" for each in "nnyyn" + "nnyyy" + "yyyyn"])


def exactly(value):
    fraction = Fraction(float(value)).limit_denominator(1000)
    assert float(fraction) == pytest.approx(value, abs=1e-7)
    return str(fraction)


def stump(X, y, **parameters):
    plain = {"max_depth": 1, "bootstrap": False, "max_features": None, "categorical_split": "one_vs_rest"}
    return RandomForestClassifier(1, **plain | parameters).fit(X, y)


def gini_after_split(forest, y):
    shares = np.unique(y, return_counts=True)[1] / len(y)
    return 1 - (shares**2).sum() - float(forest.forest_.tree(0).fields().details["gain"][0]) / len(y)


def redundancy(X):
    table = as_table(X, {"y": APPROVED}, Runner(1), read_y=ClassificationTarget.read_column)
    summary = summarize(table, ClassificationTarget, seed=0)
    return feature_redundancy(summary, table.schema, ClassificationTarget.smallest(), 0, Runner(1))


@pytest.mark.parametrize(
    ("column", "level", "expected"),
    [
        ("age", "youth", "11/25"),
        ("age", "middle", "12/25"),
        ("age", "old", "11/25"),
        ("job", "yes", "8/25"),
        ("credit", "very good", "4/11"),
        ("credit", "good", "64/135"),
        ("credit", "generally", "8/25"),
    ],
)
def test_table_1_gini_of_one_level_against_the_rest(column, level, expected):
    X = CREDIT[[column]].where(CREDIT[[column]] == level, "the rest")
    assert exactly(gini_after_split(stump(X, APPROVED), APPROVED)) == expected


@pytest.mark.parametrize(
    ("column", "alone", "given"),
    [("job", "4/9", {"age": "32/75", "credit": "61/150"}), ("credit", "148/225", {"age": "44/75", "job": "47/75"})],
)
def test_table_1_conditional_gini(column, alone, given):
    gini = redundancy(CREDIT[[column]].assign(copy=CREDIT[column]))[0]  # a copy explains all of it
    assert exactly(gini) == alone
    assert {other: exactly(gini - redundancy(CREDIT[[column, other]])[0]) for other in given} == given


def test_table_1_redundancy():
    assert list(map(exactly, redundancy(CREDIT))) == ["7/150", "1/36", "23/450"]


@pytest.mark.parametrize(("weight", "winner", "score"), [(1, 2, "121/450"), (-1, 1, "313/900")])
@pytest.mark.parametrize("seed", range(4))
def test_table_1_redundancy_settles_the_tie(weight, winner, score, seed):
    forest = stump(CREDIT, APPROVED, redundancy=weight, random_state=seed)
    assert forest.forest_.tree(0).fields().nodes["feature"][0] == winner
    assert exactly(gini_after_split(forest, APPROVED) - weight * redundancy(CREDIT)[winner]) == score


@pytest.mark.parametrize(("weight", "column", "score"), [(1, 1, "263/900"), (-1, 2, "167/450")])
def test_table_1_scores_of_the_losers(weight, column, score):
    gini = gini_after_split(stump(CREDIT.iloc[:, [column]], APPROVED), APPROVED)
    assert exactly(gini - weight * redundancy(CREDIT)[column]) == score


def test_table_2_scan():
    X, y = np.array([[0.1], [0.3], [0.7], [0.7], [1.2]]), np.array([1, 2, 1, 1, 3])
    forest = stump(X, y)
    edges = forest.forest_.bin_mapper.edges
    assert edges == pytest.approx([0.2, 0.5, 0.95])
    assert [exactly(gini_after_split(stump(edge < X, y), y)) for edge in edges] == ["1/2", "7/15", "3/10"]
    assert exactly(gini_after_split(forest, y)) == "3/10"


@pytest.mark.parametrize(
    ("values", "max_bins", "edges"),
    [
        ([1, 1, 1, 2, 1, 3, 4, 8, 1, 4, 5, 6, 1, 7, 9], "sqrt", [1.5, 5.5]),  # its Figure 1
        ([1] * 12 + list(range(2, 10)), "sqrt", [1.5, 5.5]),
        ([1, 1, 1, 2], "sqrt", [1.5]),
        ([1, 2, 3], "sqrt", [2.5]),
        ([1, 2] + [3] * 10 + [4, 5, 6, 7, 8, 9], "sqrt", [2.5, 3.5]),
        ([*range(1, 9)] + [9] * 6, "sqrt", [5.5, 8.5]),
        ([1] * 50 + [2, 3, 4], 4, [1.5, 2.5, 3.5]),
        ([7, 7, 7], "sqrt", []),
    ],
)
def test_algorithm_1(values, max_bins, edges):
    forest = stump(np.array(values)[:, None], np.arange(len(values)) % 2, max_bins=max_bins)
    assert forest.forest_.bin_mapper.edges.tolist() == edges


def test_majority_voting_counts_each_trees_favourite():
    X, y, _ = mixed_table(600)
    shallow = {"max_depth": 3, "random_state": 0}
    sums = [n * RandomForestClassifier(n, **shallow).fit(X, y).predict_proba(X) for n in range(1, 6)]
    by_tree = np.diff(sums, axis=0, prepend=0).round(12)
    expected = np.eye(3)[by_tree.argmax(axis=2)].mean(axis=0)
    found = RandomForestClassifier(5, voting="majority", **shallow).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(found, expected)


def test_redundancy_is_for_gini_alone():
    with pytest.raises(ValueError, match="redundancy is defined for the Gini"):
        stump(CREDIT, APPROVED, redundancy=1, criterion="entropy")
