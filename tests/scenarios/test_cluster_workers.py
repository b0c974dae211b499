"""Workers come and go, and the forest is that of an undisturbed fit."""

import os
import signal
import subprocess
import sys
import threading

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from dask.utils import key_split
from distributed import Client, WorkerPlugin

from dask_frf import RandomForestClassifier
from dask_frf.runtime import cluster as cluster_module
from dask_frf.runtime.cluster import local_cluster
from dask_frf.storage.folder import StoreError
from tests.forests import assert_same_forest, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
X, Y, _ = mixed_table(3000)
FRAME = X.assign(y=Y)


def forest(**parameters):
    return RandomForestClassifier(4, oob_score=True, random_state=0, **parameters)


class Killer(WorkerPlugin):
    """`kill -9`s the worker that first starts a task of each name."""

    def __init__(self, names, folder):
        self.names, self.folder = names, folder

    def transition(self, key, start, finish, **_):
        if finish == "executing" and key_split(key) in self.names:
            try:
                (self.folder / key_split(key)).touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("plan", "phases"),
    [
        (
            {"chunk_rows": 500},
            [
                "summarize",
                "bin",
                "category-sums",
                "histograms",
                "combine",
                "choose-splits",
                "shuffle",
                "subtree",
                "out-of-bag",
            ],
        ),
        (
            {"table_in_memory": True, "forest_in_memory": True, "trunk": False},
            ["join-bins", "binned-table", "tree", "out-of-bag"],
        ),
    ],
    ids=["out of core", "in memory"],
)
def test_a_worker_is_killed_in_each_phase(plan, phases, planned, tmp_path, monkeypatch):
    with planned(**plan):
        undisturbed = forest().fit(FRAME, "y")
        monkeypatch.setattr(cluster_module, "_LARGEST_LITERAL", 2000)  # so that shared values are sent ahead
        with local_cluster(2, threads_per_worker=1) as cluster, Client(cluster) as client:
            client.register_plugin(Killer(phases, tmp_path))
            disturbed = forest().fit(dd.from_pandas(FRAME, 5), "y")
    assert {path.name for path in tmp_path.iterdir()} == set(phases)
    assert_same_forest(undisturbed, disturbed)
    assert disturbed.oob_score_ == undisturbed.oob_score_


def test_cold_workers_arrive_after_the_fit_has_started_and_compile_at_once(tmp_path):
    numbers = X.select_dtypes("number").to_numpy()
    expected = forest().fit(numbers, Y)
    with local_cluster(0, threads_per_worker=1, env={"NUMBA_CACHE_DIR": str(tmp_path)}) as cluster, Client(cluster):
        arrivals = [threading.Timer(delay, cluster.scale, [workers]) for delay, workers in ((0.5, 2), (4, 3))]
        for arrival in arrivals:
            arrival.start()
        assert_same_forest(expected, forest().fit(da.from_array(numbers, (300, -1)), Y))
        arrivals[-1].join()
        cluster.wait_for_workers(3)
    assert list(tmp_path.rglob("subtree.grow_subtree*.nbc"))


def test_with_nowhere_to_cache_kernels_they_still_compile():
    script = """
import tempfile
def refuse(*args, **kwargs):
    raise PermissionError("read-only file system")
tempfile.TemporaryFile = refuse  # which is how Numba tries a folder; root could write to any
from dask_frf.kernels import hashing
print(type(hashing._derive_range._cache).__name__, len(set(hashing.derive_range(0, 0, 5))))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "NullCache 5\n"


def test_a_work_dir_that_a_worker_cannot_see_is_refused_before_the_data_is_read(client):
    unread = da.from_array(np.ones((10, 2))).map_blocks(lambda x: 1 / 0, meta=np.ones((0, 2)))
    with pytest.raises(StoreError, match=r"tcp://127.0.0.1:\d+ cannot see .* Set work_dir"):
        forest(work_dir="memory://only-here").fit(unread, np.arange(10))


def test_fits_inside_tasks_do_not_deadlock(client):
    def score(depth):
        return forest(max_depth=depth).fit(dd.from_pandas(FRAME, 3), "y").oob_score_

    depths = [2, 3, 4, 5]
    assert client.gather(client.map(score, depths)) == [
        forest(max_depth=depth).fit(X, Y).oob_score_ for depth in depths
    ]


def test_over_thousands_of_chunks_the_model_is_sent_once(client):
    rows = da.random.default_rng(0).normal(size=(2000 * 20, 3), chunks=(20, 3))
    train = np.random.default_rng(0).normal(size=(40_000, 3))
    model = RandomForestClassifier(30, random_state=0).fit(train, np.arange(len(train)) % 2)
    predicted = model.predict_proba(rows)
    assert model.forest_.trees.nodes.nbytes > 4e6
    assert len(predicted.dask) <= 4 * rows.npartitions + 2
    assert [key_split(key) for key in client.futures] == ["forest"]
    assert predicted.chunks[0] == rows.chunks[0]
    assert predicted.sum().compute() == pytest.approx(len(rows))


def test_a_lazy_prediction_outlives_every_worker_that_had_the_forest(monkeypatch):
    monkeypatch.setattr(cluster_module, "_LARGEST_LITERAL", 2000)
    model = forest().fit(X, Y)
    with local_cluster(1, threads_per_worker=1) as cluster, Client(cluster) as client:
        predicted = model.predict_proba(dd.from_pandas(X, 3))
        predicted.compute()
        assert [key_split(key) for key in client.futures if "forest" in key] == ["forest"]
        os.kill(*client.run(os.getpid).values(), signal.SIGKILL)
        np.testing.assert_array_equal(predicted.compute(), model.predict_proba(X))


def test_workers_import_neither_scikit_learn_nor_pandas_for_arrays(planned):
    with local_cluster(1, threads_per_worker=1) as cluster, Client(cluster) as client, planned():
        lazy = da.from_array(X.select_dtypes("number").to_numpy(), (1000, -1))
        forest().fit(lazy, Y).predict(lazy).compute()
        (modules,) = client.run(eval, "list(__import__('sys').modules)").values()
    # Older releases of dask.array import xarray if it is installed, and so pandas.
    dasks_own = subprocess.check_output(
        [sys.executable, "-c", "import sys, dask.array; print(*sys.modules)"], text=True
    )
    assert not {"sklearn", "pandas"} & (set(modules) - set(dasks_own.split()))
