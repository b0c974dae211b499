"""`dask-frf convert` writes data as a Zarr table."""

import click

from dask_frf.cli.data import Data
from dask_frf.cli.run_options import RunOptions
from dask_frf.cli.shared_flags import with_shared_flags


@click.command()
@click.argument("data")
@click.argument("output")
@click.option("--drop", multiple=True, metavar="NAME", help="A column to leave out.")
@with_shared_flags
def convert(data: Data, run: RunOptions, output: str, drop: tuple[str, ...]) -> None:
    """Write DATA as a well-chunked Zarr table, which is the quickest kind to train on."""
    from dask_frf import files

    if run.memory_budget:
        raise click.UsageError("convert takes no --memory-budget: it holds only a few partitions at a time.")
    names = data.checked_column_names({"--drop": drop})
    table = data.read([name for name in names if name not in drop])
    n_rows = files.convert(table, output, data.options.storage_options, run.runner)
    click.echo(f"Wrote {n_rows:,} rows of {len(table.meta.columns):,} columns")
