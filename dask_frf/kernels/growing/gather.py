"""Pick a few features of a node's rows out of the table. Rows stay where they are."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.jit.lanes import BIN_LANES, prefetch, select, store
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.jit.unroll import four, unroll_by_four
from dask_frf.kernels.layouts import NUMERIC, Array, SparseIndex
from dask_frf.kernels.targets.leaf_sample import LeafSampler

# One of the tree's features, where its bins are in a row, and the column of scratch that they go to.
PICK = np.dtype([("feature", "u4"), ("source", "u4"), ("slot", "u4"), ("ranks", "i4")])

_UNCACHED = 2048  # past this many rows, a node is probably not in the cache yet
_TILE = 128  # rows that stay in the nearest cache while their features are picked out
_AHEAD = 32  # rows


class Bag(NamedTuple):
    """What a tree sees of the table."""

    bins: Array  # [row, column]
    targets: Array
    features: Array  # FEATURE
    category_order: Array  # the tree's order for the levels of categorical features
    leaf_sampler: LeafSampler
    entries: SparseIndex = SparseIndex()


@inlined
def pick(picks: Array, k: int, features: Array, feature: int, slot: int) -> None:
    chosen, known = picks[uint64(k)], features[uint64(feature)]
    chosen["feature"], chosen["slot"] = feature, slot
    chosen["source"], chosen["ranks"] = known["column"], known["ranks"]


@inlined
def _copy_row(bins: Array, rows: Array, sources: tuple[int, ...], outs: tuple[Array, ...], i: int) -> None:
    i = uint64(i)
    row = bins[rows[i]["index"]]
    found = row[sources[0]], row[sources[1]], row[sources[2]], row[sources[3]]
    outs[0][i], outs[1][i], outs[2][i], outs[3][i] = found


@inlined
def _copy(first: int, width: int, bins: Array, rows: Array, top: int, picks: Array, columns: Array) -> None:
    a, b, c, d = four(first, width)
    sources = picks[a]["source"], picks[b]["source"], picks[c]["source"], picks[d]["source"]
    outs = columns[picks[a]["slot"]], columns[picks[b]["slot"]], columns[picks[c]["slot"]], columns[picks[d]["slot"]]
    stop = min(top + _TILE, len(rows))
    if len(rows) > _UNCACHED and top + 2 * _TILE <= len(rows):
        for i in rolled(top, stop):
            _copy_row(bins, rows, sources, outs, i)
            for source in sources:
                prefetch(bins[rows[uint64(i + _TILE)]["index"]], source)
    else:
        for i in rolled(top, stop):
            _copy_row(bins, rows, sources, outs, i)


@inlined
def _has_few_entries(entries: SparseIndex, picks: Array, n_rows: int) -> bool:
    total = 0
    for k in range(len(picks)):
        total += entries.starts[picks[k]["source"] + 1] - entries.starts[picks[k]["source"]]
    return total < n_rows * len(picks)


@inlined
def _scatter(entries: SparseIndex, rows: Array, picks: Array, columns: Array) -> None:
    """Start from zeros, and add the entries of the node's rows."""
    for i in range(len(rows)):
        entries.places[rows[i]["index"]] = i
    for k in range(len(picks)):
        source, column = picks[k]["source"], columns[picks[k]["slot"]]
        for start in range(0, len(rows), BIN_LANES):
            store(column, start, entries.zero_bins[source])
        for entry in rolled(entries.starts[source], entries.starts[source + 1]):
            row = entries.rows[uint64(entry)]
            place = uint64(min(entries.places[row], len(rows) - 1))  # stale, for a row of another node
            place = uint64(select(rows[place]["index"] == row, int64(place), len(rows)))  # else into the padding
            column[place] = entries.bins[uint64(entry)]


@inlined
def gather(bag: Bag, rows: Array, picks: Array, columns: Array) -> None:
    """Copy the rows' bins of each picked feature to `columns[slot]`, with levels in the tree's order.

    The first row's bin also fills the lanes after the last, so that a search for extremes needs no mask.
    """
    if len(bag.entries.starts) and _has_few_entries(bag.entries, picks, len(rows)):
        _scatter(bag.entries, rows, picks, columns)
    else:
        for top in rolled(0, len(rows), _TILE):
            unroll_by_four(_copy, len(picks), (bag.bins, rows, top, picks, columns))
    for k in rolled(len(picks) if len(bag.category_order) else 0):
        levels, column = picks[k]["ranks"], columns[picks[k]["slot"]]
        for i in rolled(len(rows) if levels != NUMERIC else 0):
            column[i] = bag.category_order[uint64(levels) + column[i]]
    for k in rolled(len(picks)):
        store(columns[picks[k]["slot"]], len(rows), columns[picks[k]["slot"], 0])


@kernel
def copy_rows(table: Array, rows: Array, out: Array) -> None:
    """Copy some ROWs' whole rows, which lie far apart, to the front of `out`."""
    for i in range(len(rows)):
        coming = table[rows[min(i + _AHEAD, len(rows) - 1)]["index"]]
        prefetch(coming, 0)
        prefetch(coming, len(coming) - 1)
        row, copy = table[rows[i]["index"]], out[i]
        for j in range(len(row)):
            copy[j] = row[j]
