import os
import signal
import time

import numpy as np
import pytest
from distributed import Client, wait

from dask_frf.runtime.cluster import Cluster, local_cluster
from dask_frf.runtime.current_runner import current_runner
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task


def test_the_current_client_is_used_except_inside_a_task(client):
    assert isinstance(current_runner(), Cluster)
    assert client.submit(lambda: (type(current_runner()), current_runner().threads)).result() == (Runner, 1)


def test_tasks_that_need_only_shared_values_may_start_on_any_worker(client):
    runner = current_runner()
    shared = runner.share("values", np.ones(1_000_000))
    wait(shared)
    processes = runner.compute([task("where", lambda _: time.sleep(0.05) or os.getpid(), shared) for _ in range(2)])
    assert len(set(processes)) == 2


def test_an_error_cancels_the_other_tasks_and_waits_for_those_that_have_started(client, tmp_path):
    def slow(k):
        (tmp_path / f"started-{k}").touch()
        time.sleep(0.5)
        if k == min(int(path.name[8:]) for path in tmp_path.glob("started-*")):
            raise ZeroDivisionError
        time.sleep(0.5)
        (tmp_path / f"ended-{k}").touch()

    with pytest.raises(ZeroDivisionError):
        current_runner().compute([task("slow", slow, k) for k in range(200)])
    seen = sorted(tmp_path.iterdir())
    assert client.gather(client.map(time.sleep, [1, 1], pure=False)) == [None, None]
    assert sorted(tmp_path.iterdir()) == seen
    assert len(seen) < 20


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_large_shared_value_outlives_its_worker(when, tmp_path):
    def total(values, k):
        if when == "during" and k == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return values.sum() + k

    with local_cluster(1, threads_per_worker=1) as cluster, Client(cluster) as client:
        runner = current_runner()
        shared = runner.share("values", np.ones(1_000_000))
        if when == "before":
            wait(shared)
            os.kill(*client.run(os.getpid).values(), signal.SIGKILL)
            while shared.status == "finished":
                time.sleep(0.01)
        assert runner.compute([task("total", total, shared, k=k) for k in range(6)]) == list(range(10**6, 10**6 + 6))
