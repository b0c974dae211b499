"""Every use of Dask's private or undocumented API. A release that breaks one needs changes in this file alone.

`distributed`, `dask.array` and `dask.dataframe` are slow to import, so only the functions that need them do so.
"""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import dask.system
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task
from dask.typing import Key

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Future, Worker, as_completed

Graph = dict[Key, Any]  # The values are Dask's graph nodes, or the tuples that older collections have instead.


# Tasks and graphs


class DelayedWithoutGraph(Delayed):
    """A `Delayed` that stores no graph, and builds one whenever Dask asks for it."""

    __slots__ = ()

    def __init__(self, key: Key) -> None:
        super().__init__(key, None)

    @property
    def dask(self) -> Graph:
        return self.build_graph()

    def build_graph(self) -> Graph:
        raise NotImplementedError


def new_task(key: Key, function: Callable[..., Any], arguments: Iterable[Any], runs_anywhere: bool) -> Task:
    """Make a task. One that `runs_anywhere` goes to any idle worker, and others wait at a worker that has an input."""
    return Task(key, function, *arguments, _data_producer=runs_anywhere)


def with_inlined(task: Task, inputs: Mapping[Key, Task], runs_anywhere: bool) -> Task:
    """Return a task that computes some of its inputs itself."""
    fused = task.substitute(dict(inputs))
    return new_task(task.key, fused.func, fused.args, runs_anywhere)


def scheduler_callbacks(
    *, before_task: Callable[[Key], object] | None = None, after_task: Callable[[Key], object]
) -> list[tuple[Callable[..., object] | None, ...]]:
    """Return the `callbacks` argument of a local scheduler. Unlike a `Callback`, it affects no other computation."""
    pretask = None if before_task is None else lambda key, *_: before_task(key)
    return [(None, None, pretask, lambda key, *_: after_task(key), None)]


def joint_graph_of(arrays: Sequence["da.Array"], optimize: bool) -> Graph:
    """Return one flat graph for several arrays, in which they share their common tasks even if it is optimized."""
    from dask.array.optimization import optimize as optimize_arrays

    graph = HighLevelGraph.merge(*(array.dask for array in arrays))
    if optimize and arrays:
        return dict(optimize_arrays(graph, [array.__dask_keys__() for array in arrays]))
    return dict(graph)


# Collections


def meta_of(collection: Any) -> Any:
    """Return an empty array or frame with the types of a Dask collection."""
    return collection._meta


def is_dask_frame_or_series(value: object) -> bool:
    return hasattr(type(value), "expr")


def are_co_aligned(frame: "dd.DataFrame", series: "dd.Series") -> bool:
    """Say whether both come from one frame by steps that keep its partitions."""
    from dask.dataframe.dask_expr import _expr

    return bool(_expr.are_co_aligned(frame.expr, series.expr))


# What was done to a frame or series, from the steps of its expression


def indexes_sorted_by_from_pandas(frame: "dd.DataFrame | dd.Series") -> list["pd.Index"]:
    """Return the original index of each pandas source that `from_pandas` was allowed to sort."""
    from dask.dataframe.dask_expr.io import FromPandas

    return [source.operand("frame")._data.index for source in _steps(frame, FromPandas) if source.sort]


def has_sort_step(frame: "dd.DataFrame | dd.Series") -> bool:
    """Say whether it went through `set_index` or `sort_values`."""
    from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues

    return bool(_steps(frame, BaseSetIndexSortValues))


def has_concat_step(frame: "dd.DataFrame | dd.Series") -> bool:
    from dask.dataframe.dask_expr._concat import Concat

    return bool(_steps(frame, Concat))


def has_persist_step(frame: "dd.DataFrame | dd.Series") -> bool:
    """Say whether it starts from a bare graph, as after `persist`, which hides all the earlier steps."""
    from dask.dataframe.dask_expr.io import FromGraph

    return bool(_steps(frame, FromGraph))


def _steps(frame: "dd.DataFrame | dd.Series", step_type: type) -> list[Any]:
    return list(frame.expr.find_operations(step_type))


# What was done to a collection, from the names of its tasks. tests/runtime/test_dask_internals.py pins those names.

_SHUFFLE = re.compile(r"zpartd|shuffle-transfer|hash-join-transfer")
_FRAME_TO_ARRAY = re.compile(r"(^|-)values-")
_FROM_PANDAS = re.compile(r"^frompandas-")


def shuffles_in(graph: Iterable[Key]) -> frozenset[str]:
    """Name the first tasks of Dask's shuffles, whose rows come in a new order each time. `persist` leaves none."""
    return _names_in(graph, _SHUFFLE)


def comes_from_a_frame(collection: Any) -> bool:
    """Say whether a Dask collection is a frame or series, or an array that was made of one."""
    return is_dask_frame_or_series(collection) or bool(_names_in(collection.dask.layers, _FRAME_TO_ARRAY))


def is_array_from_a_frame(value: Any) -> bool:
    """Say whether any value is a Dask array that was made of a Dask frame or series."""
    is_array = hasattr(type(value), "numblocks")
    return is_array and (comes_from_a_frame(value) or bool(_names_in(value.dask, _FROM_PANDAS)))


def pandas_indexes_in(array: "da.Array") -> list["pd.Index"]:
    """Return the index of each partition that `from_pandas` has put into an array's graph."""
    return [array.dask[key].value.index for key in array.dask if _FROM_PANDAS.search(_name_of(key))]


def _names_in(keys: Iterable[Key], pattern: re.Pattern[str]) -> frozenset[str]:
    return frozenset(filter(pattern.search, set(map(_name_of, keys))))


def _name_of(key: Key) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


# Machines, workers and clients


def usable_cores() -> int:
    """Count the cores that this process may use, within a container's limit."""
    return int(dask.system.CPU_COUNT)


def usable_memory() -> int:
    """Return the bytes that this process may use in all, within a container's limit."""
    from distributed.system import MEMORY_LIMIT

    return int(MEMORY_LIMIT)


def current_worker() -> "Worker | None":
    """Return the worker whose task this thread is running, if any."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    state = getattr(distributed.worker.thread_state, "execution_state", None)
    return state["worker"] if state else None


def thread_count_of(worker: "Worker") -> int:
    return worker.state.nthreads


def memory_limit_of(worker: "Worker") -> int | None:
    return worker.memory_manager.memory_limit


def active_task_keys(dask_worker: "Worker") -> list[Key]:
    """List the tasks that a worker is running or is about to run. `Client.run` fills in an argument of this name."""
    return [task.key for task in (*dask_worker.state.executing, *dask_worker.state.ready)]


def unfinished_futures(arriving: "as_completed") -> list["Future"]:
    return list(arriving.futures)


def is_lost_contact(reply: object) -> bool:
    """Say whether a reply from `Client.run` means that its worker is out of reach.

    A dead worker refuses the connection. One whose network has failed says nothing, until Dask gives up.
    """
    from distributed.comm import CommClosedError

    if isinstance(reply, CommClosedError | TimeoutError):
        return True
    if isinstance(getattr(reply, "__cause__", None), CommClosedError):
        return True
    timeouts = "Timed out trying to connect", "Timed out during handshake"
    return isinstance(reply, OSError) and str(reply).startswith(timeouts)
