"""Build task graphs whose keys read as the pipeline on the dashboard."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import dask
from dask.delayed import Delayed

T = TypeVar("T")
FAN_IN = 4  # results that one merging task holds at once


def task(name: str, function: Callable[..., Any], /, *dependencies: Any, **constants: Any) -> Delayed:
    """A delayed call. Dask resolves the `dependencies`, and never looks inside the `constants`."""
    call = dask.delayed(partial(function, **constants), name=name, traverse=False)
    return call(*dependencies, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def reduction(name: str, merge: Callable[..., Any], parts: Sequence[Delayed]) -> Delayed:
    """Merge results, in order, through a tree of tasks: `merge(*some_results)`."""
    while len(parts) > 1:
        parts = [task(name, merge, *group) for group in batches(parts, FAN_IN)]
    return parts[0]


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def packs(items: Iterable[T], sizes: Iterable[float], limit: float) -> list[list[T]]:
    """Runs of items whose sizes add up to at most `limit`. A larger item is on its own."""
    runs: list[list[T]] = []
    filled = 0.0
    for item, size in zip(items, sizes, strict=True):
        if not runs or filled + size > limit:
            runs.append([])
            filled = 0.0
        runs[-1].append(item)
        filled += size
    return runs


def graph_of(tasks: Iterable[Delayed]) -> dict[Any, Any]:
    """One flat graph. Dask's optimiser takes quadratic time over thousands of one-task layers."""
    layers: dict[Any, Any] = {}
    for each in tasks:
        layers.update(getattr(each.dask, "layers", None) or {id(each.dask): each.dask})
    return {key: value for layer in layers.values() for key, value in layer.items()}
