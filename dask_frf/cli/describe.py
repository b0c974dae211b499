"""`dask-frf describe` prints the summary of a saved model."""

import click

from dask_frf.cli.run_options import MEMORY_BUDGET
from dask_frf.cli.shared_flags import STORAGE_OPTIONS, parse_storage_options


@click.command()
@click.argument("model")
@STORAGE_OPTIONS
@MEMORY_BUDGET
def describe(model: str, storage_options: str | None, memory_budget: str | None) -> None:
    """Show MODEL's training data, quality, size and top features."""
    from dask_frf import load

    estimator = load(model, memory_budget=memory_budget, storage_options=parse_storage_options(storage_options))
    estimator.set_params(memory_budget=None)  # It would show as one of the model's parameters.
    click.echo(estimator.describe(read_all=True))  # Loading has read it all, to check it.
