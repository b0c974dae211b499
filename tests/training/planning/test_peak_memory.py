"""What `plan` says of memory holds, and many classes or long text do not break a budget."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.runtime.cluster import local_cluster
from dask_frf.table.frames import TEXT_DTYPE
from tests.memory import peak_of

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(30_000, 6)).astype("f4")
Y = X[:, 0] + RANDOM.normal(size=len(X))
MANY = RANDOM.integers(300, size=len(X))


def classifier(**parameters):
    return RandomForestClassifier(3, random_state=0, **{"n_jobs": 1, "memory_budget": "2GB"} | parameters)


def regressor(**parameters):
    return RandomForestRegressor(3, random_state=0, **{"n_jobs": 1, "memory_budget": "2GB"} | parameters)


def notes(part):
    text = pd.array([f"{part}-{row}-" + "x" * 2000 for row in range(1000)], TEXT_DTYPE)
    return pd.DataFrame({"x": np.arange(1000.0), "note": text, "y": np.arange(1000) % 2})


def lazy_notes():
    return dd.from_map(notes, range(20), meta=notes(0)[:0])


JOBS = {
    "two classes": lambda: (classifier(), X, Y > 0),
    "two threads": lambda: (classifier(n_jobs=2), X, Y > 0),
    "regression": lambda: (regressor(), X.astype("f8"), Y),
    "shallow": lambda: (regressor(max_depth=3), X, Y),
    "cut back": lambda: (regressor(max_leaf_nodes=50), X, Y),
    "lazy": lambda: (classifier(), da.from_array(X, 5000) + 1, da.from_array(Y, 7000) > 0),
    "small budget": lambda: (regressor(memory_budget="7MB"), X, Y),
    "many classes": lambda: (classifier(), X, MANY),
    "many classes out of bag": lambda: (classifier(max_depth=4, oob_score=True), X, MANY),
    "many classes on a budget": lambda: (classifier(max_depth=4, oob_score=True, memory_budget="48MB"), X, MANY),
    "many lazy classes": lambda: (classifier(max_depth=4, oob_score=True), da.from_array(X), da.from_array(MANY)),
    "many classes in a frame": lambda: (
        classifier(),
        dd.from_pandas(pd.DataFrame({"x": Y, "y": MANY}), 3),
        "y",
    ),
    "many categories": lambda: (classifier(), pd.DataFrame({"c": pd.Categorical(np.arange(len(X)) % 3000)}), MANY),
    "long text": lambda: (classifier(), pd.concat(map(notes, range(10))), "y"),
    "long groups": lambda: (classifier(memory_budget="20MB"), pd.concat(map(notes, range(10))), "y", None, "note"),
    "lazy long text": lambda: (classifier(memory_budget="200MB"), lazy_notes(), "y"),
}


@pytest.mark.parametrize("name", JOBS)
def test_the_plan_bounds_the_measured_memory_closely(name):
    forest, *data = JOBS[name]()
    _, peak = peak_of(lambda: forest.fit(*data).n_features_in_)
    assert peak <= forest.plan(*data).peak_memory <= 5 * peak


def test_a_plan_reads_the_labels_of_an_array_and_not_its_features():
    reads = []
    lazy = da.from_array(X, 5000).map_blocks(lambda rows: reads.append(1) or rows, meta=X[:0])
    few, many = (classifier().plan(lazy, da.from_array(y, 7000)) for y in (Y > 0, MANY))
    assert (few.n_rows, reads) == (len(X), [])
    assert many.peak_memory > few.peak_memory


BUDGET = 20_000_000
ALL_VOTES = len(X) * 300 * 8
USES = {  # and the size of their results
    "predict": (lambda forest: forest.predict(X), 0),
    "predict_proba": (lambda forest: forest.predict_proba(X), ALL_VOTES),
    "predict_frame": (lambda forest: forest.predict_frame(pd.DataFrame(X), proba=True), ALL_VOTES),
    "evaluate": (lambda forest: forest.evaluate(X, MANY), 0),
    "lazy predict": (lambda forest: forest.predict(da.from_array(X)).compute(), 0),
    "lazy predict_proba": (lambda forest: forest.predict_proba(da.from_array(X)).max(axis=1).compute(), 0),
    "lazy evaluate": (lambda forest: forest.evaluate(da.from_array(X), da.from_array(MANY)), 0),
}


@pytest.mark.parametrize("name", USES)
def test_many_classes_keep_to_the_budget(name):
    use, result_bytes = USES[name]
    forest = classifier().fit(X[:3000], MANY[:3000]).set_params(memory_budget=BUDGET)
    _, peak = peak_of(lambda: use(forest) is None)
    assert peak - result_bytes < BUDGET < ALL_VOTES / 3


def test_batches_of_a_block_give_the_results_of_the_whole():
    ample = classifier().fit(X[:3000], MANY[:3000])
    expected = ample.predict(X), ample.evaluate(X, MANY).log_loss
    small, lazy = ample.set_params(memory_budget=BUDGET), da.from_array(X)
    np.testing.assert_array_equal(small.predict(lazy), expected[0])
    np.testing.assert_array_equal(small.predict_proba(lazy).argmax(axis=1), expected[0])
    assert small.evaluate(lazy, MANY).log_loss == pytest.approx(expected[1], rel=1e-12)


@pytest.mark.parametrize("lazy", [False, True])
def test_long_text_keeps_to_the_budget(lazy):
    frame = lazy_notes() if lazy else lazy_notes().compute()
    _, peak = peak_of(lambda: classifier(memory_budget=BUDGET).fit(frame, "y").score(frame, "y"))
    assert peak < BUDGET


def test_a_fit_inside_a_task_budgets_for_its_share_of_the_worker():
    def budget():
        return RandomForestRegressor().plan(da.zeros((10**6, 6), chunks=10**4), da.zeros(10**6)).memory_budget

    with local_cluster(1, threads_per_worker=2, memory_limit="2GB") as cluster, Client(cluster) as client:
        whole, share = budget(), client.submit(budget).result()
    assert whole < 0.8 * 2e9
    assert share == pytest.approx(whole / 2, rel=0.2)
