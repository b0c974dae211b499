"""Choose where tasks run: on the current Dask client or, without one, on threads in this process."""

import sys

from dask_frf.runtime.dask_internals import current_worker, usable_cores
from dask_frf.runtime.runner import Runner


def current_runner(n_jobs: int | None = None, verbose: bool = False) -> Runner:
    """Return a runner for the current client, or else for threads. `n_jobs` sets the threads of this process."""
    threads = _thread_count(n_jobs)
    distributed = sys.modules.get("distributed")  # No client can exist until this is imported, which is slow.
    if distributed is None:
        return Runner(threads, verbose)
    if current_worker() is not None:
        return Runner(1, verbose)  # Inside a task, waiting for other tasks could deadlock.
    from dask_frf.runtime.cluster import Cluster  # This imports distributed.

    try:
        return Cluster(distributed.default_client(), threads, verbose)
    except ValueError:  # There is no client.
        return Runner(threads, verbose)


def _thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs`, where None and -1 mean all the cores, and -2 all but one."""
    if n_jobs is None:
        return usable_cores()
    return n_jobs if n_jobs > 0 else max(usable_cores() + 1 + n_jobs, 1)
