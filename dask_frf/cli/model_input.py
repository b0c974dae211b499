"""Open a saved model, and the columns of DATA that it needs."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import click

from dask_frf.cli.options import Data, Machine

if TYPE_CHECKING:
    from dask_frf.files.frames import Parts


def open_model(path: str, data: Data, machine: Machine) -> Any:
    from dask_frf import load

    forest = load(path, memory_budget=machine.memory_budget, storage_options=data.options.storage_options)
    return forest.set_params(**machine.parameters)


def target_of(forest: Any, target: str | None) -> str:
    if not (target := target or forest.forest_.target_name):
        raise click.UsageError("The model does not know its target's name. Pass --target.")
    return target


def read_for(forest: Any, data: Data, others: dict[str, Collection[str | None]], text: Collection[str] = ()) -> Any:
    """A frame of the model's features, typed as in training, and of the `others` that each flag names."""
    extra = [name for names in others.values() for name in names if name]
    features = features_among(forest, check_has(forest, data, others), extra)
    labels = {name: forest.classes_.tolist() for name in text if name in others.get("--target", ())}
    return in_order(read_typed(forest, data, [*features, *extra], text, labels), [*features, *extra])


def check_has(forest: Any, data: Data, others: dict[str, Collection[str | None]]) -> list[str]:
    return data.check_has({"The model": forest.forest_.bin_mapper.schema.names or (), **others})


def features_among(forest: Any, names: list[str], others: Collection[str]) -> list[str]:
    """A model that was trained on an array has no names, and takes every column but the `others`, in order."""
    schema = forest.forest_.bin_mapper.schema
    features = list(schema.names or (name for name in names if name not in others))
    if len(features) == schema.n_features:
        return features
    by_position = [schema.label(j) for j in range(schema.n_features)]  # what Zarr's 2-D arrays give
    if not set(by_position) <= set(names):
        raise ValueError(f"The model takes {schema.n_features} unnamed features, and the data has {len(features)}.")
    return by_position


def read_typed(
    forest: Any, data: Data, columns: list[str], text: Collection[str] = (), labels: dict[str, Any] | None = None
) -> "Parts":
    """Read categorical features as text. A level or a label that the model knows, such as NA, is not missing."""
    encoding = forest.forest_.bin_mapper
    levels = {encoding.schema.names[j]: known for j, known in encoding.category_names.items() if encoding.schema.names}
    return data.read(columns, [*text, *levels], levels=levels | (labels or {}))


def in_order(table: "Parts", columns: list[str]) -> Any:
    frame, columns = table.to_frame(), list(dict.fromkeys(columns))
    return frame if list(frame.columns) == columns else frame[columns]


def text_labels(forest: Any, target: str) -> list[str]:
    """The target, if it must be read as text however much it looks like numbers."""
    return [target] if hasattr(forest, "classes_") and forest.classes_.dtype.kind in "OU" else []
