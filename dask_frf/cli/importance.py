"""`dask-frf importance` measures a saved model's features, singly or in pairs."""

import click

from dask_frf.cli.data import Data
from dask_frf.cli.model_input import load_estimator, read_with_target, target_name
from dask_frf.cli.run_options import RunOptions
from dask_frf.cli.shared_flags import TARGET, with_shared_flags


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
@with_shared_flags
def importance(
    model: str,
    data: Data,
    run: RunOptions,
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
    estimator = load_estimator(model, data, run)
    forest = estimator.forest_
    target = target_name(forest, target)
    # To find each tree's bag again, the measures need the columns of weights and groups that the fit had.
    weight = None if held_out else forest.extras.get("sample_weight")
    group = None if held_out else forest.extras.get("groups")
    frame = read_with_target(forest, data, target, {"Training": [weight, group]}, as_text=[group] if group else [])

    options: dict[str, object] = {}
    if features:
        options["features"] = list(features)
    if scoring:
        options["scoring"] = scoring
    if held_out:
        options["held_out"] = True
    if unadjusted:
        options["adjusted"] = False
    measure = getattr(inspection, f"{method}_interactions" if interactions else f"{method}_importance")
    result = measure(estimator, frame, target, **options)
    if output:
        write_table(dd.from_pandas(result.reset_index(), npartitions=1), output, data.options.storage_options)
    else:
        click.echo(result.to_string(float_format="{:.6g}".format, sparsify=False))
