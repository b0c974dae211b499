"""`dask-frf predict` writes a saved model's predictions to a file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from dask_frf.cli.data import Data
from dask_frf.cli.model_input import (
    checked_column_names,
    feature_columns,
    frame_of,
    load_estimator,
    read_as_in_training,
)
from dask_frf.cli.run_options import RunOptions
from dask_frf.cli.shared_flags import with_shared_flags

if TYPE_CHECKING:
    from dask_frf.files.parts import Parts


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--output", required=True, metavar="PATH", help="A .parquet, .csv or .zarr file.")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--keep", multiple=True, metavar="NAME", help="A column to carry through, such as an ID.")
@with_shared_flags
def predict(model: str, data: Data, run: RunOptions, output: str, proba: bool, keep: tuple[str, ...]) -> None:
    """Write MODEL's predictions for DATA, in the order of its rows."""
    from dask_frf.files import output_format, write_table
    from dask_frf.files.parts import original_name
    from dask_frf.table.schema import first_few

    data.check_output(output)
    estimator = load_estimator(model, data, run)
    forest = estimator.forest_
    if proba and not forest.target.has_classes:
        raise click.UsageError("--proba needs a classifier, and this model is a regressor.")
    keep = tuple(dict.fromkeys(keep))
    names = checked_column_names(forest, data, {"--keep": keep})
    has_spare_columns = len(names) > estimator.n_features_in_  # Without any, the kept columns are features too.
    features = feature_columns(forest, names, not_features=keep if has_spare_columns else ())
    table = read_as_in_training(forest, data, features).with_originals(keep)
    originals = [original_name(name) for name in keep]
    frame = frame_of(table, [*features, *originals])
    suffix, _ = output_format(output)
    if suffix != ".csv" and (typed := _features_typed_by_reading(table, keep)):
        frame = frame.assign(**{original_name(name): frame[name] for name in typed})

    predictions = estimator.predict_frame(frame, originals, proba)
    predictions.columns = [*keep, *predictions.columns[len(keep) :]]
    write_table(predictions, output, data.options.storage_options, run.runner)
    run.log(f"Wrote the columns {first_few(list(predictions.columns))}")


def _features_typed_by_reading(table: "Parts", keep: Sequence[str]) -> list[str]:
    """Name the kept features that are text in the file, as a CSV's cells are, and that lose nothing in their type."""
    from pandas.api.types import is_string_dtype

    from dask_frf.files.parts import original_name

    features = [name for name in keep if name in table.meta and name not in table.lossy]
    text = {name for name, dtype in table.meta.dtypes.items() if is_string_dtype(dtype)}
    return [name for name in features if name not in text and original_name(name) in text]
