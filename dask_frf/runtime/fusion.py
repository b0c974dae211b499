"""Fuse the tasks that read the user's chunks into our tasks that use them, before a graph goes to a cluster."""

from collections import Counter
from collections.abc import Sequence

from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.task_spec import Alias, DataNode, GraphNode, Task
from dask.typing import Key

from dask_frf.runtime.dask_internals import Graph, with_inlined
from dask_frf.runtime.tasks import Call, copy_with_dependencies, graph_and_calls_of, is_literal


def fused_graph_of(tasks: Sequence[Delayed]) -> Graph:
    """Do as `graph_of`, but have each of our tasks compute two kinds of input itself, if no other task needs them.

    One kind is a chunk that is read from storage. Apart, the read and its user often run on different workers.

    The other is a set of slices of one chunk, such as its X and its y. If a worker lost one slice, the chunk would be
    read again for that one alone, and its rows might come in another order.
    """
    graph, calls = graph_and_calls_of(tasks)
    n_users = Counter(dependency for key in graph for dependency in get_dependencies(graph, key))
    n_users.update(each.key for each in tasks)

    def exclusive_task(key: Key) -> Task | None:
        """Return the task behind one of the user's chunks, if it has only one user."""
        if key in calls or n_users[key] != 1:
            return None
        node = graph.get(key)
        if isinstance(node, Alias):
            return exclusive_task(node.target)
        return node if isinstance(node, Task) else None

    for key, call in calls.items():
        exclusive = {each.key: node for each in call.inputs if (node := exclusive_task(each.key)) is not None}
        graph[key] = _fuse(call, exclusive, graph)

    needed: Graph = {}
    for each in tasks:
        copy_with_dependencies(each.key, graph, needed)
    return needed


def _fuse(call: Call, exclusive: dict[Key, Task], graph: Graph) -> GraphNode:
    """Return a call's graph node, with the reads and the slices among its `exclusive` inputs inlined."""
    sources_of = {
        key: {source for source in node.dependencies if not isinstance(graph.get(source), DataNode)}
        for key, node in exclusive.items()
    }
    n_slices = Counter(source for sources in sources_of.values() for source in sources)
    reads = {key for key, sources in sources_of.items() if not sources}
    slices = {key for key, sources in sources_of.items() if any(n_slices[source] > 1 for source in sources)}
    if not (reads or slices):
        return call.node
    runs_anywhere = all(each.key in reads or is_literal(each) for each in call.inputs)
    return with_inlined(graph[call.key], {key: exclusive[key] for key in reads | slices}, runs_anywhere)
