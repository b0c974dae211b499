"""Tables that are wide, tall or deep enough to wrap a counter or overflow a stack."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.kernels.layouts import BinnedChunk
from dask_frf.kernels.sampling import Sampling
from dask_frf.model.binned_table import combined, fingerprint
from dask_frf.model.random_streams import sample_hashes
from dask_frf.model.sampler import Sampler
from dask_frf.runtime.runner import Runner
from dask_frf.table.build import as_table
from dask_frf.table.schema import MAX_CLASSES
from dask_frf.targets.classification.target import ClassificationTarget
from dask_frf.targets.regression.target import RegressionTarget
from dask_frf.training.binning.summarize import _merge_summaries, _summarize_block
from tests.forests import assert_same_forest


def one_tree(**parameters):
    return RandomForestClassifier(1, bootstrap=False, max_features=None, random_state=0, **parameters)


def test_more_than_65535_columns(planned):
    X, y = np.zeros((400, 70_000), np.uint8), np.arange(400) % 2
    X[:, 69_999] = y
    forest = one_tree().fit(X, y)
    assert forest.feature_importances_[69_999] == 1
    np.testing.assert_array_equal(forest.predict(X), y)
    with planned(bucket_rows=400):
        assert_same_forest(one_tree().fit(sp.csr_array(X), y), forest)


def test_more_than_255_classes(planned):
    y = np.arange(900) % 300
    forest = one_tree().fit(y[:, None], y)
    np.testing.assert_array_equal(forest.predict(y[:, None]), y)
    with planned(bucket_rows=800):
        assert_same_forest(one_tree().fit(y[:, None], y), forest)


def test_as_many_classes_as_the_limit():
    y = np.append(np.arange(MAX_CLASSES), [MAX_CLASSES - 1] * 2)
    forest = one_tree().fit((y == y[-1])[:, None], y)
    assert forest.predict([[1]]).tolist() == [MAX_CLASSES - 1]
    np.testing.assert_allclose(forest.predict_proba([[0]])[0, :-1], 1 / (MAX_CLASSES - 1))


def rows(first, n_rows):
    nothing = np.empty(0, np.uint16), np.empty(0), np.empty(0, np.uint64)
    return BinnedChunk(first, np.zeros((n_rows, 1), np.uint8), *nothing)


@pytest.mark.parametrize("edge", [2**31, 2**32, 2**40])
def test_row_numbers_do_not_wrap(edge):
    sampler, n = Sampler(0, Sampling(True, np.ones(1), np.empty(0))), 10_000
    for of in (lambda first, n: sampler.draw_counts(0, rows(first, n)), lambda first, n: sample_hashes(0, first, n)):
        np.testing.assert_array_equal(of(edge - n, 2 * n), np.append(of(edge - n, n), of(edge, n)))
        assert abs(np.corrcoef(of(edge, n), of(0, n))[0, 1]) < 0.05
    assert sampler.draw_counts(0, rows(edge, n)).mean() == pytest.approx(1, abs=0.05)
    halves = [fingerprint(rows(edge - n, n)), fingerprint(rows(edge, n))]
    assert combined(halves) == fingerprint(rows(edge - n, 2 * n))
    assert halves[1] != fingerprint(rows(0, n))


def test_the_last_block_of_five_billion_rows_knows_its_place():
    n_rows = 5 * 10**9
    X = da.zeros((n_rows + 3, 1), chunks=((*[10**9] * 5, 3), 1))
    y = da.arange(n_rows + 3, chunks=((2 * 10**9, 3 * 10**9 - 2, 5),))
    table = as_table(X, {"y": y}, Runner(1), read_y=RegressionTarget.read_column)
    last = table.map("look", lambda block, first: (first, block.y.tolist()))[-1]
    assert table.n_rows == n_rows + 3
    assert table.runner.compute([last]) == [(n_rows, [n_rows, n_rows + 1, n_rows + 2])]


def test_class_counts_add_up_past_four_billion():
    block = as_table(np.eye(2), {"y": [0, 1]}, Runner(1), read_y=ClassificationTarget.read_column).block(0)
    part = _summarize_block(block, 2**33, ClassificationTarget, seed=0, rate=1e-9, name_bytes=0)
    part = part._replace(target=part.target._replace(class_rows=np.array([2**31 - 1, 1])))
    assert _merge_summaries(part, part, part, name_bytes=0).target.class_rows.tolist() == [3 * (2**31 - 1), 3]


def depth(forest):
    nodes = forest.forest_.tree(0).fields().nodes
    depths = np.zeros(len(nodes), int)
    for node in np.flatnonzero(nodes["link"] > 0):
        depths[[node + 1, node + nodes["link"][node]]] = depths[node] + 1
    return depths.max()


def test_a_tree_thousands_of_levels_deep(planned):
    n = 2000
    X, y = sp.eye_array(n + 20, n, format="csr"), np.arange(n + 20) < n
    forest = RandomForestClassifier(1, bootstrap=False, max_features=1, random_state=0).fit(X, y)
    assert depth(forest) == n
    np.testing.assert_array_equal(forest.predict(X), y)
    with planned(bucket_rows=n):
        stored = RandomForestClassifier(1, bootstrap=False, max_features=1, random_state=0).fit(X, y)
    assert_same_forest(stored, forest)
    np.testing.assert_array_equal(stored.predict(X), y)


def test_a_trunk_deeper_than_pythons_recursion_limit(planned):
    n = 1320
    X, y = sp.eye_array(n + 20, n, format="csr"), np.arange(n + 20) < n
    forest = RandomForestClassifier(1, bootstrap=False, max_features=1, random_state=0, n_jobs=1)
    with planned(bucket_rows=300):
        stored = clone(forest).fit(X, y)
    assert depth(stored) == n
    assert_same_forest(stored, forest.fit(X, y))


def test_millions_of_identical_rows(planned):
    X, y = da.ones((3_000_000, 2), chunks=(500_000, 2), dtype="u1"), da.arange(3_000_000, chunks=500_000) % 4
    forest = RandomForestRegressor(1, bootstrap=False, random_state=0).fit(X, y)
    assert forest.predict([[1, 1]]).tolist() == [1.5]
    with planned(bucket_rows=100_000):
        assert_same_forest(RandomForestRegressor(1, bootstrap=False, random_state=0).fit(X, y), forest)
