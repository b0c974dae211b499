"""Measure how much memory a process may use for data, and how many tasks share it."""

import math
import os
import socket
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
import psutil
from dask.utils import format_bytes, parse_bytes

from dask_frf.runtime.dask_internals import current_worker, memory_limit_of, thread_count_of, usable_memory
from dask_frf.runtime.runner import Runner

if TYPE_CHECKING:
    from distributed import Worker

SMALL_JOB = 128 << 20  # Work of fewer bytes is not worth measuring a limit for. The imports alone take more.
_WORKER_OVERHEAD = 300 << 20  # the bytes of imports and compiled kernels, counted even before they are loaded
_USABLE_SHARE = 0.8  # of a machine's free memory, or of the limit of a worker that never pauses


class Resources(NamedTuple):
    """The memory and the threads that some work may use."""

    budget: int  # bytes, in the process that has the fewest
    threads: int  # tasks that may run at once in one process
    cores: int  # tasks that may run at once in all


class _WorkerReport(NamedTuple):
    host: str
    pid: int
    threads: int
    free_bytes: int | None  # under the worker's memory limit, or None if it has none
    machine_free_bytes: int


class BudgetError(ValueError):
    """The work cannot be done in the memory allowed."""

    @classmethod
    def needing(cls, needed: int, budget: int, what: str, remedy: str = "") -> BudgetError:
        """Make an error that says how many bytes `what` needs, and what else the user could do."""
        alternative = f", or {remedy}" if remedy else ""
        return cls(
            f"The memory budget of {format_bytes(max(budget, 0))} per process is too small for {what}. "
            f"Set memory_budget to at least {needed} bytes ({format_bytes(needed)}), with workers that have "
            f"that much to spare{alternative}."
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
    """Measure what a runner's tasks may use. The budget is what the user `asked` for, or else what is free.

    `job_bytes` is a generous guess at what the work would take if it were all held in memory.
    """
    if not runner.remote:
        budget = _free_bytes_here(job_bytes) if asked is None else asked
        return Resources(budget, threads=runner.threads, cores=runner.threads)

    workers: list[_WorkerReport] = list(runner.everywhere(_report_on).values())
    threads_by_process: Counter[tuple[str, int]] = Counter()
    for worker in workers:
        threads_by_process[worker.host, worker.pid] += worker.threads
    processes_by_host = Counter(host for host, _ in threads_by_process)

    def free_bytes_of(worker: _WorkerReport) -> int:
        if worker.free_bytes is None:
            return worker.machine_free_bytes // processes_by_host[worker.host]
        return worker.free_bytes

    budget = min(map(free_bytes_of, workers)) if asked is None else asked
    return Resources(budget, threads=max(threads_by_process.values()), cores=threads_by_process.total())


def _free_bytes_here(job_bytes: float) -> int:
    """Return what this process may use. A task gets one thread's share of its worker, as others may be fitting too."""
    dask_worker = current_worker()
    if dask_worker is None:
        return _machine_free_bytes(job_bytes)
    worker = _report_on(dask_worker)
    free_bytes = worker.machine_free_bytes
    if worker.free_bytes is not None:
        free_bytes = min(free_bytes, worker.free_bytes)
    return free_bytes // worker.threads


def _machine_free_bytes(job_bytes: float = math.inf) -> int:
    free_bytes = psutil.virtual_memory().available
    if job_bytes > SMALL_JOB:  # This imports distributed, which would take longer than a small job.
        free_bytes = min(free_bytes, usable_memory() - _resident_bytes())
    return int(_USABLE_SHARE * free_bytes)


def _report_on(dask_worker: "Worker") -> _WorkerReport:
    """Describe the worker of this process. `Client.run` fills in an argument of this name."""
    free_bytes = None
    if limit := memory_limit_of(dask_worker):
        pause_share = dask.config.get("distributed.worker.memory.pause") or _USABLE_SHARE
        free_bytes = int(limit * pause_share) - max(_WORKER_OVERHEAD, _resident_bytes())
    return _WorkerReport(
        host=socket.gethostname(),
        pid=os.getpid(),
        threads=thread_count_of(dask_worker),
        free_bytes=free_bytes,
        machine_free_bytes=_machine_free_bytes(),
    )


def _resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)
