"""Run work on a pool of threads, so that Ctrl-C always stops it cleanly.

Python raises KeyboardInterrupt in the main thread, at almost any point. If that thread has just taken the lock of a
queue, a semaphore or a future, the lock stays held. The pool's threads then wait for it for ever, and the main thread
waits for them. So a pool is always driven from a thread of its own, which signals do not reach.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

import dask.threaded
from dask.typing import Key

from dask_frf.runtime.dask_internals import Graph, scheduler_callbacks

_POLL_SECONDS = 0.1  # Not every platform interrupts a wait that has no end.


def run_on_threads(graph: Graph, keys: list[Key], threads: int, on_finish: Callable[[Key], object]) -> list[Any]:
    """Return the results of `keys`. No task is running any more when this returns or raises."""

    def drive(pool: ThreadPoolExecutor, check_not_stopped: Callable[[], None]) -> list[Any]:
        callbacks = scheduler_callbacks(before_task=lambda key: check_not_stopped(), after_task=on_finish)
        return list(dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks))

    return _drive_pool(threads, drive)


def call_on_threads(calls: Iterable[Callable[[], object]], threads: int) -> None:
    """Make calls, several at once. None is running any more when this returns or raises."""

    def drive(pool: ThreadPoolExecutor, check_not_stopped: Callable[[], None]) -> None:
        def make_call(call: Callable[[], object]) -> None:
            check_not_stopped()
            call()

        list(pool.map(make_call, calls))

    _drive_pool(threads, drive)


def _drive_pool[T](threads: int, drive: Callable[[ThreadPoolExecutor, Callable[[], None]], T]) -> T:
    """Return `drive(pool, check_not_stopped)`, from another thread. The check raises once this one is interrupted."""
    results: list[T] = []
    errors: list[BaseException] = []
    running = threading.Lock()
    is_stopped = False

    def check_not_stopped() -> None:
        if is_stopped:
            raise CancelledError

    def run() -> None:
        try:
            with running, ThreadPoolExecutor(threads) as pool:
                results.append(drive(pool, check_not_stopped))
        except BaseException as error:
            errors.append(error)

    driver = threading.Thread(target=run, name="dask-frf scheduler", daemon=True)
    try:
        driver.start()
        while driver.is_alive():
            driver.join(_POLL_SECONDS)
    finally:
        is_stopped = True
        with running:  # Wait, so that nothing is still writing when a failed fit cleans up.
            pass
    if errors:
        raise errors.pop()
    return results.pop()
