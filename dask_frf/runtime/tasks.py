"""Build task graphs whose keys read as the pipeline on the dashboard, and divide work among their tasks."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.task_spec import DataNode, GraphNode, TaskRef
from dask.typing import Key

from dask_frf.runtime.dask_internals import DelayedWithoutGraph, Graph, new_task

FAN_IN = 4  # results that one merging task holds at once


class Call(DelayedWithoutGraph):
    """A task or literal of ours. It knows only its inputs, where `dask.delayed` would copy all their graphs."""

    __slots__ = ("inputs", "node")

    def __init__(self, node: GraphNode, inputs: Sequence[Delayed] = ()) -> None:
        super().__init__(node.key)
        self.node = node
        self.inputs = inputs

    def build_graph(self) -> Graph:
        return graph_of([self])

    def __reduce__(self) -> Any:
        return Call, (self.node, self.inputs)


def task(name: str, function: Callable[..., Any], /, *dependencies: Any, **constants: Any) -> Delayed:
    """Delay the call `function(*dependencies, **constants)`.

    Dependencies that are delayed or futures are replaced by their results. Dask looks inside no other argument.
    """
    inputs = [each for each in dependencies if isinstance(each, Delayed)]
    arguments = (TaskRef(each.key) if isinstance(each, Delayed) else each for each in dependencies)
    runs_anywhere = all(map(is_literal, inputs))
    return Call(new_task(unique(name), partial(function, **constants), arguments, runs_anywhere), inputs)


def literal(name: str, value: Any) -> Delayed:
    """Wrap a value, so that it is in a graph once however many tasks use it."""
    return Call(DataNode(unique(name), value))


def is_literal(value: Delayed) -> bool:
    return isinstance(value, Call) and isinstance(value.node, DataNode)


def unique(name: str) -> str:
    """Return a new key, which the dashboard groups under `name`."""
    return f"{name}-{os.urandom(16).hex()}"


def reduction(name: str, merge: Callable[..., Any], parts: Sequence[Delayed]) -> Delayed:
    """Merge results in their order, through a tree of tasks that each call `merge(*some_results)`."""
    while len(parts) > 1:
        parts = [task(name, merge, *group) for group in batches(parts, FAN_IN)]
    return parts[0]


# Graphs


def graph_of(tasks: Iterable[Delayed]) -> Graph:
    """Return one flat graph of just what the tasks need, in time that is linear in its size."""
    graph, _ = graph_and_calls_of(tasks)
    return graph


def graph_and_calls_of(tasks: Iterable[Delayed]) -> tuple[Graph, dict[Key, Call]]:
    """Do as `graph_of`, and also return the tasks that are ours and not from the user's collections."""
    graph: Graph = {}
    calls: dict[Key, Call] = {}
    waiting = list(tasks)
    while waiting:
        delayed = waiting.pop()
        if not isinstance(delayed, Call):
            copy_with_dependencies(delayed.key, delayed.dask, graph)
        elif delayed.key not in graph:
            graph[delayed.key] = delayed.node
            calls[delayed.key] = delayed
            waiting += delayed.inputs
    return graph, calls


def copy_with_dependencies(key: Key, source: Mapping[Key, Any], destination: Graph) -> None:
    """Copy a task, and all that it needs, from one graph to another."""
    waiting = [key]
    while waiting:
        key = waiting.pop()
        if key not in destination and key in source:  # A future's key need not be in any graph.
            destination[key] = source[key]
            waiting += get_dependencies(source, key)


# Dividing work


def batches[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    """Divide items into runs of `size`. The last one may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def packs[T](items: Iterable[T], sizes: Iterable[float], limit: float) -> list[list[T]]:
    """Divide items into runs whose sizes add up to at most `limit`. A larger item is on its own."""
    runs: list[list[T]] = []
    filled = 0.0
    for item, size in zip(items, sizes, strict=True):
        if not runs or filled + size > limit:
            runs.append([])
            filled = 0.0
        runs[-1].append(item)
        filled += size
    return runs


def spans(rows: range, size: int) -> list[range]:
    """Divide rows into as few equal runs as have at most `size` each."""
    n_spans = -(-len(rows) // size)
    return [rows[len(rows) * k // n_spans : len(rows) * (k + 1) // n_spans] for k in range(n_spans)]
