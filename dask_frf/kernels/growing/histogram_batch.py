"""Lay several features' histograms side by side, so that one pass tries the thresholds of them all.

Each way to split on a feature is a *scan*: a run of cells whose running sum is what goes left. A scan adds up to 0, so
the next one starts afresh. Most nodes are tiny, and then several scans share one load of the lanes.

Take a histogram `[m, a, b, c]`, whose first cell has the missing values and whose total is `t`:

    kind            cells                           running sums
    MISSING_LEFT    m, a, b, c - t                  m, m + a, m + a + b, 0
    MISSING_RIGHT   0, a, b, c + m - t              0, a, a + b, 0
    ONE_VS_REST     m, a - m, b - a, c - b, -c      m, a, b, c, 0

A running sum of 0 leaves the left side empty, so the search never chooses it.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.histogram import MAX_CELLS
from dask_frf.kernels.jit.compiler import inlined, int64, uint64
from dask_frf.kernels.jit.lanes import WORD_LANES, aligned_zeros, store
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.layouts import MISSING, Array, Record
from dask_frf.kernels.targets.compiled_target import CompiledTarget, NodeTotals

# The kinds of scan. The first two send left the cells up to the best one, with or without the missing values.
MISSING_LEFT, MISSING_RIGHT, ONE_VS_REST = 0, 1, 2

SCAN = np.dtype(
    [("feature", "u4"), ("start", "u4"), ("n_cells", "u4"), ("kind", "u2"), ("has_missing", "?")], align=True
)

MAX_BATCH_FEATURES = 16  # So many are gathered in one pass over a node's rows.

# A batch counts as full from these sizes on, so that it stays in the nearest cache. Its last feature may pass them.
_FULL_CELLS = 3 * (MAX_CELLS + 1)
_FULL_SUMS = 2048
_BATCH_CELLS = (_FULL_CELLS + 2 * (MAX_CELLS + 1)) // WORD_LANES * WORD_LANES + 2 * WORD_LANES


class HistogramBatch(NamedTuple):
    sums: Array  # [statistic, cell], and 0 beyond the cells in use
    scans: Array  # SCAN
    carried: Array  # [statistic, lane]: the running sums, from one load of the lanes to the next


class BatchSize(NamedTuple):
    """How much of a batch is in use."""

    n_scans: int
    n_cells: int


def new_batch(target: CompiledTarget) -> HistogramBatch:
    return HistogramBatch(
        sums=aligned_zeros(target.n_statistics + 1, _BATCH_CELLS, dtype=np.int64),
        scans=np.empty(2 * MAX_BATCH_FEATURES, SCAN),
        carried=aligned_zeros(target.n_statistics + 1, WORD_LANES, dtype=np.int64),
    )


def batch_bytes(target: CompiledTarget) -> int:
    """Return the size of the sums of a `new_batch`, beside which its other arrays are small."""
    return (target.n_statistics + 1) * _BATCH_CELLS * np.dtype(np.int64).itemsize


@inlined
def is_full(size: BatchSize, node: NodeTotals) -> bool:
    return (size.n_cells > _FULL_CELLS) | (size.n_cells * node.n_statistics > _FULL_SUMS)


@inlined
def add_feature(
    batch: HistogramBatch, size: BatchSize, features: Array, feature: int, n_cells: int, has_missing: bool
) -> BatchSize:
    """Set cells aside for a feature's scans, and return the new size. Its histogram goes where the first starts."""
    one_vs_rest = features[uint64(feature)]["one_vs_rest"]
    size = _add_scan(batch, size, feature, n_cells, ONE_VS_REST if one_vs_rest else MISSING_LEFT, has_missing)
    if has_missing and not one_vs_rest:
        return _add_scan(batch, size, feature, n_cells, MISSING_RIGHT, has_missing)
    return size


@inlined
def _add_scan(
    batch: HistogramBatch, size: BatchSize, feature: int, n_cells: int, kind: int, has_missing: bool
) -> BatchSize:
    scan = batch.scans[uint64(size.n_scans)]
    scan["feature"] = feature
    scan["start"] = size.n_cells
    scan["n_cells"] = n_cells
    scan["kind"] = kind
    scan["has_missing"] = has_missing
    closing_cells = 1 if kind == ONE_VS_REST else 0
    return BatchSize(size.n_scans + 1, size.n_cells + n_cells + closing_cells)


@inlined
def prepare_scans(batch: HistogramBatch, size: BatchSize, node: NodeTotals, with_row_counts: bool) -> None:
    """Turn the filled histograms into their scans."""
    scans = batch.scans[: size.n_scans]
    for k in rolled(node.n_statistics):
        _prepare_statistic(batch.sums[node.statistics[k]], scans, node.totals[node.statistics[k]])
    if with_row_counts:
        _prepare_statistic(batch.sums[len(batch.sums) - 1], scans, node.n_rows)


@inlined
def _prepare_statistic(cells: Array, scans: Array, total: int) -> None:
    for k in range(len(scans)):
        start, n_cells, kind = int64(scans[k]["start"]), int64(scans[k]["n_cells"]), scans[k]["kind"]
        if kind == MISSING_LEFT:
            cells[uint64(start + n_cells - 1)] -= total
        elif kind == MISSING_RIGHT:  # It copies the scan before it, but with the missing values last.
            for cell in range(start + 1, start + n_cells):
                cells[uint64(cell)] = cells[uint64(cell - n_cells)]
            cells[start + n_cells - 1] += cells[start - n_cells + MISSING]
        else:  # The running sum of these differences is each cell alone.
            for cell in range(start + n_cells, start, -1):
                cells[uint64(cell)] -= cells[uint64(cell - 1)]


@inlined
def scan_at(batch: HistogramBatch, size: BatchSize, cell: int) -> Record:
    """Return the scan that has a cell. Counting takes no branch, where a search would."""
    n_started = 0
    for k in rolled(size.n_scans):
        n_started += batch.scans[k]["start"] <= cell
    return batch.scans[uint64(n_started - 1)]


@inlined
def clear_batch(batch: HistogramBatch, size: BatchSize, node: NodeTotals, with_row_counts: bool) -> None:
    for start in rolled(0, size.n_cells, WORD_LANES):
        for k in rolled(node.n_statistics):
            store(batch.sums[node.statistics[k]], start, 0)
    if with_row_counts:
        for start in rolled(0, size.n_cells, WORD_LANES):
            store(batch.sums[len(batch.sums) - 1], start, 0)
