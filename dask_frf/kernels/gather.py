"""Pick a few features of a node's rows out of the table. Rows stay where they are."""

import numpy as np

from dask_frf.kernels.compiler import four, in_fours, inlined, uint64
from dask_frf.kernels.lanes import prefetch
from dask_frf.kernels.records import NUMERIC, Array

# One of the tree's features, where its bins are in a row, and the column of scratch that they go to.
PICK = np.dtype([("feature", "u4"), ("source", "u4"), ("slot", "u4"), ("ranks", "i4")])

_UNCACHED = 2048  # past this many rows, a node is probably not in the cache yet
_TILE = 128  # rows that stay in the nearest cache while their features are picked out


@inlined
def pick(picks: Array, k: int, features: Array, feature: int, slot: int) -> None:
    chosen, known = picks[uint64(k)], features[uint64(feature)]
    chosen["feature"], chosen["source"], chosen["slot"], chosen["ranks"] = (
        feature,
        known["column"],
        slot,
        known["ranks"],
    )


@inlined
def _copy(first: int, width: int, bins: Array, rows: Array, top: int, picks: Array, columns: Array) -> None:
    a, b, c, d = four(first, width)
    sources = picks[a]["source"], picks[b]["source"], picks[c]["source"], picks[d]["source"]
    outs = columns[picks[a]["slot"]], columns[picks[b]["slot"]], columns[picks[c]["slot"]], columns[picks[d]["slot"]]
    stop = uint64(min(top + _TILE, len(rows)))
    if len(rows) > _UNCACHED and top + 2 * _TILE <= len(rows):
        for i in range(uint64(top), stop):
            row, ahead = bins[rows[i]["index"]], bins[rows[i + uint64(_TILE)]["index"]]
            outs[0][i], outs[1][i], outs[2][i], outs[3][i] = (
                row[sources[0]],
                row[sources[1]],
                row[sources[2]],
                row[sources[3]],
            )
            for source in sources:
                prefetch(ahead, source)
        return
    for i in range(uint64(top), stop):
        row = bins[rows[i]["index"]]
        outs[0][i], outs[1][i], outs[2][i], outs[3][i] = (
            row[sources[0]],
            row[sources[1]],
            row[sources[2]],
            row[sources[3]],
        )


@inlined
def gather(bins: Array, rows: Array, picks: Array, ranks: Array, columns: Array) -> None:
    """Copy the rows' bins of each picked feature to `columns[slot]`, with levels in the tree's order."""
    for top in range(0, len(rows), _TILE):
        in_fours(_copy, len(picks), (bins, rows, top, picks, columns))
    for k in range(len(picks) if len(ranks) else 0):
        levels, column = picks[k]["ranks"], columns[picks[k]["slot"]]
        for i in range(len(rows) if levels != NUMERIC else 0):
            column[i] = ranks[uint64(levels) + column[i]]
