"""The scratch arrays that the growing kernels work in, and their sizes."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import CANDIDATE
from dask_frf.kernels.growing.histogram import HISTOGRAM_SPEC, TILE_ROWS
from dask_frf.kernels.growing.histogram_batch import MAX_BATCH_FEATURES, HistogramBatch, new_batch
from dask_frf.kernels.growing.node_context import NODE_CONTEXT
from dask_frf.kernels.growing.split_search import SEARCH
from dask_frf.kernels.jit.lanes import BIN_LANES
from dask_frf.kernels.layouts import ROW, Array
from dask_frf.kernels.targets.compiled_target import NodeScratch, new_node_scratch
from dask_frf.kernels.tree_params import TreeParams

# A node that waits to be grown. Its rows are `rows[half, start:stop]`, and `parent` is the split that must link to it.
PENDING_NODE = np.dtype([("half", "u4"), ("start", "u4"), ("stop", "u4"), ("parent", "i4")])
_GATHERED_BIN = np.dtype(np.uint16)


class Workspace(NamedTuple):
    """Scratch arrays for one tree at a time. Pages that a tree does not reach are never touched."""

    rows: Array  # ROW [2, row]: a split moves a node's rows to the same positions in the other half
    buffers: Array  # [buffer, row]: the bins of a batch of features, and of the best so far
    candidates: Array  # CANDIDATE
    specs: Array  # HISTOGRAM_SPEC: those of the batch, and last that of the best feature so far
    cells: Array  # [histogram, row of a tile]
    batch: HistogramBatch
    node: NodeScratch
    feature_order: Array  # [feature]: see `draw_feature`
    feature_swaps: Array
    constant_until: Array  # [feature]: it is known to be constant in the nodes that start before this row
    search: Array  # one SEARCH
    pending: Array  # a stack of PENDING_NODE
    contexts: Array  # NODE_CONTEXT, beside `pending`


def new_workspace(max_rows: int, n_features: int, params: TreeParams) -> Workspace:
    n_candidates = min(params.max_features, MAX_BATCH_FEATURES)
    return Workspace(
        rows=np.empty((2, max_rows + 1), ROW),
        buffers=np.empty((n_candidates + 1, max_rows + BIN_LANES), _GATHERED_BIN),
        candidates=np.empty(n_candidates, CANDIDATE),
        specs=np.empty(n_candidates + 1, HISTOGRAM_SPEC),
        cells=np.empty((n_candidates, TILE_ROWS), np.uint16),
        batch=new_batch(params.target),
        node=new_node_scratch(params.target),
        feature_order=np.arange(n_features, dtype=np.uint32),
        feature_swaps=np.empty(n_features, np.uint32),
        constant_until=np.empty(n_features, np.uint32),
        search=np.empty(1, SEARCH),
        pending=np.empty(max_rows + 1, PENDING_NODE),
        contexts=np.empty(max_rows + 1, NODE_CONTEXT),
    )


def workspace_row_bytes(params: TreeParams) -> int:
    """Return what a workspace takes for each row. The stacks are left out, since only their bottoms are touched."""
    n_buffers = min(params.max_features, MAX_BATCH_FEATURES) + 1
    return 2 * ROW.itemsize + n_buffers * _GATHERED_BIN.itemsize
