"""Choose which splits of a grown subtree stay, and turn the others into leaves.

Every float here is folded from a node's two children, never along the records. So a tree cut in
parts, or in several rounds, has the same bits as one cut whole.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, kernel
from dask_frf.kernels.layouts import Array, Nodes, TreeParams
from dask_frf.kernels.targets.criteria import AMOUNT, WEIGHT, channel_count, describe, write_leaf
from dask_frf.kernels.targets.leaf_sample import NO_ENTRY, better, read_entry, regression_detail

DROPPED = -1


class Collapsing(NamedTuple):
    """Scratch arrays for `collapse`."""

    moved: Array  # [record]: the new place of each node that is left, else DROPPED
    impurity: Array  # [record], as narrow as a leaf stores it
    totals: Array
    channels: Array


def collapsing(n_records: int, params: TreeParams) -> Collapsing:
    channels = channel_count(params)
    return Collapsing(
        moved=np.full(n_records, DROPPED, np.int32),
        impurity=np.empty(n_records, np.float32),
        totals=np.empty(channels, np.int64),
        channels=np.empty(channels, np.uint32),
    )


@inlined
def _goes_first(tree: Nodes, split: int, other: int) -> bool:
    gain, other_gain = tree.details[split]["gain"], tree.details[other]["gain"]
    return (gain > other_gain) | ((gain == other_gain) & (split < other))


@inlined
def _offer(tree: Nodes, heap: Array, size: int, node: int) -> int:
    """Add a node to the heap if it is a split, and return the heap's size."""
    if tree.nodes[node]["link"] <= 0:
        return size
    hole = size
    while hole and _goes_first(tree, node, heap[(hole - 1) >> 1]):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = node
    return size + 1


@inlined
def _drop_first(tree: Nodes, heap: Array, size: int) -> int:
    size, hole = size - 1, 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and _goes_first(tree, heap[child + 1], heap[child])
        if _goes_first(tree, heap[size], heap[child]):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = heap[size]
    return size


@kernel
def rank_splits(tree: Nodes, heap: Array, order: Array) -> int:
    """Fill `order` with splits as best-first growth would make them, and count them. Ties go to the leftmost.

    The heap needs one place more than `order`.
    """
    size, taken = _offer(tree, heap, 0, 0), 0
    while size and taken < len(order):
        split = int64(heap[0])
        order[taken] = split
        taken += 1
        size = _drop_first(tree, heap, size)
        size = _offer(tree, heap, size, split + 1)
        size = _offer(tree, heap, size, split + tree.nodes[split]["link"])
    return taken


@kernel
def charge_splits(tree: Nodes, price: float, keep: Array, profits: Array) -> None:
    """Stop keeping the splits whose best subtree gains no more than `price` for each split in it.

    This leaves the smallest tree of least cost-complexity, as pruning the weakest links in turn does.
    `profits` comes with those of the leaves, which may stand for subtrees, and gets those of the kept splits.
    """
    for at in range(len(keep) - 1, -1, -1):
        if keep[at]:
            profit = tree.details[at]["gain"] - price + profits[at + 1] + profits[at + tree.nodes[at]["link"]]
            keep[at], profits[at] = profit > 0, max(profit, 0.0)


@inlined
def _subtree_end(tree: Nodes, at: int) -> int:
    while tree.nodes[at]["link"] > 0:
        at += tree.nodes[at]["link"]
    while tree.nodes[at]["link"] & 1:
        at += 1
    return at + 1


@inlined
def _merge_leaves(tree: Nodes, start: int, stop: int, params: TreeParams, work: Collapsing, to: int) -> int:
    """Write the one leaf for a subtree's rows from position `to`, and return the position after it."""
    for channel in range(len(work.totals)):
        work.totals[channel] = 0
    winner = NO_ENTRY
    for at in range(stop - 1, start - 1, -1):
        link, detail = int64(tree.nodes[at]["link"]), tree.details[at]
        if link > 0:
            work.impurity[at] = detail["gain"] + work.impurity[at + 1] + work.impurity[at + link]
            continue
        work.impurity[at] = detail["gain"]
        if params.n_classes:
            work.totals[-link >> 1] += detail["weight"]
        else:
            work.totals[WEIGHT] += detail["weight"]
            work.totals[AMOUNT] += regression_detail(tree, at)["amount"]
            winner = better(winner, read_entry(tree, at))
    # The node was split, so its rows share no target. Their second moment is gone, but not their impurity.
    node = describe(int64(tree.details[start]["rows"]), np.nan, work.totals, params, work.channels, 0)
    end = write_leaf(node, 0, winner, params, tree, to)
    if not params.n_classes:
        tree.details[to]["gain"] = work.impurity[start]
    return end


@kernel
def collapse(tree: Nodes, keep: Array, params: TreeParams, work: Collapsing) -> int:
    """Make a leaf of every split that is not kept, and return the number of records left.

    It works in place: a leaf has no more records than the subtree that it replaces.
    """
    at = to = 0
    while at < len(keep):
        work.moved[at] = to
        stop = at + 1 if keep[at] else _subtree_end(tree, at)
        if tree.nodes[at]["link"] > 0 and not keep[at]:
            to = _merge_leaves(tree, at, stop, params, work, to)
        else:
            for record in range(at, stop):
                tree.nodes[to], tree.details[to] = tree.nodes[record], tree.details[record]
                to += 1
        at = stop
    for at in range(len(keep)):
        if keep[at] and work.moved[at] != DROPPED:
            split = tree.nodes[work.moved[at]]
            split["link"] = work.moved[at + split["link"]] - work.moved[at]
    return to
