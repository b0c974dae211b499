"""Grow a whole subtree, depth first, from rows that are all in memory."""

from dask_frf.kernels.growing.gather import TreeInputs, gather, set_candidate
from dask_frf.kernels.growing.histogram import (
    MAX_CELLS,
    TILE_ROWS,
    add_row_counts,
    add_statistics,
    choose_grid,
    find_cells,
    last_bin_of_cell,
    max_cells_for,
    set_spec,
)
from dask_frf.kernels.growing.histogram_batch import BatchSize, add_feature, is_full
from dask_frf.kernels.growing.node_context import NodeContext, inherit
from dask_frf.kernels.growing.partition import gap_at, partition
from dask_frf.kernels.growing.split_search import (
    NO_FEATURE,
    draw_feature,
    features_wanted,
    find_best_split,
    found_split,
    may_split,
    needs_row_counts,
    undo_draws,
    write_split,
)
from dask_frf.kernels.growing.workspace import Workspace
from dask_frf.kernels.hashing import LEFT, RIGHT
from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.jit.lanes import select
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.layouts import Array, Key, Record
from dask_frf.kernels.nodes import NO_NODE, Nodes, set_right_child
from dask_frf.kernels.targets.compiled_target import NodeTotals
from dask_frf.kernels.tree_params import TreeParams

_BEST = -1  # The last of a workspace's `specs` is that of the best feature so far.


@kernel
def grow_subtree(
    inputs: TreeInputs, n_rows: int, root: NodeContext, params: TreeParams, work: Workspace, out: Nodes
) -> int:
    """Grow from the rows in `work.rows[0, :n_rows]`, and return the number of records written."""
    target, search = params.target, work.search[0]
    work.constant_until[:] = 0
    _set_pending(work.pending[0], 0, 0, n_rows, NO_NODE)
    work.contexts[0] = root[0]
    top = at = 0  # of the stack, and in `out`
    while top >= 0:
        pending, context = work.pending[uint64(top)], work.contexts[uint64(top)]
        half, start, stop = int64(pending["half"]), int64(pending["start"]), int64(pending["stop"])
        if pending["parent"] != NO_NODE:
            set_right_child(out.nodes[uint64(pending["parent"])], at - pending["parent"])

        rows = work.rows[uint64(half)][start:stop]
        target.sum_rows(rows, work.node.totals)
        common_y = target.find_common_y(rows, inputs.y)
        node = target.node_totals(len(rows), common_y, work.node.totals, work.node.statistics)
        if not context["bag_weight"]:
            context["bag_weight"] = node.weight

        if may_split(node, context, params):
            _search_features(inputs, rows, start, node, context, params, work)
            if found_split(search, node, context, params):
                best = work.specs[_BEST]
                column = work.buffers[best["buffer"]]
                last_left = last_bin_of_cell(search["cell"], column, len(rows), best)
                gap = gap_at(column, len(rows), last_left)
                write_split(search, inputs.features, gap, node, params, out, at)
                n_left = partition(column, rows, out.nodes[at], work.rows[uint64(1 - half)][start:stop])
                middle = start + n_left
                # The left child goes on top of the stack, and the right child takes this node's place.
                _set_pending(work.pending[uint64(top + 1)], 1 - half, start, middle, NO_NODE)
                inherit(context, LEFT, work.contexts[uint64(top + 1)])
                _set_pending(pending, 1 - half, middle, stop, at)
                inherit(context, RIGHT, context)
                top += 1
                at += 1
                continue

        summary = target.summarize_leaf(rows, inputs.y, inputs.leaf_sampler, node.is_pure)
        at = target.write_leaf(node, summary, out, at)
        top -= 1
    return at


@inlined
def _set_pending(pending: Record, half: int, start: int, stop: int, parent: int) -> None:
    pending["half"] = half
    pending["start"] = start
    pending["stop"] = stop
    pending["parent"] = parent


@inlined
def _search_features(
    inputs: TreeInputs, rows: Array, start: int, node: NodeTotals, context: Record, params: TreeParams, work: Workspace
) -> None:
    """Leave the node's best split in `work.search`, and the spec of its histogram in `work.specs[_BEST]`."""
    search = work.search[0]
    search["n_drawn"] = search["n_tried"] = 0
    search["feature"] = NO_FEATURE
    work.specs[_BEST]["buffer"] = len(work.candidates)
    while features_wanted(search, node, params) and search["n_drawn"] < len(inputs.features):
        n_wanted = min(features_wanted(search, node, params), len(work.candidates))
        n_candidates = _draw_candidates(search, context["key"], inputs.features, start, n_wanted, work)
        gather(inputs, rows, work.candidates[:n_candidates], work.buffers)
        _try_candidates(inputs.features, rows, start + len(rows), n_candidates, node, context, params, work)
    undo_draws(search["n_drawn"], work.feature_order, work.feature_swaps)


@inlined
def _draw_candidates(search: Record, key: Key, features: Array, start: int, n_wanted: int, work: Workspace) -> int:
    """Draw the next features that are not known to be constant, and return how many there are."""
    n_candidates, n_drawn = 0, search["n_drawn"]
    best_buffer = work.specs[_BEST]["buffer"]
    while n_candidates < n_wanted and n_drawn < len(features):
        feature = draw_feature(key, n_drawn, len(features), work.feature_order, work.feature_swaps)
        buffer = n_candidates + (n_candidates >= best_buffer)  # This skips the buffer of the best feature so far.
        set_candidate(work.candidates, n_candidates, features, feature, buffer)
        n_candidates += start >= work.constant_until[feature]  # The next overwrites a constant one, without a branch.
        n_drawn += 1
    search["n_drawn"] = n_drawn
    return n_candidates


@inlined
def _try_candidates(
    features: Array,
    rows: Array,
    stop: int,
    n_candidates: int,
    node: NodeTotals,
    context: Record,
    params: TreeParams,
    work: Workspace,
) -> None:
    """Build and search the histograms of the gathered features, as many at a time as fill a batch."""
    search, k = work.search[0], 0
    while k < n_candidates:
        size, n_specs = BatchSize(int64(0), int64(0)), 0
        while k < n_candidates and not is_full(size, node) and not (params.has_redundancy and n_specs):
            feature, buffer = work.candidates[uint64(k)]["feature"], work.candidates[uint64(k)]["buffer"]
            max_cells = MAX_CELLS if features[feature]["one_vs_rest"] else max_cells_for(len(rows))
            grid, has_missing = choose_grid(work.buffers[buffer], len(rows), max_cells)
            if grid.n_cells:
                set_spec(work.specs[uint64(n_specs)], feature, buffer, size.n_cells, grid)
                size = add_feature(work.batch, size, features, feature, grid.n_cells, has_missing)
                n_specs += 1
            else:  # Nodes come in the order of their rows, so this covers exactly the node's subtree.
                work.constant_until[feature] = stop
            k += 1
        if not n_specs:
            return
        _build_histograms(rows, n_specs, params, work)
        search["n_tried"] += n_specs
        if find_best_split(search, features, work.batch, size, node, context, params):
            _keep_spec_of(search["feature"], work.specs, n_specs)


@inlined
def _build_histograms(rows: Array, n_specs: int, params: TreeParams, work: Workspace) -> None:
    for top in rolled(0, len(rows), TILE_ROWS):
        tile = rows[top : top + TILE_ROWS]
        find_cells(work.buffers, top, len(tile), work.specs[:n_specs], work.cells)
        add_statistics(tile, work.cells, n_specs, params.target, work.batch.sums, 0)
        if needs_row_counts(params):
            add_row_counts(len(tile), work.cells, n_specs, work.batch.sums)


@inlined
def _keep_spec_of(feature: int, specs: Array, n_specs: int) -> None:
    found = 0
    for k in rolled(n_specs):
        found = select(specs[k]["feature"] == feature, k, found)
    specs[_BEST] = specs[uint64(found)]
