"""However Dask orders the rows, they keep their labels, or the fit is refused."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split

from dask_frf import RandomForestClassifier
from dask_frf.runtime.fusion import fused_graph_of
from dask_frf.runtime.runner import Runner
from dask_frf.table.build import as_table
from dask_frf.targets.classification.target import ClassificationTarget
from tests.forests import assert_same_forest

SIGNS = np.random.default_rng(0).choice([-2.0, -1.0, 1.0, 2.0], 600)
ROWS = np.column_stack([SIGNS, SIGNS > 0, np.arange(600)])
FRAME = pd.DataFrame({"x": SIGNS, "y": SIGNS > 0})
SHUFFLED = FRAME.sample(frac=0.9, random_state=0)


def fit(*data):
    return RandomForestClassifier(2, random_state=0).fit(*data)


def assert_rows_kept_their_labels(forest):
    np.testing.assert_array_equal(forest.predict_proba(np.array([[-2], [-1], [1], [2]]))[:, 1], [0, 0, 1, 1])


def query(start):
    """Rows in a new order at each call, as from SQL without ORDER BY."""
    return np.random.default_rng().permutation(ROWS[start : start + 200])


def queried_frame(start):
    return pd.DataFrame(query(start), columns=["x", "y", "id"])


SOURCES = {
    "delayed": lambda: da.concatenate(
        [da.from_delayed(dask.delayed(query)(k), (200, 3), float) for k in (0, 200, 400)]
    ),
    "blockwise": lambda: da.from_array(ROWS, (200, 3)).map_blocks(lambda rows: query(int(rows[0, 2])), meta=ROWS),
    "frame": lambda: dd.from_map(queried_frame, [0, 200, 400]).to_dask_array(lengths=[200] * 3),
}


@pytest.mark.parametrize("on_workers", [False, True])
@pytest.mark.parametrize("source", SOURCES)
def test_slices_of_one_array_are_read_together(source, on_workers, planned, request):
    if on_workers:
        request.getfixturevalue("client")
    both = SOURCES[source]()
    given = 1.0 * both[:, :1], (both[:, 1] > 0).astype(int), both[:, 2] + 1
    assert_rows_kept_their_labels(fit(*given))
    with planned():
        forest = fit(*given)
    assert_rows_kept_their_labels(forest)
    assert forest.score(*given) == 1


@pytest.mark.parametrize("source", SOURCES)
def test_predictions_are_read_together_with_a_slice_of_their_array(source):
    both = SOURCES[source]()
    labels, predicted = dask.compute(both[:, 1], fit(ROWS[:, :1], ROWS[:, 1]).predict(both[:, :1]))
    np.testing.assert_array_equal(predicted, labels)


def test_no_worker_can_lose_one_slice_and_keep_another():
    both = SOURCES["delayed"]()
    table = as_table(1.0 * both[:, :1], {"y": both[:, 1]}, Runner(1), read_y=ClassificationTarget.read_column)
    graph = fused_graph_of(table.map("use", print))
    for node in (node for key, node in graph.items() if key_split(key) == "use"):
        assert len([key for key in node.dependencies if key_split(key) != "reader"]) == 1


@pytest.mark.parametrize(
    "apart",
    [
        lambda frame: (frame[["x"]].to_dask_array(lengths=True), frame["y"].to_dask_array(lengths=True)),
        lambda frame: (frame[["x"]].values, frame["y"]),
        lambda frame: (frame[["x"]], frame["y"].values),
    ],
)
def test_parts_of_a_frame_with_no_fixed_order_are_refused_if_dask_reads_them_apart(apart):
    with pytest.raises(ValueError, match="no fixed order"):
        fit(*apart(dd.from_map(queried_frame, [0, 200, 400])))
    assert_rows_kept_their_labels(fit(*apart(dd.from_map(lambda k: FRAME[k : k + 200], [0, 200, 400]))))


def sorted_by_dask(rows, **options):
    return dd.from_pandas(rows, 3, **options)


@pytest.mark.parametrize("rows", [SHUFFLED, SHUFFLED.set_axis(SHUFFLED.index // 7)], ids=["unique", "repeated"])
@pytest.mark.parametrize(
    "given",
    [
        lambda X, y: (sorted_by_dask(X), y),
        lambda X, y: (sorted_by_dask(X).fillna(0).repartition(npartitions=2), y),
        lambda X, y: (X, sorted_by_dask(y)),
        lambda X, y: (sorted_by_dask(X), sorted_by_dask(y)),
        lambda X, y: (sorted_by_dask(X).persist(), sorted_by_dask(y)),
        lambda X, y: (sorted_by_dask(X), sorted_by_dask(y).compute()),
        lambda X, y: (sorted_by_dask(X), sorted_by_dask(y).values),
        lambda X, y: (sorted_by_dask(X, sort=False), y),
        lambda X, y: (sorted_by_dask(X, sort=False), y.to_numpy()),
        lambda X, y: (sorted_by_dask(X.reset_index(drop=True)), y),
        lambda X, y: (sorted_by_dask(X), y, np.ones(len(y))),
        lambda X, y: (sorted_by_dask(X), fit(X, y).predict(sorted_by_dask(X))),
        lambda X, y: (dd.from_pandas(X.assign(t=range(len(X))), 1).set_index("t"), y),
        lambda X, y: (dd.from_pandas(X.assign(t=range(len(X))), 1).sort_values("t")[["x"]], y),
    ],
)
def test_labels_follow_a_frame_that_dask_sorted(given, rows):
    assert_rows_kept_their_labels(fit(*given(rows[["x"]], rows["y"])))


@pytest.mark.parametrize(
    "numbered",
    [
        lambda X: dd.from_array(X.to_numpy(), 200, columns=["x"]),
        lambda X: dd.from_array(X.to_numpy(), 200, columns=["x"]).persist(),
        lambda X: sorted_by_dask(X.reset_index(drop=True)).persist(),
        lambda X: sorted_by_dask(X.reset_index(drop=True)).to_dask_array(lengths=True),
    ],
)
def test_rows_that_are_only_numbered_are_not_taken_for_sorted_ones(numbered):
    rows = FRAME.sample(frac=1, random_state=0)
    assert_rows_kept_their_labels(fit(numbered(rows[["x"]]), rows["y"]))


def test_a_frame_and_an_array_of_one_source_with_no_fixed_order_are_refused():
    both = SOURCES["delayed"]()
    with pytest.raises(ValueError, match="no fixed order"):
        fit(dd.from_dask_array(both[:, :1], columns=["x"]), both[:, 1])


def test_weights_and_groups_follow_too():
    extras = SHUFFLED["y"], SHUFFLED["x"].abs(), SHUFFLED.index.to_series() // 5
    expected = fit(SHUFFLED[["x"]].sort_index(), *(each.sort_index() for each in extras))
    assert_same_forest(fit(sorted_by_dask(SHUFFLED[["x"]]), *extras), expected)


@pytest.mark.parametrize(
    "given",
    [
        lambda X, y: (sorted_by_dask(X), y.to_numpy()),
        lambda X, y: (sorted_by_dask(X), y.reset_index(drop=True)),
        lambda X, y: (sorted_by_dask(X), da.from_array(y.to_numpy())),
        lambda X, y: (sorted_by_dask(X), sorted_by_dask(y, sort=False)),
        lambda X, y: (sorted_by_dask(X).persist(), y),
        lambda X, y: (sorted_by_dask(X).to_dask_array(lengths=True), y),
        lambda X, y: (X.to_numpy(), sorted_by_dask(y)),
        lambda X, y: (X, sorted_by_dask(y).persist()),
        lambda X, y: (X, sorted_by_dask(y).to_dask_array(lengths=True)),
        lambda X, y: (sorted_by_dask(X).query("x != 1").persist(), y[X["x"] != 1]),
        lambda X, y: (dd.concat([sorted_by_dask(X), sorted_by_dask(FRAME[["x"]])]), pd.concat([y, FRAME["y"]])),
        lambda X, y: (da.from_array(X.to_numpy()), sorted_by_dask(y)),
    ],
)
def test_labels_that_cannot_follow_are_refused(given):
    with pytest.raises(ValueError, match=r"from_pandas sorts.*sort=False"):
        fit(*given(SHUFFLED[["x"]], SHUFFLED["y"]))
