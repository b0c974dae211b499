"""Put the results of a table's blocks together, as a NumPy array or as a lazy Dask array.

In this module, `meta` is an array of no rows with the results' dtype and their other dimensions, as in Dask.
"""

import math
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from dask.delayed import Delayed
from dask.task_spec import Alias

from dask_frf.kernels.layouts import Array
from dask_frf.runtime.tasks import graph_of, task, unique
from dask_frf.table.table import Table

if TYPE_CHECKING:
    import dask.array as da


def collect_array(table: Table, results: list[Delayed], meta: Array, phase: str) -> Array:
    """Compute the results of a table in memory. Each block's is copied to its rows at once, so none is held twice."""
    whole = np.empty((table.n_rows, *meta.shape[1:]), meta.dtype)
    copies = [
        task("collect", partial(np.copyto, whole[start:stop]), result)
        for (start, stop), result in zip(pairwise(table.bounds), results, strict=True)
    ]
    table.runner.compute(copies, phase)
    return whole


def lazy_array(name: str, results: list[Delayed], lengths: list[int] | None, meta: Array) -> "da.Array":
    """Return a Dask array that has the tasks' results as its row chunks. Their `lengths` may be unknown."""
    import dask.array as da

    name = unique(name)
    other_axes = (0,) * (meta.ndim - 1)
    aliases = [Alias((name, k, *other_axes), result.key) for k, result in enumerate(results)]
    graph = graph_of(results) | {alias.key: alias for alias in aliases}
    row_chunks = (math.nan,) * len(results) if lengths is None else tuple(lengths)
    other_chunks = [(size,) for size in meta.shape[1:]]
    return da.Array(graph, name, (row_chunks, *other_chunks), meta=meta)


def are_results_wide(result_bytes: int, feature_bytes: int) -> bool:
    """Say whether a row's results are so much larger than its features that the input's chunks may be too long."""
    return result_bytes > 2 * feature_bytes


def needs_shorter_blocks(table: Table, meta: Array, max_rows: int) -> bool:
    """Say whether a block's results would outgrow both the block and the budget, as many classes' probabilities do."""
    if meta.ndim != 2:
        return False
    return are_results_wide(meta.itemsize * meta.shape[1], table.row_bytes) and table.longest_block > max_rows
