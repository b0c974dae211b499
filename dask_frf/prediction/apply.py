"""Which nodes rows reach.

A tree's nodes are numbered depth first from 0. A leaf is one node, however many records it has.
"""

from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import NO_NODE, NODE, children, node_numbers
from dask_frf.kernels.predicting.traverse import descend, new_cursors
from dask_frf.model.forest import Trees
from dask_frf.model.node_arrays import fields
from dask_frf.prediction.predict import lazy_array, stacked
from dask_frf.prediction.votes import BatchLimits
from dask_frf.runtime.tasks import spans, task
from dask_frf.table.block import Block
from dask_frf.table.table import Table


def leaves(trees: Trees, table: Table, limits: BatchLimits) -> Any:
    """The leaf that each row reaches in each tree, as `[row, tree]`. It is lazy if the table is."""
    all_trees = range(trees.n_trees)
    if not table.lazy and len(table.pieces) == 1:
        return _leaves(trees, _bins(table.block(0), 0, trees), all_trees, limits.window)
    model = table.runner.share("forest", trees)
    binned = table.map("bin", _bins, model)

    def tasks(which: range) -> list[Any]:
        call = {"which": which, "window": limits.window, "owner": trees.owner}
        return [task("leaves", _leaves, model, bins, **call) for bins in binned]

    if not table.lazy:
        return stacked(table, tasks(all_trees), np.empty((0, trees.n_trees), np.intp), "Finding leaves")

    import dask.array as da

    table.check_fixed_order()
    # A chunk takes as many trees as fit in the room that is allowed for votes.
    rows = table.longest_block if table.lengths else min(table.longest_block, limits.rows)
    groups = spans(all_trees, max(limits.rows * trees.vote_width // max(rows, 1), 1))
    columns = [lazy_array("leaves", tasks(each), table.lengths, np.empty((0, len(each)), np.intp)) for each in groups]
    return da.concatenate(columns, axis=1, allow_unknown_chunksizes=True)


def paths(trees: Trees, reached: Array) -> tuple[Any, Array]:
    """A sparse `[row, node]` that marks the way to each of the `leaves`, and where each tree's nodes start in it."""
    from scipy import sparse

    marks = []
    for tree in range(trees.n_trees):
        sides = children(fields(trees.nodes[trees.bounds[tree] : trees.bounds[tree + 1]], NODE))
        splits = np.flatnonzero(sides[0] != NO_NODE)
        parents = np.full(sides.shape[1], NO_NODE)
        parents[sides[:, splits]] = splits
        steps = [np.stack([np.arange(len(reached)), reached[:, tree]])]
        while steps[-1].size:
            rows, nodes = steps[-1][:, steps[-1][1] > 0]
            steps.append(np.stack([rows, parents[nodes]]))
        rows, nodes = np.hstack(steps)
        marks.append(sparse.csr_matrix((np.ones_like(rows), (rows, nodes)), (len(reached), len(parents))))
    return sparse.hstack(marks, "csr"), np.cumsum([0, *(each.shape[1] for each in marks)])


def _bins(block: Block, first: int, trees: Trees) -> Array:
    return trees.bins(block)


def _leaves(trees: Trees, bins: Array, which: range, window: int, owner: Any = None) -> Array:
    found = np.empty((len(which), len(bins)), np.intp)
    walk = new_cursors(bins, np.arange(len(bins), dtype=np.uint32), copies=trees.in_memory)
    for tree, reached in zip(which, found, strict=True):
        passed = 0  # nodes
        for part in trees.windows(range(tree, tree + 1), window):
            descend(part, walk)
            for start in range(0, len(part.nodes), window):  # a tree in memory comes whole, however large
                numbers = passed + node_numbers(part.nodes[start : start + window])
                places = walk.at - (part.first + start)
                here = (places >= 0) & (places < len(numbers) - 1)
                reached[here], passed = numbers[places[here]], numbers[-1]
    return found.T
