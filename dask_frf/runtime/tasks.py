"""Build task graphs whose keys read as the pipeline on the dashboard."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.task_spec import Alias, DataNode, GraphNode, Task, TaskRef

T = TypeVar("T")
FAN_IN = 4  # results that one merging task holds at once


class _Call(Delayed):
    """Knows only its own task and inputs. `dask.delayed` would give each call a copy of all their graphs."""

    __slots__ = ("_inputs", "_node")

    def __init__(self, node: GraphNode, inputs: Sequence[Delayed] = ()) -> None:
        super().__init__(node.key, None)
        self._node, self._inputs = node, inputs

    @property
    def dask(self) -> dict[Any, Any]:
        return graph_of([self])

    def __reduce__(self) -> Any:
        return _Call, (self._node, self._inputs)


def task(name: str, function: Callable[..., Any], /, *dependencies: Any, **constants: Any) -> Delayed:
    """A delayed call. The `dependencies` that are delayed or futures are resolved. Dask looks inside nothing."""
    inputs = [each for each in dependencies if isinstance(each, Delayed)]
    arguments = (TaskRef(each.key) if isinstance(each, Delayed) else each for each in dependencies)
    # A scheduler hands "data producers" to any idle worker. Others wait at a worker that has one of their inputs.
    anywhere = all(isinstance(each, _Call) and isinstance(each._node, DataNode) for each in inputs)
    return _Call(Task(unique(name), partial(function, **constants), *arguments, _data_producer=anywhere), inputs)


def literal(name: str, value: Any) -> Delayed:
    """A value that is in a graph once, however many tasks use it."""
    return _Call(DataNode(unique(name), value))


def unique(name: str) -> str:
    return f"{name}-{os.urandom(16).hex()}"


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
    """One flat graph of just what the tasks need, in time that is linear in its size."""
    return _walk(tasks)[0]


def fused_graph_of(tasks: Sequence[Delayed]) -> dict[Any, Any]:
    """The same, but a task reads the chunks that only it needs. Apart, the two often run on different workers.

    It also takes its own slices of a chunk. If a worker lost one slice, the chunk would be read again for that one
    alone, and its rows might come in another order.
    """
    graph, calls = _walk(tasks)
    users = Counter(each for key in graph for each in get_dependencies(graph, key))
    users.update(each.key for each in tasks)

    def is_data(key: Any) -> bool:
        return isinstance(graph.get(key), DataNode)

    def own_task(key: Any) -> Task | None:
        """The task behind one of the user's chunks, if nothing else needs it."""
        node = graph.get(key) if key not in calls and users[key] == 1 else None
        if isinstance(node, Alias):
            return own_task(node.target)
        return node if isinstance(node, Task) else None

    for key, call in calls.items():
        own = {each.key: node for each in call._inputs if (node := own_task(each.key)) is not None}
        sources = {name: {each for each in node.dependencies if not is_data(each)} for name, node in own.items()}
        readers = Counter(each for some in sources.values() for each in some)
        inlined = {
            name: own[name] for name, some in sources.items() if not some or any(readers[each] > 1 for each in some)
        }
        if inlined:
            fused = graph[key].substitute(inlined)
            anywhere = all(
                not sources[each.key] if each.key in inlined else each.key in calls and is_data(each.key)
                for each in call._inputs
            )
            graph[key] = Task(key, fused.func, *fused.args, _data_producer=anywhere)
    needed: dict[Any, Any] = {}
    for each in tasks:
        _copy_needed(each.key, graph, needed)
    return needed


def _walk(tasks: Iterable[Delayed]) -> tuple[dict[Any, Any], dict[Any, _Call]]:
    """The graph, and those of its tasks that are ours."""
    graph: dict[Any, Any] = {}
    calls, waiting = {}, list(tasks)
    while waiting:
        each = waiting.pop()
        if not isinstance(each, _Call):
            _copy_needed(each.key, each.dask, graph)
        elif each.key not in graph:
            graph[each.key], calls[each.key] = each._node, each
            waiting += each._inputs
    return graph, calls


def _copy_needed(key: Any, source: Any, graph: dict[Any, Any]) -> None:
    keys = [key]
    while keys:
        key = keys.pop()
        if key not in graph and key in source:  # a future's key need not be
            graph[key] = source[key]
            keys += get_dependencies(source, key)


def spans(rows: range, size: int) -> list[range]:
    """Cut rows into as few equal runs as have at most `size` each."""
    n_spans = -(-len(rows) // size)
    return [rows[len(rows) * k // n_spans : len(rows) * (k + 1) // n_spans] for k in range(n_spans)]
