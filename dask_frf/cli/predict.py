"""dask-frf predict"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from dask_frf.cli.model import check_has, features_among, in_order, open_model, read_typed
from dask_frf.cli.options import Data, Machine, with_data_and_machine

if TYPE_CHECKING:
    from dask_frf.files.frames import Parts


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--output", required=True, metavar="PATH", help="A .parquet, .csv or .zarr file.")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--keep", multiple=True, metavar="NAME", help="A column to carry through, such as an ID.")
@with_data_and_machine
def predict(model: str, data: Data, machine: Machine, output: str, proba: bool, keep: tuple[str, ...]) -> None:
    """Write MODEL's predictions for DATA, in the order of its rows."""
    from dask_frf.files import output_format, write_table
    from dask_frf.files.frames import original_name
    from dask_frf.table.schema import some

    data.check_output(output)
    forest, keep = open_model(model, data, machine), tuple(dict.fromkeys(keep))
    if proba and not hasattr(forest, "classes_"):
        raise click.UsageError("--proba needs a classifier, and this model is a regressor.")
    names = check_has(forest, data, {"--keep": keep})
    features = features_among(forest, names, keep if len(names) > forest.n_features_in_ else ())
    table = read_typed(forest, data, features).with_originals(keep)
    originals = list(map(original_name, keep))
    frame = in_order(table, [*features, *originals])
    if output_format(output)[0] != ".csv" and (typed := _typed_by_reading(table, keep)):
        frame = frame.assign(**{original_name(name): frame[name] for name in typed})

    rows = forest.predict_frame(frame, originals, proba)
    rows.columns = [*keep, *rows.columns[len(keep) :]]
    write_table(rows, output, data.options.storage_options, machine.runner)
    machine.say(f"Wrote the columns {some(list(rows.columns))}")


def _typed_by_reading(table: "Parts", keep: Sequence[str]) -> list[str]:
    """A CSV's cells have no types. A kept feature takes the one that it was read in, if that loses nothing."""
    from pandas.api.types import is_string_dtype

    from dask_frf.files.frames import original_name

    features = [name for name in keep if name in table.meta and name not in table.lossy]
    text = {name for name, dtype in table.meta.dtypes.items() if is_string_dtype(dtype)}
    return [name for name in features if name not in text and original_name(name) in text]
