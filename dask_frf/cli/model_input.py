"""Load a saved model, and read the columns of DATA that it needs in the types that it was trained on."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import click

from dask_frf.cli.data import Data, NeededColumns
from dask_frf.cli.run_options import RunOptions

if TYPE_CHECKING:
    import dask.dataframe as dd

    from dask_frf import RandomForestClassifier, RandomForestRegressor
    from dask_frf.files.parts import Parts
    from dask_frf.model.forest import Forest

type Estimator = RandomForestClassifier | RandomForestRegressor


def load_estimator(path: str, data: Data, run: RunOptions) -> Estimator:
    from dask_frf import load

    estimator = load(path, memory_budget=run.memory_budget, storage_options=data.options.storage_options)
    return estimator.set_params(**run.estimator_params)


def target_name(forest: "Forest", given: str | None) -> str:
    """Return the name of the target's column: the one from --target, or else the one from training."""
    name = given or forest.target_name
    if not name:
        raise click.UsageError("The model does not know its target's name. Pass --target.")
    return name


def read_with_target(
    forest: "Forest", data: Data, target: str, others: NeededColumns, as_text: Collection[str] = ()
) -> "dd.DataFrame":
    """Return a frame of the model's features, the target and the `others`, of which those `as_text` stay text."""
    needed: NeededColumns = {"--target": [target], **others}
    not_features = [name for names in needed.values() for name in names if name]
    features = feature_columns(forest, checked_column_names(forest, data, needed), not_features)
    columns = [*features, *not_features]
    classes = forest.target.classes
    labels = {target: classes.tolist()} if classes is not None and classes.dtype.kind in "OU" else {}
    return frame_of(read_as_in_training(forest, data, columns, as_text, labels), columns)


def checked_column_names(forest: "Forest", data: Data, others: NeededColumns) -> list[str]:
    """Return the names of all the data's columns, having checked for the model's features and the `others`."""
    return data.checked_column_names({"The model": forest.bin_mapper.schema.names or (), **others})


def feature_columns(forest: "Forest", names: list[str], not_features: Collection[str]) -> list[str]:
    """Name the model's features among the data's columns. One that was trained on an array takes them in order."""
    schema = forest.bin_mapper.schema
    features = list(schema.names or (name for name in names if name not in not_features))
    if len(features) == schema.n_features:
        return features
    by_position = [schema.label(j) for j in range(schema.n_features)]  # A 2-D Zarr array's columns have these names.
    if not set(by_position) <= set(names):
        raise ValueError(f"The model takes {schema.n_features} unnamed features, and the data has {len(features)}.")
    return by_position


def read_as_in_training(
    forest: "Forest",
    data: Data,
    columns: list[str],
    as_text: Collection[str] = (),
    labels: Mapping[str, Collection[str]] | None = None,
) -> "Parts":
    """Read categorical features as text, and also a target whose `labels` are given, however like numbers they look.

    A category or a label that the model knows, such as NA, is not taken for a missing value.
    """
    names = forest.bin_mapper.schema.names
    categories: dict[str, Collection[str]] = {}
    if names:
        categories = {names[j]: known for j, known in forest.bin_mapper.category_names.items()}
    categories.update(labels or {})
    return data.read(columns, [*as_text, *categories], categories)


def frame_of(table: "Parts", columns: list[str]) -> "dd.DataFrame":
    """Return a frame with each of the `columns` once, in that order."""
    frame = table.to_frame()
    columns = list(dict.fromkeys(columns))
    return frame if list(frame.columns) == columns else frame[columns]
