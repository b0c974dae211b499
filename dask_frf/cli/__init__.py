"""Run the `dask-frf` command. Each subcommand imports heavy libraries only once it runs, so `--help` is quick."""

import atexit
import gc
import signal
import warnings
from typing import Any

import click

from dask_frf.cli.convert import convert
from dask_frf.cli.describe import describe
from dask_frf.cli.evaluate import evaluate
from dask_frf.cli.importance import importance
from dask_frf.cli.predict import predict
from dask_frf.cli.train import train


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """Show bad input as a message and not a traceback."""
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise
            except Exception as error:
                is_from_s3 = type(error).__module__.startswith("botocore")  # such as for missing credentials
                if not (isinstance(error, ValueError | OSError) or is_from_s3):
                    raise
                raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, commands=[train, predict, evaluate, describe, importance, convert])
@click.version_option(package_name="dask-frf")
def commands() -> None:
    """Random forests on data of any size: Zarr, Parquet, CSV or ARFF, local or by URL."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A batch system's stop cleans up as Ctrl-C does.
    gc.set_threshold(50_000)  # By default, a short command spends a fifth of its time on garbage among the imports.
    atexit.register(gc.freeze)
    commands(max_content_width=110)
