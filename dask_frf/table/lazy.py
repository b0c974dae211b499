"""Line up the chunks of Dask collections, so that every row keeps its own label."""

import math
import re
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import graph_of, task
from dask_frf.table.block import Reader, check_chunk, is_sparse, rows_of
from dask_frf.table.containers import check_lengths, is_lazy
from dask_frf.table.schema import Kinds, all_kinds
from dask_frf.table.table import BESIDE, Table, count_rows

# The first tasks of shuffles, whose rows come in a new order each time. A persisted result has none of them.
_UNORDERED = re.compile(r"zpartd|shuffle-transfer|hash-join-transfer")


class _Chunks(NamedTuple):
    pieces: list[Delayed]
    lengths: list[int] | None
    shuffles: frozenset[Any]


def lazy_table(X: Any, columns: dict[str, Any], reader: Reader, row_bytes: int, runner: Runner) -> Table:
    if not isinstance(X, da.Array):
        X, columns, reader = _one_frame(X, columns, reader)
    features = _chunks_of(X)
    lengths, parts = features.lengths, {"X": features.pieces}
    for role, column in columns.items():
        chunks = _chunks_of(column) if is_lazy(column) else None
        _check_same_order(features.shuffles, chunks.shuffles if chunks else frozenset(), role)
        lengths = lengths or count_rows(features.pieces, runner)
        parts[role] = _realigned(chunks, lengths, role, runner) if chunks else _shared(column, lengths, role, runner)
    pieces = [dict(zip(parts, each, strict=True)) for each in zip(*parts.values(), strict=True)]
    return Table(reader, pieces, lengths, True, row_bytes, runner, unordered=bool(features.shuffles))


def fetched(column: Any, role: str) -> Any:
    """Compute a column, for an X that this process holds."""
    _check_same_order(frozenset(), _chunks_of(column).shuffles, role)
    return column.compute()


def kinds_at(X: Any, positions: list[int], runner: Runner) -> Kinds:
    """What some columns of Python objects hold. Only a pass over them can tell."""
    from dask_frf.table.frames import kinds_of_each

    labels = None if isinstance(X, da.Array) else tuple(X.columns[positions])
    pieces = _chunks_of(X if labels is None else X[list(labels)]).pieces
    tasks = [task("find-kinds", kinds_of_each, piece, columns=labels) for piece in pieces]
    return all_kinds(dict(zip(positions, each, strict=False)) for each in runner.compute(tasks, "Reading types"))


def _check_same_order(shuffles: frozenset[Any], others: frozenset[Any], role: str) -> None:
    if shuffles != others:
        raise ValueError(
            f"X and {role} come from separate computations of a merge or shuffle, which order their rows "
            f"differently. Pass the Dask frame itself as X, and {role} as the name of one of its columns."
        )


def _one_frame(X: Any, columns: dict[str, Any], reader: Reader) -> tuple[Any, dict[str, Any], Reader]:
    """Put series back into the frame that they came from, and drop the columns that nobody needs."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    needed = list(dict.fromkeys([*(reader.columns or ()), *reader.named.values()]))
    X = X if len(needed) == len(set(X.columns)) else X[needed]
    named, apart = dict(reader.named), {}
    for role, column in columns.items():
        if hasattr(column, "npartitions") and not isinstance(column, da.Array) and are_co_aligned(X.expr, column.expr):
            named[role] = BESIDE.format(role)
            meta = X._meta.assign(**{named[role]: column._meta})
            X = X.map_partitions(_beside, column, role, meta=meta, enforce_metadata=False)
        else:
            apart[role] = column
    return X, apart, reader._replace(named=named)


def _beside(frame: Any, column: Any, role: str) -> Any:
    """By position, as everywhere else. Dask's `assign` would go by the index."""
    check_chunk(len(frame), len(column), role)
    return frame.assign(**{BESIDE.format(role): column.array})


def _chunks_of(collection: Any) -> _Chunks:
    if not isinstance(collection, da.Array):
        pieces = collection.to_delayed()
        return _Chunks(pieces, None, _shuffles(graph_of(pieces)))
    shuffles = _shuffles(collection.dask)
    # Optimising X and y apart would give each its own copy of a shuffle that they share.
    grid = collection.to_delayed(optimize_graph=not shuffles).reshape(collection.numblocks[0], -1)
    pieces = [row[0] if len(row) == 1 else task("join-columns", _side_by_side, *row) for row in grid]
    lengths = collection.chunks[0]
    return _Chunks(pieces, None if math.isnan(sum(lengths)) else list(lengths), shuffles)


def _shuffles(graph: Any) -> frozenset[Any]:
    names = {key[0] if isinstance(key, tuple) else key for key in graph}
    return frozenset(name for name in names if _UNORDERED.search(str(name)))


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
        cuts = [(max(start - bounds[k], 0), stop - bounds[k]) for k in touched]
        pieces.append(task(f"align-{role}", _cut_and_join, *(chunks.pieces[k] for k in touched), cuts=cuts))
    return pieces


def _cut_and_join(*chunks: Any, cuts: list[tuple[int, int]]) -> Any:
    runs = [rows_of(chunk, *cut) for chunk, cut in zip(chunks, cuts, strict=True)]
    if isinstance(runs[0], np.ndarray):
        return _side_by_side(*runs)
    import pandas as pd

    return pd.concat(runs)
