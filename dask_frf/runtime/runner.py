"""Run tasks on threads in this process, and time the phases of the work. `cluster.py` does the same on workers."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dask
from dask.delayed import Delayed
from dask.task_spec import GraphNode
from dask.typing import Key

from dask_frf.runtime.dask_internals import Graph, current_worker, scheduler_callbacks, usable_cores
from dask_frf.runtime.phase import Phase
from dask_frf.runtime.progress import Advance, progress
from dask_frf.runtime.tasks import graph_of, literal
from dask_frf.runtime.threads import run_on_threads

type Dependency = Any  # a `Delayed` or, on a cluster, perhaps a future. A task that is given one gets its result.

_SMALL_GRAPH = 8  # Scheduling one result from fewer tasks would take longer than the work.


class Runner:
    """A runner for Dask's threads, and the base of `Cluster`."""

    remote = False

    def __init__(self, threads: int, verbose: bool = False) -> None:
        self.threads = threads  # in this process
        self.verbose = verbose
        self.seconds: dict[str, float] = {}  # by phase, with the passes or waves of one added up

    @property
    def local(self) -> Runner:
        """A runner for work on what this process already holds. It adds its times to ours."""
        runner = Runner(self.threads, self.verbose)
        runner.seconds = self.seconds
        return runner

    @property
    def for_lazy_results(self) -> Runner:
        """A runner with as many threads as Dask will compute a lazy result on, since they all share the budget."""
        if self.remote or current_worker() is not None:
            return self
        return Runner(dask.config.get("num_workers", None) or usable_cores(), self.verbose)

    @contextmanager
    def phase(self, phase: Phase | str, steps: int) -> Iterator[Advance]:
        """Time some work and show its progress. Work without a name is neither timed nor shown."""
        phase = Phase(phase) if isinstance(phase, str) else phase
        start = time.perf_counter()
        with progress(phase, steps, self.verbose) as advance:
            yield advance
        if phase.name:
            self.seconds[phase.name] = self.seconds.get(phase.name, 0.0) + time.perf_counter() - start

    def share(self, name: str, value: Any) -> Dependency:
        """Make a value available to tasks, as a dependency that travels once to each worker."""
        return self.share_each(name, [value])[0]

    def share_each(self, name: str, values: Sequence[Any]) -> list[Dependency]:
        """Do as `share` for several values."""
        return [literal(name, value) for value in values]

    def keep(
        self, name: str, pairs: Sequence[Delayed], phase: Phase | str, steps: Sequence[Delayed] = ()
    ) -> tuple[list[Dependency], list[Any]]:
        """Compute tasks that each give a value and a report. Return the values as dependencies, and the reports.

        On a cluster the values stay on their workers.
        """
        results = self.compute(pairs, phase, steps)
        return self.share_each(name, [value for value, _ in results]), [report for _, report in results]

    def everywhere(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Call a function once in each worker, and return its results by the worker's address."""
        return {"this process": function()}

    def compute(self, tasks: Sequence[Delayed], phase: Phase | str = "", steps: Sequence[Delayed] = ()) -> list[Any]:
        """Return the tasks' results. Progress counts the `steps` that lead to them, or else the tasks themselves."""
        graph = graph_of(tasks)
        keys = [each.key for each in tasks]
        counted = {each.key for each in steps or tasks}
        is_small = len(counted) == 1 and len(graph) < _SMALL_GRAPH
        with self.phase(phase, len(counted)) as advance:
            if is_small and all(isinstance(node, GraphNode) for node in graph.values()):
                results: dict[Key, Any] = {}
                return [_run_unscheduled(key, graph, results) for key in keys]

            def count_step(key: Key) -> None:
                if key in counted:
                    advance(1)

            if is_small or self.threads == 1:
                return list(dask.get(graph, keys, callbacks=scheduler_callbacks(after_task=count_step)))
            return run_on_threads(graph, keys, self.threads, count_step)


def _run_unscheduled(key: Key, graph: Graph, results: dict[Key, Any]) -> Any:
    """Compute a key by recursion, and remember it and its inputs in `results`."""
    if key not in results:
        node = graph[key]
        inputs = {each: _run_unscheduled(each, graph, results) for each in node.dependencies}
        results[key] = node(inputs)
    return results[key]
