"""Run tasks on the current Dask client or, without one, on threads in this process."""

import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import dask.local
import dask.threaded
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.system import CPU_COUNT

from dask_frf.runtime.progress import progress
from dask_frf.runtime.tasks import graph_of, task

_LARGEST_LITERAL = 2 << 20
_ATTEMPTS = 10


class Runner:
    """Dask's threads. A `Cluster` does the same things on workers."""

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

    @contextmanager
    def phase(self, title: str, steps: int) -> Iterator[Callable[[int], Any]]:
        """Time some work and show its progress. A title such as "Trunk, pass 2" belongs to the phase "Trunk"."""
        start = time.perf_counter()
        with progress(title, steps, self.verbose) as advance:
            yield advance
        if name := title.partition(",")[0]:
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start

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
        with self.phase(phase, len(counted)) as advance:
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
        self._scattered: dict[
            Any, tuple[Any, Any]
        ] = {}  # by key: the future, and the value to send again if it is lost

    def share_each(self, name: str, values: Sequence[Any]) -> list[Any]:
        small = super().share_each(name, values)
        if sizeof(values) < _LARGEST_LITERAL:
            return small  # the scheduler keeps these, so they outlive any worker
        futures = self._scatter({each.key: value for each, value in zip(small, values, strict=True)})
        return [futures[each.key] for each in small]

    def _scatter(self, values: dict[Any, Any]) -> dict[Any, Any]:
        for attempt in reversed(range(_ATTEMPTS)):
            self._wait_for_a_worker()
            try:
                futures: dict[Any, Any] = self.client.scatter(values)
                break
            except (OSError, TimeoutError):  # the worker that it was going to has died
                if not attempt:
                    raise
        self._scattered |= {key: (futures[key], value) for key, value in values.items()}
        return futures

    def _wait_for_a_worker(self) -> None:
        """By a task, which also makes an adaptive cluster start one."""
        self.client.submit(_identity, None, key=task("wait-for-a-worker", _identity).key).result()

    def keep(self, name: str, result: Delayed, phase: str, steps: Sequence[Delayed]) -> Any:
        return self._run([result], phase, steps, fetch=lambda future: future)[0]

    def everywhere(self, function: Callable[..., Any]) -> dict[str, Any]:
        answers: dict[str, Any] = {}
        while not answers:
            self._wait_for_a_worker()
            replies = self.client.run(function, on_error="return")
            answers = {worker: reply for worker, reply in replies.items() if not _is_lost_contact(reply)}
        for reply in answers.values():
            if isinstance(reply, BaseException):
                raise reply
        return answers

    def compute(self, tasks: Sequence[Delayed], phase: str = "", steps: Sequence[Delayed] = ()) -> list[Any]:
        return self._run(tasks, phase, steps, fetch=lambda future: future.result())

    def _run(self, tasks: Sequence[Delayed], phase: str, steps: Sequence[Delayed], fetch: Any) -> list[Any]:
        """Dask computes a lost result again, but not what we scattered: it cancels the tasks that needed that."""
        wanted, results = {each.key for each in tasks}, {}
        counted = {each.key for each in (steps if self.verbose and steps else tasks)}
        graph, waiting = graph_of(tasks), dict.fromkeys([*(each.key for each in tasks), *counted])
        with self.phase(phase, len(counted)) as advance:
            for attempt in reversed(range(_ATTEMPTS)):
                try:
                    with closing(self._finished(graph, list(waiting))) as futures:
                        for future in futures:
                            if future.key in wanted:
                                results[future.key] = fetch(future)
                            del waiting[future.key]
                            advance(future.key in counted)
                    break
                except CancelledError:
                    if not (attempt and self._scattered):
                        raise
                    self._scatter_again()
        return [results[each.key] for each in tasks]

    def _finished(self, graph: dict[Any, Any], keys: list[Any]) -> Generator[Any, None, None]:
        from distributed import as_completed

        if not keys:
            return
        # Only `arriving` holds the futures, so that workers drop each result once we have seen it.
        arriving = as_completed(self.client.get(graph, keys, sync=False), loop=self.client.loop)
        try:
            for future in arriving:
                if future.status != "finished":
                    future.result()  # raises the task's own error
                yield future
        finally:
            self.client.cancel(list(arriving.futures))

    def _scatter_again(self) -> None:
        holders = self.client.sync(self.client.scheduler.who_has, keys=list(self._scattered))
        if lost := {key: value for key, (_, value) in self._scattered.items() if not holders.get(key)}:
            self._scatter(lost)


def _is_lost_contact(reply: Any) -> bool:
    from distributed.comm import CommClosedError

    return isinstance(reply, CommClosedError | TimeoutError) or isinstance(
        getattr(reply, "__cause__", None), CommClosedError
    )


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


def local_cluster(workers: int | None = None, **options: Any) -> Any:
    """Worker processes that listen on loopback only. A scheduler runs the code of anyone who can reach it."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, **loopback, **options)
