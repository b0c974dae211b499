"""dask-frf importance"""

from typing import Any

import click

from dask_frf.cli.model import open_model, read_for, target_of, text_labels
from dask_frf.cli.options import TARGET, Data, Machine, with_data_and_machine


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--method", type=click.Choice(["permutation", "dropout"]), default="permutation", show_default=True)
@click.option("--interactions", is_flag=True, help="Measure pairs of features.")
@click.option("--feature", "features", multiple=True, metavar="NAME", help="One of the features to pair.")
@click.option("--scoring", help="brier, error or balanced_error; squared_error for regression.")
@click.option("--held-out", is_flag=True, help="DATA is not the training data. For permutation only.")
@click.option("--unadjusted", is_flag=True, help="For dropout only: FastRandomForest's plain difference.")
@TARGET
@click.option("--output", metavar="PATH", help="Write a .csv, .parquet or .zarr file in place of a table.")
@with_data_and_machine
def importance(
    model: str,
    data: Data,
    machine: Machine,
    method: str,
    interactions: bool,
    features: tuple[str, ...],
    scoring: str | None,
    held_out: bool,
    unadjusted: bool,
    target: str | None,
    output: str | None,
) -> None:
    """Measure what MODEL's features add, out of bag on its training DATA."""
    import dask.dataframe as dd

    from dask_frf import inspection
    from dask_frf.files import write_table

    if features and not interactions:
        raise click.UsageError("--feature chooses what --interactions pairs. Add that, or leave it out.")
    if held_out and method == "dropout":
        raise click.UsageError("The dropout measures are out of bag only. Leave out --held-out.")
    if unadjusted and method != "dropout":
        raise click.UsageError("--unadjusted is for --method dropout. Add that, or leave it out.")
    if output:
        data.check_output(output)
    forest = open_model(model, data, machine)
    target, trained = target_of(forest, target), {} if held_out else forest.forest_.extras
    others: dict[str, Any] = {"--target": [target], "Training": [trained.get("sample_weight"), trained.get("groups")]}
    frame = read_for(forest, data, others, [*text_labels(forest, target), *filter(None, [trained.get("groups")])])

    given: dict[str, Any] = {"features": list(features), "scoring": scoring, "held_out": held_out}
    measure = getattr(inspection, f"{method}_{'interactions' if interactions else 'importance'}")
    given = {name: value for name, value in given.items() if value} | ({"adjusted": False} if unadjusted else {})
    found = measure(forest, frame, target, **given)
    if output:
        write_table(dd.from_pandas(found.reset_index(), npartitions=1), output, data.options.storage_options)
    else:
        click.echo(found.to_string(float_format="{:.6g}".format, sparsify=False))
