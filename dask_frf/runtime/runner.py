"""Run tasks on the current Dask client or, without one, on threads in this process."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask.local
import dask.threaded
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.system import CPU_COUNT

from dask_frf.runtime.progress import progress
from dask_frf.runtime.tasks import graph_of, task

_LARGEST_LITERAL = 2 << 20


class Runner:
    """Dask's threads. A `Cluster` does the same things on workers."""

    def __init__(self, threads: int, verbose: bool = False) -> None:
        self.threads = threads  # in this process
        self.verbose = verbose

    @property
    def local(self) -> "Runner":
        """For work on what this process already holds."""
        return Runner(self.threads, self.verbose)

    def share(self, name: str, value: Any) -> Any:
        """Make a value of ours available to tasks, as a dependency that travels once to each worker."""
        return self.share_each(name, [value])[0]

    def share_each(self, name: str, values: Sequence[Any]) -> list[Any]:
        return [task(name, _identity, value=value) for value in values]

    def keep(self, name: str, result: Delayed, phase: str, steps: Sequence[Delayed]) -> Any:
        """Compute a result for later tasks to depend on."""
        return self.share(name, self.compute([result], phase, steps)[0])

    def everywhere(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Call a function once in each worker, and return its results by the worker's address."""
        return {"this process": function()}

    def compute(self, tasks: Sequence[Delayed], phase: str = "", steps: Sequence[Delayed] = ()) -> list[Any]:
        """Return the results. Progress counts the `steps` that lead to them, or else the tasks themselves."""
        graph, keys = graph_of(tasks), [each.key for each in tasks]
        counted = {each.key for each in steps or tasks}
        with progress(phase, len(counted), self.verbose) as advance:
            callbacks = [(None, None, None, lambda key, *_: advance(key in counted), None)]
            if self.threads == 1 or (len(counted) == 1 and len(graph) < 8):
                return list(dask.local.get_sync(graph, keys, callbacks=callbacks))
            # Leaving the pool waits for running tasks, so none is still writing when a failed fit cleans up.
            with ThreadPoolExecutor(self.threads) as pool:
                return list(dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks))


class Cluster(Runner):
    """The workers of a `distributed.Client`."""

    def __init__(self, client: Any, threads: int, verbose: bool = False) -> None:
        super().__init__(threads, verbose)
        self.client = client

    def share_each(self, name: str, values: Sequence[Any]) -> list[Any]:
        small = super().share_each(name, values)
        if sizeof(values) < _LARGEST_LITERAL:
            return small  # the scheduler keeps these, so they outlive any worker
        futures = self.client.scatter({each.key: value for each, value in zip(small, values, strict=True)})
        return [futures[each.key] for each in small]

    def keep(self, name: str, result: Delayed, phase: str, steps: Sequence[Delayed]) -> Any:
        return self._run([result], phase, steps, fetch=lambda future: future)[0]

    def everywhere(self, function: Callable[..., Any]) -> dict[str, Any]:
        # A task waits for the first worker, and makes an adaptive cluster start one.
        self.compute([task("wait-for-a-worker", _identity, value=None)])
        return dict(self.client.run(function))

    def compute(self, tasks: Sequence[Delayed], phase: str = "", steps: Sequence[Delayed] = ()) -> list[Any]:
        return self._run(tasks, phase, steps, fetch=lambda future: future.result())

    def _run(self, tasks: Sequence[Delayed], phase: str, steps: Sequence[Delayed], fetch: Any) -> list[Any]:
        from distributed import as_completed

        results = dict.fromkeys(each.key for each in tasks)
        counted = {each.key for each in (steps if self.verbose and steps else tasks)}
        keys = list({**results, **dict.fromkeys(counted)})
        # Only `arriving` holds the futures, so that workers drop each result once we have seen it.
        arriving = as_completed(self.client.get(graph_of(tasks), keys, sync=False), loop=self.client.loop)
        try:
            with progress(phase, len(counted), self.verbose) as advance:
                for future in arriving:
                    if future.status != "finished":
                        future.result()  # raises the task's own error
                    if future.key in results:
                        results[future.key] = fetch(future)
                    advance(future.key in counted)
        except BaseException:
            self.client.cancel(list(arriving.futures))
            raise
        return [results[each.key] for each in tasks]


def _identity(value: Any) -> Any:
    return value


def current_runner(n_jobs: int | None = None, verbose: bool = False) -> Runner:
    """The current client, if there is one. `n_jobs` sets this process's threads, as in scikit-learn."""
    threads = CPU_COUNT if n_jobs is None else n_jobs if n_jobs > 0 else max(CPU_COUNT + 1 + n_jobs, 1)
    distributed = sys.modules.get("distributed")  # no client can exist until it is imported, which is slow
    if distributed is None:
        return Runner(threads, verbose)
    if getattr(distributed.worker.thread_state, "execution_state", None):
        return Runner(1, verbose)  # inside a task, where waiting for other tasks could deadlock
    try:
        return Cluster(distributed.default_client(), threads, verbose)
    except ValueError:
        return Runner(threads, verbose)
