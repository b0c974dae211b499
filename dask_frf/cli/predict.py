"""dask-frf predict"""

from typing import Any

import click

from dask_frf.cli.model import open_model, read_for
from dask_frf.cli.options import Data, Machine, with_data_and_machine


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--output", required=True, metavar="PATH", help="A .parquet, .csv or .zarr file.")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--keep", multiple=True, metavar="NAME", help="A column to carry through, such as an ID.")
@with_data_and_machine
def predict(model: str, data: Data, machine: Machine, output: str, proba: bool, keep: tuple[str, ...]) -> None:
    """Write MODEL's predictions for DATA, in the order of its rows."""
    import dask.dataframe as dd
    import numpy as np

    from dask_frf.files import write_table
    from dask_frf.runtime.tasks import task
    from dask_frf.table.schema import some

    data.check_output(output)
    forest, keep = open_model(model, data, machine), tuple(dict.fromkeys(keep))
    if proba and not hasattr(forest, "classes_"):
        raise click.UsageError("--proba needs a classifier, and this model is a regressor.")
    schema = forest.forest_.encoding.schema
    # An ID such as 007 must come out as it went in.
    frame = read_for(forest, data, {"--keep": keep}, text=[name for name in keep if name not in (schema.names or ())])
    features = frame if schema.names else frame[list(frame.columns[: schema.n_features])]
    predicted = forest.predict_proba(features) if proba else forest.predict(features)

    classes = forest.classes_ if proba else None
    meta = _rows(np.empty((0, *predicted.shape[1:]), predicted.dtype), frame._meta[list(keep)], classes)
    kept = frame[list(keep)].to_delayed() if keep else [None] * frame.npartitions
    blocks = predicted.to_delayed(optimize_graph=False).ravel()
    parts = [task("output", _rows, *pair, classes=classes) for pair in zip(blocks, kept, strict=True)]
    rows = dd.from_delayed(parts, meta=meta, verify_meta=False)
    write_table(rows, output, data.options.storage_options, machine.runner)
    machine.say(f"Wrote the columns {some(list(meta.columns))}")


def _rows(predicted: Any, kept: Any, classes: Any) -> Any:
    """`predicted` holds probabilities if there are `classes`."""
    import pandas as pd

    columns = {"prediction": predicted if classes is None else classes[predicted.argmax(axis=1)]}
    if columns["prediction"].dtype.kind in "OU":
        columns["prediction"] = pd.array(columns["prediction"], "str")
    if classes is not None:
        columns |= {f"probability_{label}": predicted[:, k] for k, label in enumerate(classes.tolist())}
    rows = pd.DataFrame(columns)
    return rows if kept is None else pd.concat([kept.reset_index(drop=True), rows], axis=1)
