"""Line up the chunks of Dask collections, so that every row keeps its own label."""

import math
import zlib
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.optimization import optimize as optimize_arrays
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from dask_frf.runtime.dask_internals import meta_of
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import graph_of, task
from dask_frf.table.block import Reader, check_chunk, is_sparse, rows_of
from dask_frf.table.containers import check_lengths, is_lazy
from dask_frf.table.row_order import (
    check_same_shuffles,
    comes_from_a_frame,
    computed_apart,
    in_the_order_of,
    shuffles_in,
)
from dask_frf.table.schema import Kinds, all_kinds
from dask_frf.table.table import BESIDE, Table, count_rows


class _Chunks(NamedTuple):
    pieces: list[Delayed]
    lengths: list[int] | None
    shuffles: frozenset[Any]


def lazy_table(X: Any, columns: dict[str, Any], reader: Reader, row_bytes: int, runner: Runner) -> Table:
    if not isinstance(X, da.Array):
        X, columns, reader = _one_frame(X, columns, reader)
    lazy = {"X": X} | {role: column for role, column in columns.items() if is_lazy(column)}
    # Dask optimises a lazy result when it is computed, together with whatever else the user asks for.
    chunks = _chunks_together(lazy, optimize=bool(columns))
    features = chunks["X"]
    lengths, parts = features.lengths, {"X": features.pieces}
    for role, column in columns.items():
        check_same_shuffles(features.shuffles, chunks[role].shuffles if role in chunks else frozenset(), role)
        lengths = lengths or count_rows(features.pieces, runner)
        column = in_the_order_of(X, column, sum(lengths), role)
        if role not in chunks:
            parts[role] = _shared(column, lengths, role, runner)
            continue
        if comes_from_a_frame(column) or not isinstance(X, da.Array):
            _check_repeatable(features.pieces[0], chunks[role].pieces[0], role, runner)
        parts[role] = _realigned(chunks[role], lengths, role, runner)
    pieces = [dict(zip(parts, each, strict=True)) for each in zip(*parts.values(), strict=True)]
    return Table(reader, pieces, lengths, True, row_bytes, runner, unordered=bool(features.shuffles))


def fetched(X: Any, column: Any, role: str) -> Any:
    """Compute a column, for an X that this process holds."""
    check_same_shuffles(frozenset(), _chunks_of(column).shuffles, role)
    column = in_the_order_of(X, column, X.shape[0], role)
    return column.compute() if is_lazy(column) else column


def kinds_at(X: Any, positions: list[int], runner: Runner) -> Kinds:
    """What some columns of Python objects hold. Only a pass over them can tell."""
    from dask_frf.table.frames import kinds_of_each

    labels = None if isinstance(X, da.Array) else tuple(X.columns[positions])
    pieces = _chunks_of(X if labels is None else X[list(labels)]).pieces
    tasks = [task("find-kinds", kinds_of_each, piece, columns=labels) for piece in pieces]
    return all_kinds(dict(zip(positions, each, strict=False)) for each in runner.compute(tasks, "Reading types"))


def _check_repeatable(features: Delayed, column: Delayed, role: str, runner: Runner) -> None:
    """Refuse a column that is read apart from X, if two readings give its first rows in different orders.

    Dask gives each part of a frame its own copy of the reading task. A query without ORDER BY then mixes them up.
    """
    if not graph_of([features]).keys().isdisjoint(graph_of([column])):
        return
    first, second = (runner.compute([task(f"check-{role}", _value_hashes, column)])[0] for _ in range(2))
    if first != second and first.any_order == second.any_order:
        raise computed_apart("a source with no fixed order", role)


class _Hashes(NamedTuple):
    in_order: int
    any_order: int


def _value_hashes(column: Any) -> _Hashes:
    import pandas as pd

    hashes = pd.util.hash_pandas_object(pd.Series(column), index=False).to_numpy()
    return _Hashes(zlib.crc32(hashes), int(hashes.sum()))


def _one_frame(X: Any, columns: dict[str, Any], reader: Reader) -> tuple[Any, dict[str, Any], Reader]:
    """Put series back into the frame that they came from, and drop the columns that nobody needs."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    needed = list(dict.fromkeys([*(reader.columns or ()), *reader.named.values()]))
    X = X if len(needed) == len(set(X.columns)) else X[needed]
    named, apart = dict(reader.named), {}
    for role, column in columns.items():
        if hasattr(column, "npartitions") and not isinstance(column, da.Array) and are_co_aligned(X.expr, column.expr):
            named[role] = BESIDE.format(role)
            meta = meta_of(X).assign(**{named[role]: meta_of(column)})
            X = X.map_partitions(_beside, column, role, meta=meta, enforce_metadata=False)
        else:
            apart[role] = column
    return X, apart, reader._replace(named=named)


def _beside(frame: Any, column: Any, role: str) -> Any:
    """By position, as everywhere else. Dask's `assign` would go by the index."""
    check_chunk(len(frame), len(column), role)
    return frame.assign(**{BESIDE.format(role): column.array})


def _chunks_together(collections: dict[str, Any], optimize: bool) -> dict[str, _Chunks]:
    """Give the arrays one graph. Optimised apart, slices of one array would each get their own copy of its source."""
    arrays = [each for each in collections.values() if isinstance(each, da.Array)]
    graph = HighLevelGraph.merge(*(array.dask for array in arrays))
    if optimize and arrays:
        graph = optimize_arrays(graph, [array.__dask_keys__() for array in arrays])
    tasks = dict(graph)
    return {role: _chunks_of(each, tasks) for role, each in collections.items()}


def _chunks_of(collection: Any, graph: Any = None) -> _Chunks:
    """An array's chunks are looked up in `graph`, if one is given."""
    if not isinstance(collection, da.Array):
        pieces = collection.to_delayed()
        return _Chunks(pieces, None, shuffles_in(graph_of(pieces)))
    graph = dict(collection.dask) if graph is None else graph
    rows = ([Delayed(key, graph) for key in flatten([keys])] for keys in collection.__dask_keys__())
    pieces = [row[0] if len(row) == 1 else task("join-columns", _side_by_side, *row) for row in rows]
    lengths = collection.chunks[0]
    return _Chunks(pieces, None if math.isnan(sum(lengths)) else list(lengths), shuffles_in(collection.dask))


def _side_by_side(*chunks: Any) -> Any:
    if any(map(is_sparse, chunks)):
        import scipy.sparse

        return scipy.sparse.hstack(chunks)
    return (np.ma if any(map(np.ma.isMaskedArray, chunks)) else np).hstack(chunks)


def _shared(column: Any, lengths: list[int], role: str, runner: Runner) -> list[Any]:
    """Hand out a column that this process holds."""
    check_lengths(sum(lengths), len(column), role)
    bounds = [0, *accumulate(lengths)]
    return runner.share_each(role, [rows_of(column, bounds[k], bounds[k + 1]) for k in range(len(lengths))])


def _realigned(chunks: _Chunks, wanted: list[int], role: str, runner: Runner) -> list[Delayed]:
    """Cut a column where X is cut."""
    lengths = chunks.lengths or count_rows(chunks.pieces, runner)
    check_lengths(sum(wanted), sum(lengths), role)
    if lengths == wanted:
        return chunks.pieces
    bounds, pieces = [0, *accumulate(lengths)], []
    for stop, length in zip(accumulate(wanted), wanted, strict=True):
        start = stop - length
        first = min(bisect_right(bounds, start), len(lengths)) - 1
        touched = range(first, max(bisect_left(bounds, stop), first + 1))
        edges = [(max(start - bounds[k], 0), stop - bounds[k]) for k in touched]
        pieces.append(task(f"align-{role}", _cut_and_join, *(chunks.pieces[k] for k in touched), edges=edges))
    return pieces


def _cut_and_join(*chunks: Any, edges: list[tuple[int, int]]) -> Any:
    runs = [rows_of(chunk, *cut) for chunk, cut in zip(chunks, edges, strict=True)]
    if isinstance(runs[0], np.ndarray):
        return _side_by_side(*runs)
    import pandas as pd

    return pd.concat(runs)
