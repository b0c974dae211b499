"""Apply `max_leaf_nodes`, `min_samples_split` and `ccp_alpha` to a subtree that is all in memory."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import Nodes, is_split
from dask_frf.kernels.pruning import collapse, new_collapse_scratch, order_best_first, prune_by_cost_complexity
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.model.node_arrays import NodeArrays

# The scratch for each record: whether it is kept, its net gain, its new position and its impurity.
PRUNING_BYTES = sum(np.dtype(kind).itemsize for kind in (np.bool_, np.float64, np.int32, np.float32))


class PruneParams(NamedTuple):
    """Which splits stay. The rules apply in this order."""

    max_splits: int | None = None  # They are taken best first.
    min_rows: int = 0  # in a node that stays split
    alpha: float = 0.0  # of cost-complexity pruning, in the user's units of impurity

    @property
    def is_needed(self) -> bool:
        return self != PruneParams()

    @property
    def below_trunk(self) -> PruneParams:
        """The rules that can apply to a subtree without the rest of its tree.

        A tree takes a subtree's splits in the subtree's own order. But how many it takes must be known before the
        other rules apply.
        """
        return self if self.max_splits is None else PruneParams(self.max_splits)


class Pruned(NamedTuple):
    records: NodeArrays
    net_gain: float  # the gain of its splits, less alpha for each
    new_positions: Array  # [old record]: its new position, or DROPPED


def best_first_splits(tree: Nodes, max_splits: int) -> Array:
    """Return the positions of the first splits that best-first growth would make, in that order."""
    order = np.empty(min(max_splits, len(tree.nodes) // 2), np.int32)
    heap = np.empty(len(order) + 1, np.int32)
    return order[: order_best_first(tree, heap, order)]


def prune_subtree(records: NodeArrays, pruning: PruneParams, target: CompiledTarget, bag_weight: int = 0) -> Pruned:
    """Prune the records in place. `bag_weight` is that of the tree's root, and may be 0 for a whole tree."""
    tree = records.fields()
    keep = is_split(tree.nodes)
    if pruning.max_splits is not None and pruning.max_splits < np.count_nonzero(keep):
        keep[:] = False
        keep[best_first_splits(tree, pruning.max_splits)] = True
    return finish_pruning(records, keep, np.zeros(len(keep)), pruning, target, bag_weight)


def finish_pruning(
    records: NodeArrays,
    keep: Array,
    net_gains: Array,
    pruning: PruneParams,
    target: CompiledTarget,
    bag_weight: int = 0,
) -> Pruned:
    """Apply the rules after `max_splits`, whose choice is in `keep`.

    A leaf that stands for a whole subtree has the net gain of that subtree in `net_gains`.
    """
    tree = records.fields()
    keep &= tree.details["rows"] >= pruning.min_rows
    if pruning.alpha:
        bag_weight = bag_weight or int(tree.details["weight"][0])
        prune_by_cost_complexity(tree, pruning.alpha * target.gain_scale * bag_weight, keep, net_gains)
    work = new_collapse_scratch(len(keep), target)
    length = collapse(tree, keep, target, work)
    return Pruned(records.head(length), float(net_gains[0]), work.new_positions)
