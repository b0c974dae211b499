"""Make a table of Dask collections, with their chunks lined up so that every row keeps its own label."""

import math
import zlib
from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed

from dask_frf.runtime.dask_internals import (
    Graph,
    are_co_aligned,
    comes_from_a_frame,
    is_dask_frame_or_series,
    joint_graph_of,
    meta_of,
    shuffles_in,
)
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import graph_of, task
from dask_frf.table.block import is_sparse
from dask_frf.table.containers import is_lazy, rows_of
from dask_frf.table.reader import Reader
from dask_frf.table.role_columns import check_chunk_length, check_length
from dask_frf.table.row_order import check_same_shuffles, computed_apart_error, match_row_order
from dask_frf.table.schema import Kinds, all_kinds
from dask_frf.table.table import Table, attached_name, count_rows

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


class _Chunks(NamedTuple):
    """One Dask collection, as chunks of whole rows."""

    pieces: list[Delayed]
    lengths: list[int] | None  # None if Dask does not know them
    shuffles: frozenset[str]  # the names of the shuffles that its rows went through


def lazy_table(
    X: "da.Array | dd.DataFrame", apart: dict[str, Any], reader: Reader, row_bytes: int, runner: Runner
) -> Table:
    """Make a table with a block for each chunk of X. The roles that are `apart` from X may be lazy or in memory."""
    if not isinstance(X, da.Array):
        X, apart, reader = _attach_series(X, apart, reader)
    collections = {"X": X} | {role: column for role, column in apart.items() if is_lazy(column)}
    # X alone may be for a lazy result, which Dask optimizes later together with whatever else the user asks for.
    chunks = _joint_chunks_of(collections, optimize=bool(apart))
    features = chunks["X"]
    lengths = features.lengths
    pieces_by_role = {"X": features.pieces}
    for role, column in apart.items():
        check_same_shuffles(features.shuffles, chunks[role].shuffles if role in chunks else frozenset(), role)
        lengths = lengths or count_rows(features.pieces, runner)
        column = match_row_order(X, column, sum(lengths), role)
        if role not in chunks:
            pieces_by_role[role] = _share_slices(column, lengths, role, runner)
            continue
        if comes_from_a_frame(column) or not isinstance(X, da.Array):
            _check_repeatable(features.pieces[0], chunks[role].pieces[0], role, runner)
        pieces_by_role[role] = _rechunk(chunks[role], lengths, role, runner)
    pieces = [{role: each[k] for role, each in pieces_by_role.items()} for k in range(len(features.pieces))]
    return Table(
        reader, pieces, lengths, lazy=True, row_bytes=row_bytes, runner=runner, unordered=bool(features.shuffles)
    )


def compute_column(X: Any, column: "da.Array | dd.Series", role: str) -> Any:
    """Compute a lazy column, in the order of an X that this process holds."""
    check_same_shuffles(frozenset(), _chunks_of(column).shuffles, role)
    column = match_row_order(X, column, X.shape[0], role)
    return column.compute() if is_lazy(column) else column


def compute_kinds(X: "da.Array | dd.DataFrame", positions: list[int], runner: Runner) -> Kinds:
    """Find the kinds of value in some columns of Python objects. In an array, those are all of its columns."""
    from dask_frf.table.frames import kinds_of_each

    labels = None
    if not isinstance(X, da.Array):
        labels = tuple(X.columns[positions])
        X = X[list(labels)]
    tasks = [task("find-kinds", kinds_of_each, piece, columns=labels) for piece in _chunks_of(X).pieces]
    by_chunk = runner.compute(tasks, "Reading types")
    return all_kinds(dict(zip(positions, kinds, strict=False)) for kinds in by_chunk)


def _check_repeatable(features: Delayed, column: Delayed, role: str, runner: Runner) -> None:
    """Refuse a column that is read apart from X, if two readings give its first rows in different orders.

    Dask gives each part of a frame its own copy of the reading task. A query without ORDER BY then mixes them up.
    """
    if not graph_of([features]).keys().isdisjoint(graph_of([column])):
        return

    def read_hashes() -> _Hashes:
        return runner.compute([task(f"check-{role}", _hash_values, column)])[0]

    first, second = read_hashes(), read_hashes()
    if first.in_order != second.in_order and first.any_order == second.any_order:
        raise computed_apart_error("a source with no fixed order", role)


class _Hashes(NamedTuple):
    in_order: int
    any_order: int


def _hash_values(column: Any) -> _Hashes:
    import pandas as pd

    hashes = pd.util.hash_pandas_object(pd.Series(column), index=False).to_numpy()
    return _Hashes(in_order=zlib.crc32(hashes), any_order=int(hashes.sum()))


def _attach_series(
    X: "dd.DataFrame", apart: dict[str, Any], reader: Reader
) -> tuple["dd.DataFrame", dict[str, Any], Reader]:
    """Put series back into the frame that they came from, and drop the columns that nobody needs.

    Return that frame, the roles that are still apart, and a reader that finds the others in the frame.
    """
    needed = list(dict.fromkeys([*(reader.columns or ()), *reader.named.values()]))
    if len(needed) != len(set(X.columns)):
        X = X[needed]
    named = dict(reader.named)
    still_apart = {}
    for role, column in apart.items():
        if is_dask_frame_or_series(column) and are_co_aligned(X, column):
            named[role] = attached_name(role)
            meta = meta_of(X).assign(**{named[role]: meta_of(column)})
            X = X.map_partitions(_attach, column, role, meta=meta, enforce_metadata=False)
        else:
            still_apart[role] = column
    return X, still_apart, reader._replace(named=named)


def _attach(frame: "pd.DataFrame", column: "pd.Series", role: str) -> "pd.DataFrame":
    """Add a column by position, as rows are matched everywhere else. Dask's `assign` would go by the index."""
    check_chunk_length(len(frame), len(column), role)
    return frame.assign(**{attached_name(role): column.array})


def _joint_chunks_of(collections: dict[str, Any], optimize: bool) -> dict[str, _Chunks]:
    """Give the arrays one graph. Optimized apart, slices of one array would each get their own copy of its source."""
    graph = joint_graph_of([each for each in collections.values() if isinstance(each, da.Array)], optimize)
    return {role: _chunks_of(each, graph) for role, each in collections.items()}


def _chunks_of(collection: Any, graph: Graph | None = None) -> _Chunks:
    """List a collection's chunks of whole rows. Those of an array are looked up in `graph`, if one is given."""
    if not isinstance(collection, da.Array):
        partitions = collection.to_delayed()
        return _Chunks(partitions, lengths=None, shuffles=shuffles_in(graph_of(partitions)))
    own_graph = collection.__dask_graph__()
    if graph is None:
        graph = dict(own_graph)
    pieces = []
    for keys in collection.__dask_keys__():
        side_by_side = [Delayed(key, graph) for key in flatten([keys])]
        pieces.append(side_by_side[0] if len(side_by_side) == 1 else task("join-columns", _hstack, *side_by_side))
    lengths = collection.chunks[0]
    are_known = not math.isnan(sum(lengths))
    return _Chunks(pieces, lengths=list(lengths) if are_known else None, shuffles=shuffles_in(own_graph))


def _hstack(*chunks: Any) -> Any:
    """Do as `np.hstack`, also for sparse and masked arrays."""
    if any(map(is_sparse, chunks)):
        import scipy.sparse

        return scipy.sparse.hstack(chunks)
    if any(map(np.ma.isMaskedArray, chunks)):
        return np.ma.hstack(chunks)
    return np.hstack(chunks)


def _share_slices(column: Any, lengths: list[int], role: str, runner: Runner) -> list[Any]:
    """Slice a column that this process holds into chunks of the given lengths, as dependencies for tasks."""
    check_length(sum(lengths), len(column), role)
    bounds = [0, *accumulate(lengths)]
    return runner.share_each(role, [rows_of(column, start, stop) for start, stop in pairwise(bounds)])


def _rechunk(chunks: _Chunks, new_lengths: list[int], role: str, runner: Runner) -> list[Delayed]:
    """Return tasks that give a lazy column in chunks of new lengths."""
    lengths = chunks.lengths or count_rows(chunks.pieces, runner)
    check_length(sum(new_lengths), sum(lengths), role)
    if lengths == new_lengths:
        return chunks.pieces
    bounds = [0, *accumulate(lengths)]
    pieces = []
    for start, stop in pairwise([0, *accumulate(new_lengths)]):
        # Even an empty chunk takes a slice of an old one, to get its type.
        first = min(bisect_right(bounds, start), len(lengths)) - 1
        end = max(bisect_left(bounds, stop), first + 1)
        ranges = [(max(start - bounds[k], 0), stop - bounds[k]) for k in range(first, end)]
        pieces.append(task(f"align-{role}", _slice_and_join, *chunks.pieces[first:end], ranges=ranges))
    return pieces


def _slice_and_join(*chunks: Any, ranges: list[tuple[int, int]]) -> Any:
    slices = [rows_of(chunk, start, stop) for chunk, (start, stop) in zip(chunks, ranges, strict=True)]
    if isinstance(slices[0], np.ndarray):
        return _hstack(*slices)
    import pandas as pd

    return pd.concat(slices)
