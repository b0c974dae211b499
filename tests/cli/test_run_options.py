"""--wait-for-workers holds a command back until its cluster is there, and gives up with a message if it never is."""

import logging
import socket
import threading

import pytest
from click.testing import CliRunner

from dask_frf.cli import commands
from dask_frf.runtime.cluster import local_cluster, wait_for_workers


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text("size,weight\n1,2\n3,4\n")
    yield lambda flags: CliRunner().invoke(commands, f"convert table.csv table.zarr {flags}", catch_exceptions=False)
    logging.disable(logging.NOTSET)


@pytest.fixture
def cluster():
    with local_cluster(1, processes=False, threads_per_worker=1) as cluster:
        yield cluster


def test_the_wait_ends_when_the_last_worker_joins(cluster):
    late = threading.Timer(0.5, cluster.scale, [7])  # more than the five that a scheduler lists by default
    late.start()
    wait_for_workers(cluster.scheduler_address, 7, 120)
    assert len(cluster.scheduler.workers) == 7


def test_a_command_runs_once_its_workers_are_there(convert, cluster):
    result = convert(f"--scheduler {cluster.scheduler_address} --wait-for-workers 1")
    assert result.exit_code == 0 and "2 rows" in result.stdout


def test_too_few_workers_are_counted_in_the_error(convert, cluster, tmp_path):
    result = convert(f"--scheduler {cluster.scheduler_address} --wait-for-workers 2 --wait-timeout 3")
    assert result.exit_code == 1 and "Only 1 of 2 workers joined" in result.stderr
    assert not (tmp_path / "table.zarr").exists()


def test_a_scheduler_that_never_starts_is_named_in_the_error(convert):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        result = convert(f"--scheduler {address} --wait-for-workers 2 --wait-timeout 1")
    assert result.exit_code == 1 and f"No scheduler answered at {address} within 1 s" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"), [("--wait-for-workers 2", "needs --scheduler"), ("--wait-timeout 5", "needs --wait-for")]
)
def test_a_flag_that_would_do_nothing_is_refused(flags, message, convert):
    result = convert(flags)
    assert result.exit_code == 2 and message in result.stderr
