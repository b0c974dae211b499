"""Choose which splits of a grown subtree stay, and turn the others into leaves.

Every float here is computed from a node's two children, and never summed along the records. So a tree that is pruned
in parts, or in several rounds, has the same bits as one that is pruned whole.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, kernel
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import Nodes, is_leaf, is_split, right_child, set_right_child, subtree_end
from dask_frf.kernels.targets.compiled_target import CompiledTarget, NodeScratch, new_node_scratch

DROPPED = -1


class CollapseScratch(NamedTuple):
    new_positions: Array  # [record]: where each node that is left has gone, or DROPPED
    impurities: Array  # [record], in the precision that a leaf stores
    node: NodeScratch


def new_collapse_scratch(n_records: int, target: CompiledTarget) -> CollapseScratch:
    return CollapseScratch(
        new_positions=np.full(n_records, DROPPED, np.int32),
        impurities=np.empty(n_records, np.float32),
        node=new_node_scratch(target),
    )


@kernel
def order_best_first(tree: Nodes, heap: Array, order: Array) -> int:
    """Fill `order` with splits as best-first growth would make them, and return how many there are.

    Ties go to the leftmost. The binary `heap` needs one entry more than `order`.
    """
    size = _push_if_split(tree, heap, 0, 0)
    n_taken = 0
    while size and n_taken < len(order):
        split = int64(heap[0])
        order[n_taken] = split
        n_taken += 1
        size = _pop(tree, heap, size)
        size = _push_if_split(tree, heap, size, split + 1)
        size = _push_if_split(tree, heap, size, right_child(tree.nodes[split], split))
    return n_taken


@inlined
def _goes_first(tree: Nodes, split: int, other: int) -> bool:
    gain, other_gain = tree.details[split]["gain"], tree.details[other]["gain"]
    return (gain > other_gain) | ((gain == other_gain) & (split < other))


@inlined
def _push_if_split(tree: Nodes, heap: Array, size: int, node: int) -> int:
    """Add a node to the heap unless it is a leaf, and return the heap's size."""
    if is_leaf(tree.nodes[node]):
        return size
    hole = size
    while hole and _goes_first(tree, node, heap[(hole - 1) >> 1]):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = node
    return size + 1


@inlined
def _pop(tree: Nodes, heap: Array, size: int) -> int:
    """Remove the first entry of the heap, and return the heap's size."""
    size -= 1
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and _goes_first(tree, heap[child + 1], heap[child]):
            child += 1
        if _goes_first(tree, heap[size], heap[child]):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = heap[size]
    return size


@kernel
def prune_by_cost_complexity(tree: Nodes, alpha: float, keep: Array, net_gains: Array) -> None:
    """Stop keeping the splits whose best subtree gains no more than `alpha` for each split in it.

    This leaves the smallest tree of least cost-complexity, as pruning the weakest links in turn does. `net_gains` comes
    with those of the leaves, which may stand for subtrees, and gets those of the splits that are kept.
    """
    for at in range(len(keep) - 1, -1, -1):
        if keep[at]:
            right = right_child(tree.nodes[at], at)
            net_gain = tree.details[at]["gain"] - alpha + net_gains[at + 1] + net_gains[right]
            keep[at] = net_gain > 0
            net_gains[at] = max(net_gain, 0.0)


@kernel
def collapse(tree: Nodes, keep: Array, target: CompiledTarget, work: CollapseScratch) -> int:
    """Make a leaf of every split that is not kept, and return the number of records left.

    It works in place, since a leaf has no more records than the subtree that it replaces.
    """
    at = to = 0
    while at < len(keep):
        work.new_positions[at] = to
        stop = at + 1 if keep[at] else subtree_end(tree.nodes, at)
        if is_split(tree.nodes[at]) and not keep[at]:
            to = target.merge_leaves(tree, at, stop, work.node, work.impurities, to)
        else:
            for record in range(at, stop):
                tree.nodes[to] = tree.nodes[record]
                tree.details[to] = tree.details[record]
                to += 1
        at = stop
    for at in range(len(keep)):
        if keep[at] and work.new_positions[at] != DROPPED:
            split = tree.nodes[work.new_positions[at]]
            set_right_child(split, work.new_positions[right_child(split, at)] - work.new_positions[at])
    return to
