"""What the client does and sends grows no faster than the chunks."""

import pickle
import tracemalloc
from collections import Counter

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.task_spec import Task
from dask.utils import key_split

from dask_frf import RandomForestClassifier
from dask_frf.inspection import permutation_importance
from dask_frf.runtime import runner
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import graph_of, reduction, task

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


def chunked(kind, n_chunks):
    """Return an X and a y whose chunks end at different rows."""
    X = np.random.default_rng(0).normal(size=(6 * n_chunks, 3))
    y = (X[:, 0] > 0).astype(int)
    if kind == "array":
        return da.from_array(X, (6, -1)), da.from_array(y, 9)
    return dd.from_pandas(pd.DataFrame(X), n_chunks), dd.from_pandas(pd.Series(y), n_chunks * 2 // 3)


def test_a_task_holds_no_copy_of_its_inputs_graphs():
    def bytes_for_a_chunk(n_chunks):
        chunks = da.ones(n_chunks, chunks=1).to_delayed()
        tracemalloc.start()
        merged = reduction("merge", max, [task("part", abs, chunk) for chunk in chunks])
        again = [task("again", abs, merged) for _ in chunks]
        assert len(graph_of(again)) > 3 * n_chunks
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / n_chunks

    assert bytes_for_a_chunk(1200) < 1.5 * bytes_for_a_chunk(150)


def test_a_tasks_own_graph_has_only_what_it_needs():
    """Dask asks for each one's, when it makes a frame of them."""
    last = task("part", abs, (-da.ones(100, chunks=1)).to_delayed()[-1])
    assert len(last.dask) <= 3
    assert last.compute().tolist() == [1]


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_no_task_grows_with_the_chunks_and_their_number_is_in_proportion(kind, planned, monkeypatch):
    def measure(n_chunks):
        graphs, (X, y) = [], chunked(kind, n_chunks)
        monkeypatch.setattr(runner, "graph_of", lambda tasks: graphs.append(graph_of(tasks)) or graphs[-1])
        with planned(forest_in_memory=True, bucket_rows=10**6):
            forest = RandomForestClassifier(8, oob_score=True, n_jobs=1, random_state=0).fit(X, y)
        forest.score(X, y)
        permutation_importance(forest, X, y)
        graphs += [dict(forest.predict(X).dask), dict(forest.oob_decision_function_.dask)]
        nodes = [node for graph in graphs for node in graph.values() if isinstance(node, Task)]
        by_chunk = {"summarize", "bin", "predict", "check-rows", "align-y", "out-of-bag", "merge-scores"}
        assert by_chunk <= {key_split(node.key) for node in nodes}
        return len(nodes), max(len(pickle.dumps(node)) for node in nodes if key_split(node.key) in by_chunk)

    (few, small), (many, large) = measure(30), measure(120)
    assert many < 4.2 * few
    assert large < small + 50


def test_a_chunk_that_is_predicted_alone_takes_one_task():
    X, y = chunked("array", 10)
    names = Counter(map(key_split, RandomForestClassifier(2).fit(X, y).predict(X).dask))
    assert (names["bin"], names["predict"], names["prediction"]) == (0, 10, 0)


def test_a_reduction_keeps_the_order():
    parts = [task("part", list, (k,)) for k in range(23)]
    merged = reduction("merge", lambda *lists: [item for each in lists for item in each], parts)
    assert Runner(2).compute([merged]) == [list(range(23))]
