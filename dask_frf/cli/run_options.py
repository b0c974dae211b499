"""Define the flags that say where a command runs, and start or reach the cluster that they name."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from dask_frf.runtime.runner import Runner

_WAIT_SECONDS = 600
MEMORY_BUDGET = click.option(
    "--memory-budget", metavar="SIZE", help="For each process, such as 2GB. [default: what is free]"
)
RUN_FLAGS = [
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
    click.option(
        "--wait-for-workers", type=click.IntRange(1), metavar="N", help="Start once the scheduler has so many workers."
    ),
    click.option(
        "--wait-timeout",
        type=click.IntRange(1),
        metavar="SECONDS",
        help=f"Fail if they have not come by then. [default: {_WAIT_SECONDS}]",
    ),
    click.option("--workers", type=click.IntRange(1), help="Run on a local cluster of so many processes."),
    click.option("--threads", type=click.IntRange(1), help="Threads in this process. [default: all cores]"),
    MEMORY_BUDGET,
    click.option("--quiet", is_flag=True, help="Show no progress."),
]


@dataclass(frozen=True)
class RunOptions:
    """The values of the `RUN_FLAGS`."""

    scheduler: str | None
    wait_for_workers: int | None
    wait_timeout: int | None
    workers: int | None
    threads: int | None
    memory_budget: str | None
    quiet: bool

    @property
    def estimator_params(self) -> dict[str, int | str | None]:
        return {"n_jobs": self.threads, "memory_budget": self.memory_budget, "verbose": 0 if self.quiet else 1}

    @property
    def runner(self) -> "Runner":
        from dask_frf.runtime.current_runner import current_runner

        return current_runner(self.threads, not self.quiet)

    def log(self, message: str) -> None:
        if not self.quiet:
            click.echo(message, err=True)

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Hold a client of the scheduler, or of a new local cluster, if the flags ask for either."""
        if self.scheduler and self.workers:
            raise click.UsageError("Give --scheduler or --workers, not both.")
        self._wait_for_cluster()
        with ExitStack() as stack:
            if self.scheduler or self.workers:
                from distributed import Client

                from dask_frf.runtime.cluster import local_cluster

                cluster = self.scheduler or stack.enter_context(local_cluster(self.workers))
                client = stack.enter_context(Client(cluster))
                self.log(f"Dashboard: {client.dashboard_link}")
                stack.callback(logging.disable, logging.CRITICAL)  # Closing a cluster can print harmless tracebacks.
            yield

    def _wait_for_cluster(self) -> None:
        if not self.wait_for_workers:
            if self.wait_timeout:
                raise click.UsageError("--wait-timeout needs --wait-for-workers.")
            return
        if not self.scheduler:
            raise click.UsageError("--wait-for-workers needs --scheduler.")
        from dask_frf.runtime.cluster import wait_for_workers

        seconds = self.wait_timeout or _WAIT_SECONDS
        self.log(f"Waiting up to {seconds} s for the scheduler and {self.wait_for_workers} of its workers.")
        wait_for_workers(self.scheduler, self.wait_for_workers, seconds)
