"""Run tasks on the workers of a Dask client, any of which may die."""

import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any

from dask.delayed import Delayed
from dask.sizeof import sizeof
from distributed import LocalCluster, as_completed
from distributed.comm import CommClosedError

from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import graph_of, task

_LARGEST_LITERAL = 2 << 20
_ATTEMPTS = 10


class Cluster(Runner):
    """The workers of a `distributed.Client`."""

    remote = True

    def __init__(self, client: Any, threads: int, verbose: bool = False) -> None:
        super().__init__(threads, verbose)
        self.client = client
        # By key: the future, and what it takes to restore it.
        self._scattered: dict[Any, tuple[Any, Any]] = {}
        self._kept: dict[Any, tuple[Any, Delayed]] = {}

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
        self.client.submit(int, key=task("wait-for-a-worker", int).key).result()

    def keep(self, name: str, result: Delayed, phase: str, steps: Sequence[Delayed]) -> Any:
        (future,) = self._run([result], phase, steps, fetch=lambda future: future)
        self._kept[future.key] = future, result
        return future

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
        graph, wanted, results = graph_of(tasks), {each.key for each in tasks}, {}
        counted = {each.key for each in (steps if self.verbose and steps else tasks)}
        waiting = {key: key for key in (*(each.key for each in tasks), *counted)}  # by the name that we ask under
        with self.phase(phase, len(counted)) as advance:
            for attempt in reversed(range(_ATTEMPTS)):
                try:
                    with closing(self._finished(graph, list(waiting))) as futures:
                        for future in futures:
                            if waiting[future.key] in wanted:
                                results[waiting[future.key]] = fetch(future)
                            advance(waiting.pop(future.key) in counted)
                    break
                except CancelledError:
                    if not (attempt and self._scattered):
                        raise
                self._restore()
                waiting = {(key, attempt): key for key in waiting.values()}  # a cancelled name stays cancelled
                graph |= waiting
        return [results[each.key] for each in tasks]

    def _finished(self, graph: dict[Any, Any], keys: list[Any]) -> Generator[Any, None, None]:
        # Only `arriving` holds the futures, so that workers drop each result once we have seen it.
        arriving = as_completed(self.client.get(graph, keys, sync=False), loop=self.client.loop)
        try:
            for future in arriving:
                if future.status != "finished":
                    future.result()  # raises the task's own error
                yield future
        finally:
            if unfinished := list(arriving.futures):
                self.client.cancel(unfinished)
                self._wait_until_idle(graph)

    def _wait_until_idle(self, graph: dict[Any, Any]) -> None:
        """A cancelled task runs on, and might write into a folder after we have removed it."""
        while any(
            isinstance(running, list) and any(key in graph for key in running)
            for running in self.client.run(_running_tasks, on_error="return").values()
        ):
            time.sleep(0.05)

    def _restore(self) -> None:
        """Scatter again what the cluster has lost, and ask again for the kept results that came from it."""
        holders = self.client.sync(self.client.scheduler.who_has, keys=list(self._scattered))
        if lost := {key: value for key, (_, value) in self._scattered.items() if not holders.get(key)}:
            self._scatter(lost)
        for key, (_, result) in self._kept.items():
            self._kept[key] = (
                self.client.get(graph_of([result]) | ({} if key == result.key else {key: result.key}), key, sync=False),
                result,
            )


def _running_tasks(dask_worker: Any) -> list[Any]:
    return [each.key for each in (*dask_worker.state.executing, *dask_worker.state.ready)]


def _is_lost_contact(reply: Any) -> bool:
    """A dead worker refuses the connection. One whose link is cut says nothing, until Dask gives up."""
    if isinstance(reply, OSError) and str(reply).startswith(
        ("Timed out trying to connect", "Timed out during handshake")
    ):
        return True
    return isinstance(reply, CommClosedError | TimeoutError) or isinstance(
        getattr(reply, "__cause__", None), CommClosedError
    )


def local_cluster(workers: int | None = None, **options: Any) -> Any:
    """Worker processes that listen on loopback only. A scheduler runs the code of anyone who can reach it."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, **loopback, **options)
