"""Flags that several commands share: how to read DATA, and where to run."""

import json
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from dask_frf.files import ReadOptions
    from dask_frf.files.frames import Parts
    from dask_frf.runtime.runner import Runner

STORAGE_OPTIONS = click.option(
    "--storage-options", metavar="JSON", help="For fsspec, with every URL. Keep secrets out of here."
)
MEMORY_BUDGET = click.option(
    "--memory-budget", metavar="SIZE", help="For each process, such as 2GB. [default: what is free]"
)
TARGET = click.option("--target", metavar="NAME", help="The column of true values. [default: as in training]")
_READING = [
    click.option("--format", type=click.Choice(["csv", "parquet", "arff", "zarr"]), help="If the name does not tell."),
    click.option("--delimiter", help="CSV: what separates cells, or 'tab'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark."),
    click.option("--header/--no-header", default=None, help="CSV: whether the first row has names."),
    click.option("--skip-rows", type=int, help="CSV: lines of title above the table."),
    click.option("--missing", multiple=True, metavar="TEXT", help="CSV: another marker for a missing value."),
    click.option("--encoding", default="utf-8", help="CSV and ARFF: if the text is not UTF-8."),
    click.option("--categorical", multiple=True, metavar="NAME", help="A column of categories that look like numbers."),
    STORAGE_OPTIONS,
]
_WAIT_SECONDS = 600
_RUNNING = [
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
class Data:
    """The command's DATA argument, and what the user has said about it."""

    location: str
    options: "ReadOptions"

    def check_has(self, flags: dict[str, Collection[str | None]]) -> list[str]:
        """Return all the names, having checked those that each flag gave."""
        from dask_frf.files import column_names
        from dask_frf.table.schema import some

        names = column_names(self.location, self.options)
        for flag, given in (flags | {"--categorical": self.options.text_columns}).items():
            if absent := [name for name in given if name is not None and name not in names]:
                raise ValueError(f"{flag} needs the column {some(absent)}, but the data has only {some(names, 30)}.")
        return names

    def check_output(self, output: str) -> None:
        """Refuse a bad --output now, and not after hours of work."""
        from dask_frf.files import is_read_by, output_format

        if is_read_by(output, self.location, self.options):
            raise ValueError("--output is the data itself, which would be lost. Choose another path.")
        output_format(output)

    def read(self, columns: Collection[str], text: Collection[str] = (), **options: Any) -> "Parts":
        from dask_frf.files import read_parts

        text = (*self.options.text_columns, *text)
        return read_parts(self.location, replace(self.options, text_columns=text, **options), columns)


@dataclass(frozen=True)
class Machine:
    scheduler: str | None
    wait_for_workers: int | None
    wait_timeout: int | None
    workers: int | None
    threads: int | None
    memory_budget: str | None
    quiet: bool

    @property
    def parameters(self) -> dict[str, Any]:
        return {"n_jobs": self.threads, "memory_budget": self.memory_budget, "verbose": int(not self.quiet)}

    @property
    def runner(self) -> "Runner":
        from dask_frf.runtime.current_runner import current_runner

        return current_runner(self.threads, not self.quiet)

    def say(self, message: str) -> None:
        if not self.quiet:
            click.echo(message, err=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        if self.scheduler and self.workers:
            raise click.UsageError("Give --scheduler or --workers, not both.")
        self._wait_for_cluster()
        with ExitStack() as stack:
            if self.scheduler or self.workers:
                from distributed import Client

                from dask_frf.runtime.cluster import local_cluster

                address = self.scheduler or stack.enter_context(local_cluster(self.workers))
                self.say(f"Dashboard: {stack.enter_context(Client(address)).dashboard_link}")
                stack.callback(logging.disable, logging.CRITICAL)  # closing a cluster can print harmless tracebacks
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
        self.say(f"Waiting up to {seconds} s for the scheduler and {self.wait_for_workers} of its workers.")
        wait_for_workers(self.scheduler, self.wait_for_workers, seconds)


def with_data_and_machine(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared flags, and call the command with a `Data` and a `Machine` that is running."""

    @wraps(command)
    def call(data: str, categorical: tuple[str, ...], storage_options: str | None, **flags: Any) -> None:
        from dask_frf.files import ReadOptions

        reading = {name: flags.pop(name) for name in ReadOptions.__annotations__ if name in flags}
        options = ReadOptions(**reading, text_columns=categorical, storage_options=json_object(storage_options))
        machine = Machine(**{name: flags.pop(name) for name in Machine.__annotations__})
        with machine.running():
            command(data=Data(data, options), machine=machine, **flags)

    for option in reversed([*_READING, *_RUNNING]):
        call = option(call)
    return call


def json_object(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else dict(json.loads(text))
    except (ValueError, TypeError):
        raise click.BadParameter(
            'It must be a JSON object, such as {"anon": true}.', param_hint="--storage-options"
        ) from None
