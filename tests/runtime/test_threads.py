"""Ctrl-C stops work on threads, and leaves nothing running."""

import signal
import threading
import time

import pytest

from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.runtime.threads import call_on_threads, run_on_threads


def test_the_scheduler_is_out_of_the_reach_of_signals():
    seen = set()
    graph = {"a": (abs, -1), "b": (abs, -2)}
    assert run_on_threads(graph, ["a", "b"], 2, lambda *_: seen.add(threading.current_thread())) == [1, 2]
    assert len(seen) == 1
    assert threading.current_thread() not in seen


def test_an_error_in_one_call_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        call_on_threads([int, lambda: 1 / 0, int], 2)


@pytest.mark.parametrize(
    "run_all",
    [lambda calls: Runner(2).compute([task("work", call) for call in calls]), lambda calls: call_on_threads(calls, 2)],
    ids=["graph", "calls"],
)
def test_an_interrupt_waits_for_the_running_tasks_and_starts_no_more(run_all):
    started, finished, first, caller = [], [], threading.Lock(), threading.get_ident()

    def work():
        started.append(1)
        if first.acquire(blocking=False):
            signal.pthread_kill(caller, signal.SIGINT)
        time.sleep(0.05)
        finished.append(1)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_all([work] * 500)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert 0 < len(finished) == len(started) < 500
