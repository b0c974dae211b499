"""Run tasks on the workers of a Dask client, any of which may die."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from operator import itemgetter
from typing import Any

import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.typing import Key
from distributed import Client, Future, LocalCluster, as_completed

from dask_frf.runtime.dask_internals import Graph, active_task_keys, is_lost_contact, unfinished_futures
from dask_frf.runtime.fusion import fused_graph_of
from dask_frf.runtime.phase import Phase
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import batches, graph_of, task, unique

_LARGEST_LITERAL = 2 << 20  # the bytes of shared values that are sent again with every graph
_FETCHED_AT_ONCE = 32  # results, which may all pass through the scheduler
_SECONDS_BETWEEN_IDLE_CHECKS = 0.05
_SECONDS_BETWEEN_COUNTS = 0.2


class Cluster(Runner):
    """A runner for the workers of a `distributed.Client`."""

    remote = True

    def __init__(self, client: Client, threads: int, verbose: bool = False) -> None:
        super().__init__(threads, verbose)
        self.client = client

    def share_each(self, name: str, values: Sequence[Any]) -> list[Any]:
        """Send large values now, and once. They go as tasks, since scattered data dies with its workers."""
        literals = super().share_each(name, values)
        if sizeof(values) < _LARGEST_LITERAL:
            return literals
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return list(self.client.get(graph_of(literals), [each.key for each in literals], sync=False))

    def keep(
        self, name: str, pairs: Sequence[Delayed], phase: Phase | str, steps: Sequence[Delayed] = ()
    ) -> tuple[list[Any], list[Any]]:
        kept = [task(name, itemgetter(0), pair) for pair in pairs]
        reports = [task(f"about-{name}", itemgetter(1), pair) for pair in pairs]
        futures = self._run([*kept, *reports], phase, steps, fetch=list)
        return futures[: len(kept)], self._gather(futures[len(kept) :])

    def everywhere(self, function: Callable[..., Any]) -> dict[str, Any]:
        while True:
            replies = self.client.run(function, on_error="return")
            results = {address: reply for address, reply in replies.items() if not is_lost_contact(reply)}
            if results:
                break
            self.client.submit(int, key=unique("wait-for-a-worker")).result()  # An adaptive cluster then starts one.
        for result in results.values():
            if isinstance(result, BaseException):
                raise result
        return results

    def compute(self, tasks: Sequence[Delayed], phase: Phase | str = "", steps: Sequence[Delayed] = ()) -> list[Any]:
        return self._run(tasks, phase, steps, fetch=self._gather)

    def _gather(self, futures: Sequence[Future]) -> list[Any]:
        # We can surely reach a local cluster's workers. For others, the client's `direct_to_workers` decides.
        direct = True if isinstance(self.client.cluster, LocalCluster) else None
        return list(self.client.gather(futures, direct=direct))

    def _run(
        self,
        tasks: Sequence[Delayed],
        phase: Phase | str,
        steps: Sequence[Delayed],
        fetch: Callable[[Sequence[Future]], list[Any]],
    ) -> list[Any]:
        """Run the tasks, and return what `fetch` makes of each one's future as soon as that has finished."""
        wanted = {each.key for each in tasks}
        counted = {each.key for each in steps} if self.verbose and steps else wanted
        results: dict[Key, Any] = {}
        finished_batches = self._as_finished(fused_graph_of(tasks), list(wanted | counted))
        with self.phase(phase, len(counted)) as advance, closing(finished_batches):
            for futures in finished_batches:
                if to_fetch := [future for future in futures if future.key in wanted]:
                    keys = [future.key for future in to_fetch]
                    results.update(zip(keys, fetch(to_fetch), strict=True))
                advance(sum(future.key in counted for future in futures))
        return [results[each.key] for each in tasks]

    def _as_finished(self, graph: Graph, keys: list[Key]) -> Generator[Sequence[Future]]:
        """Submit a graph and yield batches of finished futures. An error or an early close cancels the others."""
        # Only `arriving` holds the futures, so that workers drop each result once we have seen it.
        arriving = as_completed(self.client.get(graph, keys, sync=False), loop=self.client.loop)
        try:
            for futures in arriving.batches():
                for future in futures:
                    if future.status != "finished":
                        future.result()  # This raises the task's own error.
                yield from batches(futures, _FETCHED_AT_ONCE)
        finally:
            if unfinished := unfinished_futures(arriving):
                self.client.cancel(unfinished)
                # A cancelled task runs on, and might write into a folder after we have removed it.
                while self._is_running_any_of(graph):
                    time.sleep(_SECONDS_BETWEEN_IDLE_CHECKS)

    def _is_running_any_of(self, graph: Graph) -> bool:
        replies = self.client.run(active_task_keys, on_error="return").values()
        return any(key in graph for reply in replies if isinstance(reply, list) for key in reply)


def wait_for_workers(address: str, count: int, seconds: float) -> None:
    """Wait until a scheduler, which may itself be starting, has so many workers. Raise TimeoutError if it takes longer.

    This has a client of its own, because a client keeps its timeout for every later connection.
    """
    deadline = time.monotonic() + seconds
    try:
        client = Client(address, timeout=seconds, set_as_default=False)
    except OSError as error:
        raise TimeoutError(
            f"No scheduler answered at {address} within {seconds:g} s. Check the address and the scheduler's log."
        ) from error
    with client:
        while (n_joined := len(client.nthreads())) < count:
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"Only {n_joined} of {count} workers joined the scheduler at {address} within {seconds:g} s. "
                    "Check that the others can start, or wait longer or for fewer."
                )
            time.sleep(_SECONDS_BETWEEN_COUNTS)


@contextmanager
def local_cluster(workers: int | None = None, **options: Any) -> Iterator[LocalCluster]:
    """Start worker processes that listen on loopback only, as a scheduler runs the code of anyone who reaches it."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    # By default, a dead worker that takes over 15 s to restart is given up, and with the last one a fit would hang.
    long_timeout = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with long_timeout, LocalCluster(n_workers=workers, **loopback, **options) as cluster:
        yield cluster
