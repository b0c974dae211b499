"""Run tasks on the current Dask client or, without one, on threads in this process."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dask.local
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from dask.task_spec import GraphNode

from dask_frf.runtime.progress import Phase, progress
from dask_frf.runtime.tasks import graph_of, literal
from dask_frf.runtime.threads import run_on_threads


class Runner:
    """Dask's threads. A `Cluster` does the same things on workers."""

    remote = False

    def __init__(self, threads: int, verbose: bool = False) -> None:
        self.threads = threads  # in this process
        self.verbose = verbose
        self.seconds: dict[str, float] = {}  # by phase, with the passes or waves of one added up

    @property
    def local(self) -> "Runner":
        """For work on what this process already holds."""
        runner = Runner(self.threads, self.verbose)
        runner.seconds = self.seconds
        return runner

    @property
    def for_lazy_results(self) -> "Runner":
        """Dask computes those with its own number of threads, which all share the budget."""
        if self.remote or current_worker() is not None:
            return self
        return Runner(dask.config.get("num_workers", None) or CPU_COUNT, self.verbose)

    @contextmanager
    def phase(self, phase: Phase | str, steps: int) -> Iterator[Callable[[int], Any]]:
        """Time some work and show its progress. Work without a name is neither timed nor shown."""
        phase = Phase(phase) if isinstance(phase, str) else phase
        start = time.perf_counter()
        with progress(phase, steps, self.verbose) as advance:
            yield advance
        if phase.name:
            self.seconds[phase.name] = self.seconds.get(phase.name, 0.0) + time.perf_counter() - start

    def share(self, name: str, value: Any) -> Any:
        """Make a value of ours available to tasks, as a dependency that travels once to each worker."""
        return self.share_each(name, [value])[0]

    def share_each(self, name: str, values: Sequence[Any]) -> list[Any]:
        return [literal(name, value) for value in values]

    def keep(
        self, name: str, pairs: Sequence[Delayed], phase: Phase | str, steps: Sequence[Delayed] = ()
    ) -> tuple[list[Any], list[Any]]:
        """Compute pairs of things: the first of each for later tasks to depend on, and the second for us."""
        kept, ours = zip(*self.compute(pairs, phase, steps), strict=True)
        return self.share_each(name, kept), list(ours)

    def everywhere(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Call a function once in each worker, and return its results by the worker's address."""
        return {"this process": function()}

    def compute(self, tasks: Sequence[Delayed], phase: Phase | str = "", steps: Sequence[Delayed] = ()) -> list[Any]:
        """Return the results. Progress counts the `steps` that lead to them, or else the tasks themselves."""
        graph, keys = graph_of(tasks), [each.key for each in tasks]
        counted = {each.key for each in steps or tasks}
        with self.phase(phase, len(counted)) as advance:
            alone = len(counted) == 1 and len(graph) < 8
            if alone and all(isinstance(node, GraphNode) for node in graph.values()):  # scheduling would take longer
                results: dict[Any, Any] = {}
                return [_evaluate(key, graph, results) for key in keys]

            def on_finish(key: Any, *_: Any) -> None:
                advance(key in counted)

            if alone or self.threads == 1:
                return list(dask.local.get_sync(graph, keys, callbacks=[(None, None, None, on_finish, None)]))
            return run_on_threads(graph, keys, self.threads, on_finish)


def _evaluate(key: Any, graph: dict[Any, GraphNode], results: dict[Any, Any]) -> Any:
    if key not in results:
        results[key] = graph[key]({each: _evaluate(each, graph, results) for each in graph[key].dependencies})
    return results[key]


def current_worker() -> Any:
    """Return the Dask worker whose task this thread is running, or None."""
    distributed = sys.modules.get("distributed")
    state = distributed and getattr(distributed.worker.thread_state, "execution_state", None)
    return state["worker"] if state else None


def current_runner(n_jobs: int | None = None, verbose: bool = False) -> Runner:
    """The current client, if there is one. `n_jobs` sets this process's threads, as in scikit-learn."""
    threads = CPU_COUNT if n_jobs is None else n_jobs if n_jobs > 0 else max(CPU_COUNT + 1 + n_jobs, 1)
    distributed = sys.modules.get("distributed")  # no client can exist until it is imported, which is slow
    if distributed is None:
        return Runner(threads, verbose)
    if current_worker() is not None:
        return Runner(1, verbose)  # inside a task, where waiting for other tasks could deadlock
    from dask_frf.runtime.cluster import Cluster

    try:
        return Cluster(distributed.default_client(), threads, verbose)
    except ValueError:
        return Runner(threads, verbose)
