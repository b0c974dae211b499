"""Copy a few features of a node's rows out of the table. The rows themselves stay where they are."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.jit.lanes import BIN_LANES, prefetch, select, store
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.jit.unroll import four_indices, unroll_by_four
from dask_frf.kernels.layouts import NUMERIC, Array, SparseIndex
from dask_frf.kernels.targets.leaf_sample import LeafSampler

# A feature that a node is about to try.
CANDIDATE = np.dtype(
    [
        ("feature", "u4"),  # among the tree's features
        ("column", "u4"),  # in the rows at hand
        ("buffer", "u4"),  # the row of scratch that its bins are copied to
        ("category_start", "i4"),
    ]
)

_UNCACHED_ROWS = 2048  # A node with more is probably not in the cache yet.
_TILE_ROWS = 128  # So many stay in the nearest cache while their features are copied.
_PREFETCH_ROWS = 32


class TreeInputs(NamedTuple):
    """What a tree sees of the rows at hand."""

    bins: Array  # [row, column]
    y: Array
    features: Array  # FEATURE
    category_order: Array  # the tree's own bin for each bin of the categorical features
    leaf_sampler: LeafSampler
    sparse_index: SparseIndex = SparseIndex()


@inlined
def set_candidate(candidates: Array, k: int, features: Array, feature: int, buffer: int) -> None:
    candidate, known = candidates[uint64(k)], features[uint64(feature)]
    candidate["feature"] = feature
    candidate["buffer"] = buffer
    candidate["column"] = known["column"]
    candidate["category_start"] = known["category_start"]


@inlined
def gather(inputs: TreeInputs, rows: Array, candidates: Array, buffers: Array) -> None:
    """Copy the rows' bins of each candidate to its row of `buffers`, with categories in the tree's order.

    The first row's bin also fills the lanes after the last, so that a search for extremes needs no mask.
    """
    if len(inputs.sparse_index.starts) and _has_few_entries(inputs.sparse_index, candidates, len(rows)):
        _gather_sparse(inputs.sparse_index, rows, candidates, buffers)
    else:
        for top in rolled(0, len(rows), _TILE_ROWS):
            unroll_by_four(_gather_tile, len(candidates), (inputs.bins, rows, top, candidates, buffers))
    if len(inputs.category_order):
        _reorder_categories(inputs.category_order, len(rows), candidates, buffers)
    for k in rolled(len(candidates)):
        column = buffers[candidates[k]["buffer"]]
        store(column, len(rows), column[0])


@inlined
def _gather_tile(first: int, width: int, bins: Array, rows: Array, top: int, candidates: Array, buffers: Array) -> None:
    ka, kb, kc, kd = four_indices(first, width)
    a, b, c, d = candidates[ka], candidates[kb], candidates[kc], candidates[kd]
    columns = a["column"], b["column"], c["column"], d["column"]
    outs = buffers[a["buffer"]], buffers[b["buffer"]], buffers[c["buffer"]], buffers[d["buffer"]]
    stop = min(top + _TILE_ROWS, len(rows))
    if len(rows) > _UNCACHED_ROWS and top + 2 * _TILE_ROWS <= len(rows):
        for i in rolled(top, stop):
            _gather_row(bins, rows, columns, outs, i)
            for column in columns:
                prefetch(bins[rows[uint64(i + _TILE_ROWS)]["index"]], column)
    else:
        for i in rolled(top, stop):
            _gather_row(bins, rows, columns, outs, i)


@inlined
def _gather_row(bins: Array, rows: Array, columns: tuple[int, ...], outs: tuple[Array, ...], i: int) -> None:
    i = uint64(i)
    row = bins[rows[i]["index"]]
    found = row[columns[0]], row[columns[1]], row[columns[2]], row[columns[3]]
    outs[0][i], outs[1][i], outs[2][i], outs[3][i] = found


@inlined
def _has_few_entries(index: SparseIndex, candidates: Array, n_rows: int) -> bool:
    """Say whether the candidates' whole columns have fewer entries than the node has values to copy."""
    n_entries = 0
    for k in range(len(candidates)):
        column = candidates[k]["column"]
        n_entries += index.starts[column + 1] - index.starts[column]
    return n_entries < n_rows * len(candidates)


@inlined
def _gather_sparse(index: SparseIndex, rows: Array, candidates: Array, buffers: Array) -> None:
    """Fill each buffer with the bin of 0, and then write the entries of the node's rows over it."""
    for i in range(len(rows)):
        index.positions[rows[i]["index"]] = i
    for k in range(len(candidates)):
        column, out = candidates[k]["column"], buffers[candidates[k]["buffer"]]
        for start in range(0, len(rows), BIN_LANES):
            store(out, start, index.zero_bins[column])
        for entry in rolled(index.starts[column], index.starts[column + 1]):
            row = index.rows[uint64(entry)]
            # A row of another node has a stale position. Its entry goes into the padding.
            position = uint64(min(index.positions[row], len(rows) - 1))
            position = uint64(select(rows[position]["index"] == row, int64(position), len(rows)))
            out[position] = index.bins[uint64(entry)]


@inlined
def _reorder_categories(category_order: Array, n_rows: int, candidates: Array, buffers: Array) -> None:
    for k in rolled(len(candidates)):
        start, column = candidates[k]["category_start"], buffers[candidates[k]["buffer"]]
        if start != NUMERIC:
            for i in rolled(n_rows):
                column[i] = category_order[uint64(start) + column[i]]


@kernel
def copy_rows(table: Array, rows: Array, out: Array) -> None:
    """Copy the whole rows of `table` that some ROWs point to, which lie far apart, to the front of `out`."""
    for i in range(len(rows)):
        coming = table[rows[min(i + _PREFETCH_ROWS, len(rows) - 1)]["index"]]
        prefetch(coming, 0)
        prefetch(coming, len(coming) - 1)
        row, copy = table[rows[i]["index"]], out[i]
        for j in range(len(row)):
            copy[j] = row[j]
