"""Open a saved model, and the columns of DATA that it needs."""

from collections.abc import Collection
from typing import Any

import click

from dask_frf.cli.options import Data, Machine


def open_model(path: str, data: Data, machine: Machine) -> Any:
    from dask_frf import load

    forest = load(path, memory_budget=machine.memory_budget, storage_options=data.options.storage_options)
    return forest.set_params(**machine.parameters)


def target_of(forest: Any, target: str | None) -> str:
    if not (target := target or forest.forest_.target):
        raise click.UsageError("The model does not know its target's name. Pass --target.")
    return target


def read_for(forest: Any, data: Data, others: dict[str, Collection[str | None]], text: Collection[str] = ()) -> Any:
    """The model's features, typed as in training, and the `others` that each flag names.

    A model that was trained on an array has no names, and takes every other column in order.
    """
    schema, extra = forest.forest_.encoding.schema, [name for names in others.values() for name in names if name]
    names = data.check_has({"The model": schema.names or (), **others})
    features = list(schema.names or (name for name in names if name not in extra))
    if len(features) != schema.n_features:
        by_position = [schema.label(j) for j in range(schema.n_features)]  # what Zarr's 2-D arrays give
        if not set(by_position) <= set(names):
            raise ValueError(f"The model takes {schema.n_features} unnamed features, and the data has {len(features)}.")
        features = by_position
    wanted = list(dict.fromkeys([*features, *extra]))
    frame = data.read(wanted, [*text, *(features[j] for j in schema.categorical if schema.names)]).to_frame()
    return frame if list(frame.columns) == wanted else frame[wanted]


def text_labels(forest: Any, target: str) -> list[str]:
    """The target, if it must be read as text however much it looks like numbers."""
    return [target] if hasattr(forest, "classes_") and forest.classes_.dtype.kind in "OU" else []
