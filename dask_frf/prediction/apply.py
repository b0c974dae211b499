"""Find the nodes that rows reach, for scikit-learn's `apply` and `decision_path`.

A tree's nodes are numbered depth first from 0. A leaf is one node, however many records it has.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from dask.delayed import Delayed

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import NO_NODE, NODE, children, node_numbers
from dask_frf.kernels.predicting.traverse import descend, new_cursors
from dask_frf.model.forest import Trees
from dask_frf.model.node_arrays import fields
from dask_frf.prediction.batch_limits import BatchLimits
from dask_frf.prediction.collect import collect_array, lazy_array
from dask_frf.runtime.tasks import spans, task
from dask_frf.table.block import Block
from dask_frf.table.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def leaf_indices(trees: Trees, table: Table, limits: BatchLimits) -> Any:
    """Return the leaf that each row reaches in each tree, as `[row, tree]`. It is lazy if the table is."""
    all_trees = range(trees.n_trees)
    if not table.lazy and len(table.pieces) == 1:
        return _find_leaves(trees, trees.bins(table.block(0)), all_trees, limits.window)
    shared_trees = table.runner.share("forest", trees)
    binned = table.map("bin", _bin, shared_trees)
    keep_alive = trees.owner

    def tasks_for(tree_range: range) -> list[Delayed]:
        return [
            task(
                "leaves",
                _find_leaves,
                shared_trees,
                bins,
                tree_range=tree_range,
                window=limits.window,
                keep_alive=keep_alive,
            )
            for bins in binned
        ]

    if not table.lazy:
        return collect_array(table, tasks_for(all_trees), np.empty((0, trees.n_trees), np.intp), "Finding leaves")

    import dask.array as da

    table.check_fixed_order()
    # A chunk takes as many trees as fit in the bytes that the limits allow for votes.
    n_rows = table.longest_block if table.lengths else min(table.longest_block, limits.rows)
    trees_per_chunk = max(limits.rows * trees.vote_width // max(n_rows, 1), 1)
    columns = [
        lazy_array("leaves", tasks_for(tree_range), table.lengths, np.empty((0, len(tree_range)), np.intp))
        for tree_range in spans(all_trees, trees_per_chunk)
    ]
    return da.concatenate(columns, axis=1, allow_unknown_chunksizes=True)


def decision_paths(trees: Trees, reached: Array) -> tuple["csr_matrix", Array]:
    """Mark the nodes on the way to the leaves `reached[row, tree]`.

    Return a sparse `[row, node]` of all the trees' nodes, and the column at which each tree starts, and the last ends.
    """
    from scipy import sparse

    by_tree = []
    for tree in range(trees.n_trees):
        parents = _parents(fields(trees.nodes[trees.bounds[tree] : trees.bounds[tree + 1]], NODE))
        rows, nodes = _ancestors(parents, reached[:, tree])
        by_tree.append(sparse.csr_matrix((np.ones_like(rows), (rows, nodes)), (len(reached), len(parents))))
    return sparse.hstack(by_tree, "csr"), np.cumsum([0, *(marks.shape[1] for marks in by_tree)])


def _parents(records: Array) -> Array:
    """Return the parent of each of a whole tree's nodes, with NO_NODE for the root."""
    left_and_right = children(records)
    splits = np.flatnonzero(left_and_right[0] != NO_NODE)
    parents = np.full(left_and_right.shape[1], NO_NODE)
    parents[left_and_right[:, splits]] = splits
    return parents


def _ancestors(parents: Array, nodes: Array) -> tuple[Array, Array]:
    """Pair each row with its node in `nodes[row]` and with all that node's ancestors. Return the rows and the nodes."""
    rows = np.arange(len(nodes))
    all_rows, all_nodes = [rows], [nodes]
    while len(rows):
        has_parent = nodes > 0
        rows, nodes = rows[has_parent], parents[nodes[has_parent]]
        all_rows.append(rows)
        all_nodes.append(nodes)
    return np.concatenate(all_rows), np.concatenate(all_nodes)


def _bin(block: Block, first: int, trees: Trees) -> Array:
    return trees.bins(block)


def _find_leaves(trees: Trees, bins: Array, tree_range: range, window: int, keep_alive: object = None) -> Array:
    """Return the leaves' numbers as `[row, tree]`. A lazy graph passes `Trees.owner`, only to hold on to it."""
    found = np.empty((len(tree_range), len(bins)), np.intp)
    cursors = new_cursors(bins, np.arange(len(bins), dtype=np.uint32), may_copy=trees.in_memory)
    for tree, reached in zip(tree_range, found, strict=True):
        nodes_before = 0
        for records in trees.windows(range(tree, tree + 1), window):
            descend(records, cursors)
            for start in range(0, len(records.nodes), window):  # A tree in memory comes whole, however large it is.
                numbers = nodes_before + node_numbers(records.nodes[start : start + window])
                positions = cursors.at - (records.first + start)
                is_here = (positions >= 0) & (positions < len(numbers) - 1)
                reached[is_here] = numbers[positions[is_here]]
                nodes_before = numbers[-1]
    return found.T
