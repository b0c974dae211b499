"""The rules for cutting back, and the cut of a subtree that is all in memory."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import Nodes, is_split
from dask_frf.kernels.pruning import collapse, new_collapse_scratch, order_best_first, prune_by_cost_complexity
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.node_arrays import NodeArrays

PRUNING_BYTES = 17  # of scratch, for each record


class PruneParams(NamedTuple):
    """Which splits stay. The rules apply in this order."""

    max_splits: int | None = None  # taken best first
    min_rows: int = 0  # in a node that stays split
    alpha: float = 0.0  # the price of a split, in the user's units of impurity

    @property
    def is_needed(self) -> bool:
        return self != PruneParams()

    @property
    def below_trunk(self) -> "PruneParams":
        """What can be cut from a branch without seeing the rest of its tree.

        A tree takes a branch's splits in the branch's own order. But how many it takes must be known
        before the other rules apply.
        """
        return self if self.max_splits is None else PruneParams(self.max_splits)


class Trimmed(NamedTuple):
    records: NodeArrays
    profit: float  # the gain of its splits, less their price
    moved: Array  # the new place of each old node, or DROPPED


def best_first(tree: Nodes, most: int) -> Array:
    """The places of the first splits that best-first growth would make, in that order."""
    order = np.empty(min(most, len(tree.nodes) // 2), np.int32)
    return order[: order_best_first(tree, np.empty(len(order) + 1, np.int32), order)]


def prune_subtree(records: NodeArrays, pruning: PruneParams, tree_params: TreeParams, bag_weight: int = 0) -> Trimmed:
    """Cut in place. `bag_weight` may be 0 for a whole tree."""
    tree = records.fields()
    keep = is_split(tree.nodes)
    if pruning.max_splits is not None and pruning.max_splits < np.count_nonzero(keep):
        keep[:] = False
        keep[best_first(tree, pruning.max_splits)] = True
    return trim(records, keep, np.zeros(len(keep)), pruning, tree_params, bag_weight)


def trim(
    records: NodeArrays, keep: Array, profits: Array, pruning: PruneParams, tree_params: TreeParams, bag_weight: int = 0
) -> Trimmed:
    """The rest of a cut, given the splits that `max_splits` keeps and the `profits` that the leaves stand for."""
    tree, work = records.fields(), new_collapse_scratch(len(keep), tree_params.target)
    keep &= tree.details["rows"] >= pruning.min_rows
    if pruning.alpha:
        price = pruning.alpha * tree_params.target.gain_scale * (bag_weight or int(tree.details["weight"][0]))
        prune_by_cost_complexity(tree, price, keep, profits)
    return Trimmed(records.head(collapse(tree, keep, tree_params.target, work)), float(profits[0]), work.new_positions)
