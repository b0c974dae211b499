"""dask-frf convert"""

import click

from dask_frf.cli.options import Data, Machine, with_data_and_machine


@click.command()
@click.argument("data")
@click.argument("output")
@click.option("--drop", multiple=True, metavar="NAME", help="A column to leave out.")
@with_data_and_machine
def convert(data: Data, machine: Machine, output: str, drop: tuple[str, ...]) -> None:
    """Write DATA as a well-chunked Zarr table, which is the quickest kind to train on."""
    from dask_frf import files

    if machine.memory_budget:
        raise click.UsageError("convert takes no --memory-budget: it holds only a few partitions at a time.")
    table = data.read([name for name in data.check_has({"--drop": drop}) if name not in drop])
    n_rows = files.convert(table, output, data.options.storage_options, machine.runner)
    click.echo(f"Wrote {n_rows:,} rows of {len(table.meta.columns):,} columns")
