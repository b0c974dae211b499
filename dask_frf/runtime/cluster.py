"""Run tasks on the workers of a Dask client, any of which may die."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from operator import itemgetter
from typing import Any

import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof
from distributed import Client, LocalCluster, as_completed
from distributed.comm import CommClosedError

from dask_frf.runtime.progress import Phase
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import batches, fused_graph_of, graph_of, task, unique

_LARGEST_LITERAL = 2 << 20
_FETCHED_AT_ONCE = 32  # results, which may all pass through the scheduler


class Cluster(Runner):
    """The workers of a `distributed.Client`."""

    remote = True

    def __init__(self, client: Any, threads: int, verbose: bool = False) -> None:
        super().__init__(threads, verbose)
        self.client = client

    def share_each(self, name: str, values: Sequence[Any]) -> list[Any]:
        """Large values are sent now, and once. They go as tasks, since scattered data dies with its workers."""
        literals = super().share_each(name, values)
        if sizeof(values) < _LARGEST_LITERAL:
            return literals
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return list(self.client.get(graph_of(literals), [each.key for each in literals], sync=False))

    def keep(
        self, name: str, pairs: Sequence[Delayed], phase: Phase | str, steps: Sequence[Delayed] = ()
    ) -> tuple[list[Any], list[Any]]:
        kept = [task(name, itemgetter(0), pair) for pair in pairs]
        ours = [task(f"about-{name}", itemgetter(1), pair) for pair in pairs]
        futures = self._run([*kept, *ours], phase, steps, fetch=list)
        return futures[: len(kept)], self._gather(futures[len(kept) :])

    def everywhere(self, function: Callable[..., Any]) -> dict[str, Any]:
        while True:
            replies = self.client.run(function, on_error="return")
            if answers := {worker: reply for worker, reply in replies.items() if not _is_lost_contact(reply)}:
                break
            self.client.submit(int, key=unique("wait-for-a-worker")).result()  # an adaptive cluster then starts one
        for reply in answers.values():
            if isinstance(reply, BaseException):
                raise reply
        return answers

    def compute(self, tasks: Sequence[Delayed], phase: Phase | str = "", steps: Sequence[Delayed] = ()) -> list[Any]:
        return self._run(tasks, phase, steps, self._gather)

    def _gather(self, futures: Sequence[Any]) -> list[Any]:
        """We can surely reach a local cluster's workers. For others, the client's `direct_to_workers` decides."""
        return list(self.client.gather(futures, direct=isinstance(self.client.cluster, LocalCluster) or None))

    def _run(self, tasks: Sequence[Delayed], phase: Phase | str, steps: Sequence[Delayed], fetch: Any) -> list[Any]:
        wanted, results = {each.key for each in tasks}, dict[Any, Any]()
        counted = {each.key for each in steps} if self.verbose and steps else wanted
        finished = self._finished(fused_graph_of(tasks), list(wanted | counted))
        with self.phase(phase, len(counted)) as advance, closing(finished):
            for futures in finished:
                if some := [future for future in futures if future.key in wanted]:
                    results.update(zip((future.key for future in some), fetch(some), strict=True))
                advance(sum(future.key in counted for future in futures))
        return [results[each.key] for each in tasks]

    def _finished(self, graph: dict[Any, Any], keys: list[Any]) -> Generator[Sequence[Any], None, None]:
        # Only `arriving` holds the futures, so that workers drop each result once we have seen it.
        arriving = as_completed(self.client.get(graph, keys, sync=False), loop=self.client.loop)
        try:
            for futures in arriving.batches():
                for future in futures:
                    if future.status != "finished":
                        future.result()  # raises the task's own error
                yield from batches(futures, _FETCHED_AT_ONCE)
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
        while (arrived := len(client.nthreads())) < count:
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"Only {arrived} of {count} workers joined the scheduler at {address} within {seconds:g} s. "
                    "Check that the others can start, or wait longer or for fewer."
                )
            time.sleep(0.2)


@contextmanager
def local_cluster(workers: int | None = None, **options: Any) -> Iterator[Any]:
    """Worker processes that listen on loopback only. A scheduler runs the code of anyone who can reach it."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    # By default, a dead worker that takes over 15 s to restart is given up, and with the last one a fit would hang.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patience, LocalCluster(n_workers=workers, **loopback, **options) as cluster:
        yield cluster
