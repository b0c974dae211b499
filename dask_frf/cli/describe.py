"""dask-frf describe"""

import click

from dask_frf.cli.options import MEMORY_BUDGET, STORAGE_OPTIONS, json_object


@click.command()
@click.argument("model")
@STORAGE_OPTIONS
@MEMORY_BUDGET
def describe(model: str, storage_options: str | None, memory_budget: str | None) -> None:
    """Show MODEL's training data, quality, size and top features."""
    from dask_frf import load

    forest = load(model, memory_budget=memory_budget, storage_options=json_object(storage_options))
    forest.set_params(memory_budget=None)  # it would show as one of the model's parameters
    click.echo(forest.describe(read_all=True))  # loading has read it all, to check it
