"""A fit stops, and what it leaves in `work_dir` helps the next and never misleads it."""

import errno
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import dask.dataframe as dd
import numpy as np
import pytest

from dask_frf import RandomForestClassifier, load
from dask_frf.storage import heartbeat
from dask_frf.storage.chunked_array import ChunkedArray
from dask_frf.storage.folder import StoreError
from dask_frf.training.scratch.checkpoints import Checkpoints
from dask_frf.training.spec import ForestSpec
from tests.forests import assert_same_forest, mixed_table

X, Y, _ = mixed_table(2000)


def forest(work_dir=None, **parameters):
    return RandomForestClassifier(**{"n_estimators": 6, "n_jobs": 1, "random_state": 0} | parameters, work_dir=work_dir)


def interrupt(estimator, after_trees, y=Y):
    write, written = Checkpoints.write, []

    def write_then_stop(*args):
        write(*args)
        written.append(1)
        if len(written) == after_trees:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "write", write_then_stop)
        estimator.fit(X, y)


def test_a_smaller_fit_leaves_the_other_finished_trees(tmp_path):
    interrupt(forest(tmp_path), after_trees=4)
    assert forest(tmp_path, n_estimators=2).fit(X, Y).report_.resumed_trees == 2
    assert forest(tmp_path).fit(X, Y).report_.resumed_trees == 4
    assert not list(tmp_path.iterdir())


def test_a_fit_that_wakes_while_another_resumes_keeps_its_folder(tmp_path, monkeypatch):
    interrupt(forest(tmp_path), after_trees=4)
    (folder,) = tmp_path.iterdir()
    write = Checkpoints.write
    monkeypatch.setattr(Checkpoints, "write", lambda *args: ((folder / "alive").write_text("1"), write(*args)))
    assert forest(tmp_path).fit(X, Y).report_.resumed_trees == 4
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("parameters", [{}, {"max_leaf_nodes": 30}])
@pytest.mark.parametrize(("first", "second"), [(False, False), (True, True), (True, False)])
def test_finished_trees_are_not_grown_again(first, second, parameters, planned, tmp_path, monkeypatch):
    (tmp_path / "mine.txt").write_text("mine")
    with planned(wave_trees=2) if first else nullcontext():
        interrupt(forest(tmp_path, **parameters), after_trees=2)
        interrupt(forest(tmp_path, **parameters), after_trees=4)  # two of them copied
    assert not list(tmp_path.glob("*/b[iu]*"))  # no bins or buckets

    expected, grown, tree_inputs = forest(**parameters).fit(X, Y), set(), ForestSpec.tree_inputs
    monkeypatch.setattr(ForestSpec, "tree_inputs", lambda *args: grown.add(args[1].tree) or tree_inputs(*args))
    with planned(wave_trees=2) if second else nullcontext():
        resumed = forest(tmp_path, **parameters).fit(X, Y)
    assert_same_forest(expected, resumed)
    assert (resumed.report_.resumed_trees, len(grown)) == (4, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_drawn_seed_is_taken_up_again(tmp_path):
    interrupt(forest(tmp_path, random_state=None), after_trees=3)
    resumed = forest(tmp_path, random_state=None).fit(X, Y)
    assert resumed.report_.resumed_trees == 3
    assert_same_forest(resumed, forest(random_state=resumed.seed_).fit(X, Y))
    assert forest(tmp_path, random_state=None).fit(X, Y).seed_ != resumed.seed_


@pytest.mark.parametrize(
    ("parameters", "y"),
    [
        ({"max_depth": 5}, Y),
        ({"random_state": 1}, Y),
        ({"ccp_alpha": 0.01}, Y),
        ({}, np.append(Y[:-1], (Y[-1] + 1) % 3)),
    ],
)
def test_other_parameters_or_data_reuse_nothing_and_destroy_nothing(parameters, y, tmp_path):
    interrupt(forest(tmp_path), after_trees=3)
    other = forest(tmp_path, **parameters).fit(X, y)
    assert other.report_.resumed_trees == 0
    assert_same_forest(other, forest(**parameters).fit(X, y))
    assert forest(tmp_path).fit(X, Y).report_.resumed_trees == 3


def test_damaged_trees_are_grown_again(tmp_path):
    interrupt(forest(tmp_path), after_trees=4)
    next(tmp_path.glob("*/done/*-0")).write_bytes(b"PK cut short")
    max(tmp_path.glob("*/trees/nodes/c.*"), key=lambda path: int(path.name.split(".")[1])).unlink()
    resumed = forest(tmp_path).fit(X, Y)
    assert resumed.report_.resumed_trees == 2
    assert_same_forest(resumed, forest().fit(X, Y))


def test_fits_at_once_in_one_work_dir_keep_apart(planned, tmp_path):
    def fit(delay, seed):
        time.sleep(delay)
        return forest(tmp_path, random_state=seed).fit(X, Y)

    with planned(), ThreadPoolExecutor(3) as pool:
        together = list(pool.map(fit, [0, 0.1, 0.2], [0, 0, 1]))
    for each in together:
        assert_same_forest(each, forest(random_state=each.seed_).fit(X, Y))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_command_continues(stop, tmp_path, monkeypatch, _cluster):
    table = X.assign(y=Y)
    table.to_parquet(tmp_path / "table.parquet")
    line = "train table.parquet --target y --task classification --model model --trees 300 --no-oob --work-dir"
    command = [sys.executable, "-m", "dask_frf", *line.split(), tmp_path / "work"]
    with subprocess.Popen([*command, "--scheduler", _cluster.scheduler_address], cwd=tmp_path) as first:
        while len(finished := list(tmp_path.glob("work/*/done/*[0-9]"))) < 5:
            assert first.poll() is None
            time.sleep(0.01)
        first.send_signal(stop)
    assert not (tmp_path / "model").exists()

    monkeypatch.setattr(heartbeat, "_PATIENCE", 3)
    resumed = RandomForestClassifier(300, work_dir=tmp_path / "work").fit(table, "y")
    assert resumed.report_.resumed_trees >= len(finished)
    assert_same_forest(resumed, RandomForestClassifier(300, random_state=resumed.seed_).fit(table, "y"))


@pytest.mark.parametrize("on_a_cluster", [False, True])
def test_an_error_in_a_task_leaves_no_files(on_a_cluster, planned, tmp_path, monkeypatch, request):
    client = request.getfixturevalue("client") if on_a_cluster else None
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def fail_while_binning(part, partition_info):
        if partition_info["number"] == 3 and list(tmp_path.glob("*/bins")):
            raise RuntimeError("the source broke")
        return part

    source = dd.from_pandas(X.assign(y=Y), 8)
    with planned(), pytest.raises(RuntimeError, match="the source broke"):
        forest(n_jobs=2).fit(source.map_partitions(fail_while_binning, meta=source._meta), "y")
    assert client is None or client.submit(abs, -1).result() == 1
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_says_so(planned, tmp_path, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    forest().fit(X, Y).save(tmp_path / "model")
    with planned():
        with monkeypatch.context() as patch, pytest.raises(StoreError, match=r"needs at least .* Set work_dir"):
            patch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(10**9, 10**9, 1000))
            forest(tmp_path).fit(X, Y)
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="is full"):
            patch.setattr(ChunkedArray, "write", full)
            forest(tmp_path).fit(X, Y)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert_same_forest(load(tmp_path / "model"), forest().fit(X, Y))
