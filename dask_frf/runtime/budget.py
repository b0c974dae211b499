"""How much memory a process may use for data, and how many tasks share it."""

import math
import os
import socket
from collections import Counter
from typing import Any, NamedTuple

import dask
import psutil
from dask.utils import format_bytes, parse_bytes

from dask_frf.runtime.runner import Runner, current_worker

SMALL_JOB = 128 << 20  # bytes: too few to be worth measuring a limit for; the imports alone take more
_OVERHEAD = 300 << 20  # a worker's imports and compiled kernels, counted even while it is still cold


class Resources(NamedTuple):
    budget: int  # bytes, in the process that has the least
    threads: int  # tasks that may run at once in one process
    cores: int  # tasks that may run at once in all


class _Worker(NamedTuple):
    host: str
    process: int
    threads: int
    room: int | None  # None if it has no memory limit
    machine_room: int


class BudgetError(ValueError):
    """The work cannot be done in the memory allowed."""

    @classmethod
    def needing(cls, needed: int, budget: int, what: str, remedy: str = "") -> "BudgetError":
        return cls(
            f"The memory budget of {format_bytes(max(budget, 0))} per process is too small for {what}. "
            f"Set memory_budget to at least {needed} bytes ({format_bytes(needed)}), with workers that have "
            f"that much to spare{', or ' + remedy if remedy else ''}."
        )


def budget_in_bytes(memory_budget: Any) -> int | None:
    """Read the `memory_budget` parameter."""
    if memory_budget is None:
        return None
    try:
        return int(parse_bytes(memory_budget) if isinstance(memory_budget, str) else memory_budget)
    except ValueError as error:
        raise ValueError(
            f"memory_budget={memory_budget!r} is not a size. Give bytes, or text such as '2GB'."
        ) from error


def resources(runner: Runner, asked: int | None = None, job_bytes: float = math.inf) -> Resources:
    """`job_bytes` is a generous guess at what the work would take if it were all held in memory."""
    if not runner.remote:
        return Resources(_own_room(job_bytes) if asked is None else asked, runner.threads, runner.threads)
    workers = list(runner.everywhere(_describe_worker).values())
    threads: Counter[tuple[str, int]] = Counter()
    for worker in workers:
        threads[worker.host, worker.process] += worker.threads
    processes = Counter(host for host, _ in threads)
    room = min(w.machine_room // processes[w.host] if w.room is None else w.room for w in workers)
    return Resources(room if asked is None else asked, max(threads.values()), threads.total())


def _own_room(job_bytes: float) -> int:
    """Inside a task, that is one thread's share of the worker, whose other threads may be fitting too."""
    if (dask_worker := current_worker()) is None:
        return _machine_room(job_bytes)
    worker = _describe_worker(dask_worker)
    return (worker.machine_room if worker.room is None else min(worker.room, worker.machine_room)) // worker.threads


def _machine_room(job_bytes: float = math.inf) -> int:
    room = psutil.virtual_memory().available
    if job_bytes > SMALL_JOB:  # this import would take longer than a small job
        from distributed.system import MEMORY_LIMIT  # which heeds containers' limits

        room = min(room, MEMORY_LIMIT - psutil.Process().memory_info().rss)
    return int(0.8 * room)


def _describe_worker(dask_worker: Any) -> _Worker:
    limit = dask_worker.memory_manager.memory_limit
    pause = dask.config.get("distributed.worker.memory.pause") or 0.8
    room = int(limit * pause) - max(_OVERHEAD, psutil.Process().memory_info().rss) if limit else None
    return _Worker(socket.gethostname(), os.getpid(), dask_worker.state.nthreads, room, _machine_room())
