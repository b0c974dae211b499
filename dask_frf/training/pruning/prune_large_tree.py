"""Prune a tree that does not fit in memory, one segment at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.pruning import DROPPED
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.training.pruning.prune_subtree import Pruned, PruneParams, finish_pruning, prune_subtree
from dask_frf.training.pruning.segments import Segments
from dask_frf.training.pruning.split_budget import split_budgets

_TO_ONE_LEAF = PruneParams(max_splits=0)


def prune_large_tree(segments: Segments, pruning: PruneParams, target: CompiledTarget) -> Iterator[NodeArrays]:
    """Yield the pruned tree's records, a segment at a time.

    Each subtree is pruned twice, so that none has to be held: first to learn what it means for the top of the tree,
    and then, if the top still leads to it, for its records.
    """
    budgets = np.diff(segments.bounds) if pruning.max_splits is None else split_budgets(segments, pruning.max_splits)
    bag_weight = int(segments.top_splits[0].fields().details["weight"][0])

    def prune_segment(segment: int) -> Pruned:
        own_rules = pruning._replace(max_splits=int(budgets[segment]))
        return prune_subtree(segments.read(segment), own_rules, target, bag_weight)

    # Make a small tree of the top splits, with one leaf for each subtree, and prune that.
    top = {}
    lengths = np.zeros(len(segments.ends), np.int64)
    net_gains = np.zeros(len(segments.ends))
    for segment in segments.numbers:
        if segment in segments.top_splits:
            top[segment] = segments.top_splits[segment]
        else:
            records, net_gains[segment], _ = prune_segment(segment)
            lengths[segment] = records.length
            top[segment] = prune_subtree(records, _TO_ONE_LEAF, target).records.copy()
            del records  # before the next is read
    top = _prune_top(segments, top, budgets, net_gains, pruning, target)

    for segment in segments.numbers:
        if segment not in top:
            lengths[segment] = 0
        elif segment in segments.top_splits:
            lengths[segment] = top[segment].length
    bounds = np.cumsum([0, *lengths])
    for segment in top:
        if segment not in segments.top_splits:
            yield prune_segment(segment).records
        elif segment + 1 in top:  # Its children are left, so it is still a split.
            yield segments.relinked(segment, bounds)
        else:
            yield top[segment]


def _prune_top(
    segments: Segments,
    top: dict[int, NodeArrays],
    budgets: Array,
    net_gains: Array,
    pruning: PruneParams,
    target: CompiledTarget,
) -> dict[int, NodeArrays]:
    """Return what is left of each segment of the small tree, for those that are not dropped."""
    bounds = np.cumsum([0, *(records.length for records in top.values())])
    starts, splits = bounds[:-1], list(segments.top_splits)
    tree = NodeArrays.concatenate((top | {split: segments.relinked(split, bounds) for split in splits}).values())
    keep = np.zeros(tree.length, bool)
    keep[starts[splits]] = budgets[splits] > 0
    leaf_gains = np.zeros(tree.length)
    leaf_gains[starts] = net_gains

    tree, _, new_positions = finish_pruning(tree, keep, leaf_gains, pruning, target)
    remaining = np.flatnonzero(new_positions[starts] != DROPPED)
    new_bounds = pairwise([*new_positions[starts[remaining]], tree.length])
    return {segment: tree.part(*pair) for segment, pair in zip(remaining.tolist(), new_bounds, strict=True)}
