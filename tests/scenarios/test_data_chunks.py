"""However Dask cuts or reorders a table, every row keeps its own label."""

from collections import Counter

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.training.planning.plan import Planner
from tests.forests import assert_same_forest, mixed_table


@pytest.fixture(params=["threads", "workers"])
def anywhere(request):
    if request.param == "workers":
        request.getfixturevalue("client")


@pytest.fixture(params=[0, 10**8], ids=["read again", "held"], autouse=True)
def held_bytes(request, monkeypatch):
    monkeypatch.setattr(Planner, "cache_bytes", lambda *_: request.param)
    return request.param


def chunkings(X, y, weights, keep):
    kept = X[keep], y[keep], weights[keep]
    n = keep.sum()
    yield da.from_array(kept[0], (130, 2)), da.from_array(kept[1], 77), da.from_array(kept[2], -1)
    yield da.from_array(kept[0], ((0, 1, 0, n - 1, 0), 3)), da.from_array(kept[1], ((0, n, 0),)), kept[2]
    yield [da.from_array(part, size)[da.from_array(keep, size)] for part, size in [(X, 100), (y, 150), (weights, 60)]]
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=y, w=weights, keep=keep), 6)
    frame = frame[frame["keep"]]
    yield frame[[0, 1, 2]], frame["y"], frame["w"].repartition(npartitions=2)
    yield frame[[0, 1, 2]].to_dask_array(), frame["y"], kept[2]


@pytest.mark.parametrize(
    ("estimator", "anywhere"),
    [(RandomForestClassifier, "threads"), (RandomForestRegressor, "threads"), (RandomForestRegressor, "workers")],
    indirect=["anywhere"],
)
def test_every_chunking_gives_the_same_forest(estimator, anywhere, planned):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(600, 3)), random.exponential(size=600)
    y, keep = np.rint(X.sum(axis=1)), (X[:, 0] < 1) & (np.arange(600) // 200 != 1)
    expected = estimator(2, random_state=0).fit(X[keep], y[keep], weights[keep])
    for given in chunkings(X, y, weights, keep):
        assert_same_forest(estimator(2, random_state=0).fit(*given), expected)
        np.testing.assert_array_equal(expected.predict(given[0]).compute(), expected.predict(X[keep]))
        with planned(bucket_rows=600):
            assert_same_forest(estimator(2, random_state=0).fit(*given), expected)


def test_a_table_larger_than_its_sample_gives_the_same_forest(monkeypatch):
    monkeypatch.setattr("dask_frf.training.binning.summarize._MAX_SAMPLE_ROWS", 300)
    X, y, weights = mixed_table(n_classes=0)
    expected = RandomForestRegressor(2, random_state=0).fit(X, y, weights)
    assert_same_forest(RandomForestRegressor(2, random_state=0).fit(dd.from_pandas(X, 40), y, weights), expected)


def reordered(how):
    """The label is the feature's sign, and the weight is zero where it is not."""
    random = np.random.default_rng(0)
    x, honest = random.choice([-2.0, -1.0, 1.0, 2.0], 1200), random.random(1200) < 0.8
    left = dd.from_pandas(pd.DataFrame({"key": random.permutation(1200), "x": x}), 6)
    outcomes = {"key": left["key"].compute(), "y": (x > 0) == honest, "w": honest * 1.0}
    if how == "merge":
        return left.merge(dd.from_pandas(pd.DataFrame(outcomes)[::-1].reset_index(drop=True), 5), on="key")
    whole = dd.from_pandas(pd.DataFrame({"x": x, **outcomes}), 6)
    return whole.shuffle("key") if how == "shuffle" else whole.set_index("key")


def assert_rows_kept_their_labels(forest):
    np.testing.assert_array_equal(forest.predict_proba(np.array([[-2], [-1], [1], [2]]))[:, 1], [0, 0, 1, 1])


@pytest.mark.parametrize("how", ["merge", "shuffle", "set_index"])
def test_rows_keep_their_labels_after_a_shuffle(how, anywhere, planned):
    frame, forest = reordered(how), RandomForestClassifier(2, random_state=0)
    assert_rows_kept_their_labels(forest.fit(frame[["x", "y", "w"]], "y", sample_weight="w"))
    assert_rows_kept_their_labels(forest.fit(frame[["x"]], frame["y"], frame["w"]))
    assert forest.score(frame[["x"]], frame["y"], frame["w"]) == 1
    with planned():
        assert_rows_kept_their_labels(forest.fit(frame[["x"]], frame["y"].astype(int), 2 * frame["w"]))


@pytest.mark.parametrize(
    "apart",
    [
        lambda frame: (frame[["x"]].to_dask_array(lengths=True), frame["y"].to_dask_array(lengths=True)),
        lambda frame: (frame[["x"]].values, frame["y"]),
        lambda frame: (frame[["x"]], frame["y"].values),
        lambda frame: (frame[["x"]], frame["y"].compute()),
        lambda frame: (frame[["x"]].compute(), frame["y"]),
    ],
)
@pytest.mark.parametrize("how", ["merge", "shuffle"])
def test_separate_computations_of_a_shuffle_are_refused(how, apart, anywhere):
    with pytest.raises(ValueError, match=r"separate computations.*name of one of its columns"):
        RandomForestClassifier(1).fit(*apart(reordered(how)))


def test_series_that_dask_could_push_through_a_merge(anywhere):
    frame, forest = reordered("merge"), RandomForestClassifier(2, random_state=0)
    kept = frame[frame["w"] > 0]
    assert_rows_kept_their_labels(forest.fit(kept[["x"]], kept["y"]))
    assert_rows_kept_their_labels(forest.fit(kept[["x"]].fillna(0).astype("f4"), kept["y"] == 1, kept["key"] + 1))
    assert_rows_kept_their_labels(forest.fit(frame.drop(columns=["key", "y", "w"]), frame["y"], frame["w"]))


def test_a_rechunked_array_is_not_taken_for_a_shuffle(client):
    X = np.tile([[-2.0], [-1], [1], [2]], (50, 1))
    rechunked = da.from_array(X, 30).rechunk((70, 1), method="p2p")
    assert_rows_kept_their_labels(RandomForestClassifier(2, random_state=0).fit(rechunked, X[:, 0] > 0))


def test_series_pair_by_position_whatever_their_index():
    frame = dd.from_pandas(pd.DataFrame({"x": [-2, 2, 1, -1] * 50}, np.arange(200)[::-1]), 1, sort=False)
    forest = RandomForestClassifier(2, random_state=0)
    assert_rows_kept_their_labels(forest.fit(frame.reset_index(drop=True), frame["x"] > 0))


def test_a_persisted_merge_may_be_taken_apart(anywhere):
    frame = reordered("merge").persist()
    forest = RandomForestClassifier(2, random_state=0)
    assert_rows_kept_their_labels(forest.fit(frame[["x"]].values, frame["y"].values, frame["w"].compute()))


def test_a_frame_that_comes_in_a_new_order_on_every_pass():
    whole, random = reordered("merge").compute(), np.random.default_rng(0)
    frame = dd.from_pandas(whole.reset_index(drop=True), 4)
    frame = frame.map_partitions(lambda part: part.sample(frac=1, random_state=random), meta=whole[:0])
    assert_rows_kept_their_labels(RandomForestClassifier(2, random_state=0).fit(frame[["x"]], frame["y"], frame["w"]))


def test_a_series_of_the_same_frame_with_a_repeated_index():
    X, y, _ = mixed_table(600)
    parts = [X.assign(y=y)[start : start + 200].set_axis(np.arange(200) // 2) for start in (0, 200, 400)]
    frame = dd.from_delayed(list(map(dask.delayed, parts)))
    fitted = RandomForestClassifier(2, random_state=0).fit(frame.drop(columns="y"), frame["y"])
    assert_same_forest(fitted, RandomForestClassifier(2, random_state=0).fit(X, y))


def test_only_partitions_that_fit_are_held_and_only_until_they_are_binned(held_bytes, monkeypatch):
    monkeypatch.setattr(Planner, "cache_bytes", lambda *_: min(held_bytes, 30_000))
    X, y, _ = mixed_table(2000)
    table, reads = X.assign(y=y), Counter()

    def read(rows):
        reads[rows.start] += 1
        return table.iloc[rows]

    source = dd.from_map(read, [slice(0, 40), slice(40, 1960), slice(1960, 2000)], meta=table.iloc[:0])
    forest = RandomForestClassifier(2, random_state=0).fit(source, "y")
    assert list(map(reads.get, [0, 40, 1960])) == ([1, 3, 1] if held_bytes else [3, 3, 3])
    assert not forest._training_rows.table.held
    assert_same_forest(forest, RandomForestClassifier(2, random_state=0).fit(X, y))
