"""Run a graph on a pool of threads, so that Ctrl-C always stops it cleanly."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

import dask.threaded

_POLL_SECONDS = 0.1  # not every platform interrupts a wait that has no end


def run_on_threads(graph: dict[Any, Any], keys: list[Any], threads: int, on_finish: Callable[..., Any]) -> list[Any]:
    """Return the results of `keys`. No task is running any more when this returns or raises.

    Dask's scheduler gets a thread of its own, which signals do not reach. An interrupt inside it could leave the lock
    of its queue held, and the pool would then wait for ever.
    """
    results: list[Any] = []
    errors: list[BaseException] = []
    running, is_stopped = threading.Lock(), False

    def check_not_stopped(*_: Any) -> None:
        if is_stopped:
            raise CancelledError

    def schedule() -> None:
        callbacks = [(None, None, check_not_stopped, on_finish, None)]
        try:
            with running, ThreadPoolExecutor(threads) as pool:
                results.extend(dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks))
        except BaseException as error:
            errors.append(error)

    scheduler = threading.Thread(target=schedule, name="dask-frf scheduler", daemon=True)
    try:
        scheduler.start()
        while scheduler.is_alive():
            scheduler.join(_POLL_SECONDS)
    finally:
        is_stopped = True
        with running:  # so that no task is still writing when a failed fit cleans up
            pass
    if errors:
        raise errors.pop()
    return results
