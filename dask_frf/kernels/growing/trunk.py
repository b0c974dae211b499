"""Search for the split of a node whose rows lie in many chunks.

Each chunk gives partial histograms, these are merged, and the search resumes on their sum.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import TreeInputs, gather, set_candidate
from dask_frf.kernels.growing.histogram import (
    MAX_CELLS,
    PADDED_CELLS,
    TILE_ROWS,
    BinRange,
    add_statistics,
    find_cells,
    grid_over,
    set_spec,
    varies,
)
from dask_frf.kernels.growing.histogram_batch import BatchSize, add_feature
from dask_frf.kernels.growing.node_context import NodeContext
from dask_frf.kernels.growing.partition import partition
from dask_frf.kernels.growing.split_search import (
    draw_feature,
    features_wanted,
    find_best_split,
    found_split,
    may_split,
    needs_row_counts,
    write_split,
)
from dask_frf.kernels.growing.workspace import Workspace
from dask_frf.kernels.jit.compiler import inlined, int64, kernel
from dask_frf.kernels.layouts import LAST_BIN, MISSING, Array, Key, Record
from dask_frf.kernels.nodes import Nodes, goes_left, is_split, right_child
from dask_frf.kernels.targets.compiled_target import CompiledTarget, NodeTotals
from dask_frf.kernels.targets.leaf_sample import EMPTY_SUMMARY, LeafSummary, merge_summaries
from dask_frf.kernels.tree_params import TreeParams

# A histogram that a node needs: its feature, and the bins that are known to enclose the node's rows.
HISTOGRAM_REQUEST = np.dtype([("feature", "u4"), ("low", "i4"), ("high", "i4")])

# Where a node's rows are: in `Workspace.rows[half, start:stop]`.
ROW_RANGE = np.dtype([("half", "i8"), ("start", "i8"), ("stop", "i8")])


class PartialHistograms(NamedTuple):
    """What some rows say about one open node. These are the paper's partial dictionaries."""

    totals: Array  # [statistic], and last the number of rows
    leaf_summary: Array  # the numbers of a `LeafSummary`, in case the node becomes a leaf
    common_y: Array  # the lowest and the highest result of `find_common_y`
    histograms: Array  # [statistic, cell], with PADDED_CELLS for each request
    lowest_bins: Array  # [cell]
    highest_bins: Array


class SplitResult(NamedTuple):
    """What a pass has decided about a node."""

    n_records: int  # written, which is 0 while the node needs more histograms
    left_rows: int  # or 0 if it is not a split


def empty_histograms(n_requests: int, target: CompiledTarget) -> PartialHistograms:
    n_cells = n_requests * PADDED_CELLS
    return PartialHistograms(
        totals=np.zeros(target.n_statistics + 1, np.int64),
        leaf_summary=np.array(EMPTY_SUMMARY),
        common_y=np.array([np.inf, -np.inf]),
        histograms=np.zeros((target.n_statistics + 1, n_cells), np.int64),
        lowest_bins=np.full(n_cells, LAST_BIN, np.uint16),
        highest_bins=np.full(n_cells, MISSING, np.uint16),
    )


def request_bytes(target: CompiledTarget) -> int:
    """Return what `empty_histograms` takes for each request."""
    cell_bytes = (target.n_statistics + 1) * np.dtype(np.int64).itemsize + 2 * np.dtype(np.uint16).itemsize
    return PADDED_CELLS * cell_bytes


def merge_histograms(a: PartialHistograms, b: PartialHistograms) -> PartialHistograms:
    return PartialHistograms(
        totals=a.totals + b.totals,
        leaf_summary=np.array(merge_summaries(tuple(a.leaf_summary), tuple(b.leaf_summary))),
        common_y=np.array([np.minimum(a.common_y[0], b.common_y[0]), np.maximum(a.common_y[1], b.common_y[1])]),
        histograms=a.histograms + b.histograms,
        lowest_bins=np.minimum(a.lowest_bins, b.lowest_bins),
        highest_bins=np.maximum(a.highest_bins, b.highest_bins),
    )


@kernel
def route_rows(inputs: TreeInputs, n_rows: int, nodes: Array, features: Array, work: Workspace, ranges: Array) -> None:
    """Take the rows in `work.rows[0]` down a trunk's splits, and write the ROW_RANGE of each node that they reach.

    `features` has each split's position in `inputs.features`. A split's own range is not valid afterwards,
    since its rows have moved on.
    """
    _set_range(ranges[0], 0, 0, n_rows)
    for at in range(len(nodes)):
        if is_split(nodes[at]):
            half, start, stop = ranges[at]["half"], ranges[at]["start"], ranges[at]["stop"]
            rows = work.rows[half][start:stop]
            set_candidate(work.candidates, 0, inputs.features, features[at], 0)
            gather(inputs, rows, work.candidates[:1], work.buffers)
            middle = start + partition(work.buffers[0], rows, nodes[at], work.rows[1 - half][start:stop])
            _set_range(ranges[at + 1], 1 - half, start, middle)
            _set_range(ranges[right_child(nodes[at], at)], 1 - half, middle, stop)


@inlined
def _set_range(row_range: Record, half: int, start: int, stop: int) -> None:
    row_range["half"] = half
    row_range["start"] = start
    row_range["stop"] = stop


@kernel
def build_histograms(
    inputs: TreeInputs, rows: Array, requests: Array, target: CompiledTarget, work: Workspace, out: PartialHistograms
) -> None:
    """Add some of a node's rows, at least one, to its partial histograms."""
    _add_to_totals(inputs, rows, target, work, out)
    for first in range(0, len(requests), len(work.candidates)):
        size = min(len(work.candidates), len(requests) - first)
        for k in range(size):
            request = requests[first + k]
            grid = grid_over(request["low"], request["high"], MAX_CELLS)
            set_candidate(work.candidates, k, inputs.features, request["feature"], k)
            set_spec(work.specs[k], request["feature"], k, k * PADDED_CELLS, grid)
        gather(inputs, rows, work.candidates[:size], work.buffers)

        base = first * PADDED_CELLS
        counts, lowest, highest = out.histograms[-1, base:], out.lowest_bins[base:], out.highest_bins[base:]
        for top in range(0, len(rows), TILE_ROWS):
            tile = rows[top : top + TILE_ROWS]
            find_cells(work.buffers, top, len(tile), work.specs[:size], work.cells)
            add_statistics(tile, work.cells, size, target, out.histograms, base)
            for k in range(size):
                _count_and_note_bins(work.buffers[k, top:], work.cells[k, : len(tile)], counts, lowest, highest)


@inlined
def _add_to_totals(
    inputs: TreeInputs, rows: Array, target: CompiledTarget, work: Workspace, out: PartialHistograms
) -> None:
    totals = work.node.totals
    target.sum_rows(rows, totals)
    totals[-1] = len(rows)
    for statistic in range(len(totals)):
        out.totals[statistic] += totals[statistic]

    own = target.summarize_leaf(rows, inputs.y, inputs.leaf_sampler, False)
    out.leaf_summary[0], out.leaf_summary[1], out.leaf_summary[2] = merge_summaries(_leaf_summary(out), own)

    common_y = target.find_common_y(rows, inputs.y)
    out.common_y[0] = np.minimum(out.common_y[0], common_y)
    out.common_y[1] = np.maximum(out.common_y[1], common_y)


@inlined
def _leaf_summary(partial: PartialHistograms) -> LeafSummary:
    return partial.leaf_summary[0], partial.leaf_summary[1], partial.leaf_summary[2]


@inlined
def _count_and_note_bins(bins: Array, cells: Array, counts: Array, lowest: Array, highest: Array) -> None:
    for i in range(len(cells)):
        cell, bin_ = cells[i], bins[i]
        counts[cell] += 1
        if not lowest[cell] <= bin_ <= highest[cell]:
            lowest[cell] = min(lowest[cell], bin_)
            highest[cell] = max(highest[cell], bin_)


@kernel
def draw_features(key: Key, n_drawn: int, order: Array, swaps: Array) -> None:
    """Leave a node's first `n_drawn` features at the front of `order`, which starts as 0, 1, 2 and so on."""
    for step in range(n_drawn):
        draw_feature(key, step, len(order), order, swaps)


@kernel
def resume_search(
    searches: Array,
    contexts: NodeContext,
    requests: Array,
    merged: PartialHistograms,
    features: Array,
    params: TreeParams,
    work: Workspace,
    out: Nodes,
) -> SplitResult:
    """Carry a node's search on with the histograms that it requested.

    `searches` and `contexts` hold the node's one SEARCH and context. `out` holds its best split so far, or in the end
    its leaf. Each request comes back narrowed to the bins that the rows really have. If that calls for a finer grid,
    the search stops at that feature until the next pass, because a subtree would use the finer one.
    """
    search, context, target = searches[0], contexts[0], params.target
    common_y = merged.common_y[0] if merged.common_y[0] == merged.common_y[1] else np.nan
    node = target.node_totals(merged.totals[-1], common_y, merged.totals, work.node.statistics)
    if not context["bag_weight"]:
        context["bag_weight"] = node.weight

    if may_split(node, context, params):
        _try_histograms(search, requests, merged, features, node, context, params, work, out)
        if features_wanted(search, node, params) and search["n_drawn"] < len(features):
            return SplitResult(int64(0), int64(0))
        if found_split(search, node, context, params):
            return SplitResult(int64(1), search["left_rows"])
    return SplitResult(target.write_leaf(node, _leaf_summary(merged), out, 0), int64(0))


@inlined
def _try_histograms(
    search: Record,
    requests: Array,
    merged: PartialHistograms,
    features: Array,
    node: NodeTotals,
    context: Record,
    params: TreeParams,
    work: Workspace,
    out: Nodes,
) -> None:
    needs_finer_grid = False
    for k in range(len(requests)):
        request, cells = requests[k], slice(k * PADDED_CELLS, (k + 1) * PADDED_CELLS)
        histogram, lowest, highest = merged.histograms[:, cells], merged.lowest_bins[cells], merged.highest_bins[cells]
        grid = grid_over(request["low"], request["high"], MAX_CELLS)
        bins = _bin_range(lowest, highest)
        if bins.high != MISSING:
            request["low"], request["high"] = bins.low, bins.high
        if varies(bins) and grid_over(request["low"], request["high"], MAX_CELLS).shift != grid.shift:
            needs_finer_grid = True
        if needs_finer_grid or not features_wanted(search, node, params):
            continue

        search["n_drawn"] += 1
        if not varies(bins):
            continue
        search["n_tried"] += 1
        n_sums = len(histogram) if needs_row_counts(params) else len(histogram) - 1
        _copy_cells(histogram[:n_sums], grid.n_cells, work.batch.sums)
        size = BatchSize(int64(0), int64(0))
        size = add_feature(work.batch, size, features, request["feature"], grid.n_cells, bins.has_missing)
        if find_best_split(search, features, work.batch, size, node, context, params):
            gap = int64(highest[search["cell"]]), _lowest_after(lowest, search["cell"])
            write_split(search, features, gap, node, params, out, 0)
            search["left_rows"] = _left_rows(highest, histogram[-1], out.nodes[0])


@inlined
def _lowest_after(lowest_bins: Array, cell: int) -> int:
    lowest = LAST_BIN
    for later in range(cell + 1, len(lowest_bins)):
        lowest = min(lowest, lowest_bins[later])
    return lowest


@inlined
def _bin_range(lowest_bins: Array, highest_bins: Array) -> BinRange:
    high = MISSING
    for cell in range(PADDED_CELLS):
        high = max(high, highest_bins[cell])
    return BinRange(_lowest_after(lowest_bins, MISSING), high, lowest_bins[MISSING] == MISSING)


@inlined
def _left_rows(highest_bins: Array, row_counts: Array, split: Record) -> int:
    n_left = 0
    for cell in range(PADDED_CELLS):
        if goes_left(highest_bins[cell], split):
            n_left += row_counts[cell]
    return n_left


@inlined
def _copy_cells(histogram: Array, n_cells: int, out: Array) -> None:
    for statistic in range(len(histogram)):
        for cell in range(n_cells):
            out[statistic, cell] = histogram[statistic, cell]
