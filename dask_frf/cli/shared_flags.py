"""Add the flags that several commands share, and gather their values into objects."""

import json
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from dask_frf.cli.data import READ_FLAGS, Data
from dask_frf.cli.run_options import RUN_FLAGS, RunOptions

STORAGE_OPTIONS = click.option(
    "--storage-options", metavar="JSON", help="For fsspec, with every URL. Keep secrets out of here."
)
TARGET = click.option("--target", metavar="NAME", help="The column of true values. [default: as in training]")


def with_shared_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags for reading and running. The command gets them as `data` and `run`, with its cluster connected."""

    @wraps(command)
    def call(data: str, categorical: tuple[str, ...], storage_options: str | None, **flags: Any) -> None:
        from dask_frf.files import ReadOptions

        options = ReadOptions(
            **_pop_fields(flags, ReadOptions),
            text_columns=categorical,
            storage_options=parse_storage_options(storage_options),
        )
        run = RunOptions(**_pop_fields(flags, RunOptions))
        with run.connected():
            command(data=Data(data, options), run=run, **flags)

    for add_flag in reversed([*READ_FLAGS, STORAGE_OPTIONS, *RUN_FLAGS]):
        call = add_flag(call)
    return call


def parse_storage_options(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else dict(json.loads(text))
    except ValueError, TypeError:
        raise click.BadParameter(
            'It must be a JSON object, such as {"anon": true}.', param_hint="--storage-options"
        ) from None


def _pop_fields(flags: dict[str, Any], dataclass: type) -> dict[str, Any]:
    """Remove and return the flags that are named after a dataclass's fields."""
    return {field.name: flags.pop(field.name) for field in fields(dataclass) if field.name in flags}
