"""Run the growing kernel, with scratch arrays that last from tree to tree and from task to task."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from dask_frf.kernels.growing.gather import TreeInputs
from dask_frf.kernels.growing.node_context import NodeContext
from dask_frf.kernels.growing.subtree import grow_subtree
from dask_frf.kernels.growing.workspace import new_workspace
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import most_records
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.training.pruning.prune_subtree import PruneParams, prune_subtree
from dask_frf.training.spec import ForestSpec


class Grower:
    """Grows and prunes one subtree at a time."""

    def __init__(self, spec: ForestSpec, pruning: PruneParams) -> None:
        self.spec, self.pruning = spec, pruning
        self._allocate(0)

    def _allocate(self, capacity: int) -> None:
        self.capacity = capacity
        self.work = new_workspace(capacity, len(self.spec.features), self.spec.tree_params)
        self.out = NodeArrays.empty(most_records(capacity), self.spec.tree_params.target)
        self.out_fields = self.out.fields()

    def rows_for(self, n_rows: int) -> Array:
        """Return the array that the next subtree's ROWs must be written to."""
        if n_rows > self.capacity:
            del self.work, self.out, self.out_fields  # before the larger ones are made
            self._allocate(n_rows + 4 * math.isqrt(n_rows))  # The next bag is then likely to fit too.
        return self.work.rows[0]

    def grow(self, inputs: TreeInputs, n_rows: int, root: NodeContext) -> NodeArrays:
        """Return the subtree's records, which last until the next call."""
        tree_params = self.spec.tree_params
        records = self.out.head(grow_subtree(inputs, n_rows, root, tree_params, self.work, self.out_fields))
        if not self.pruning.is_needed:
            return records
        return prune_subtree(records, self.pruning, tree_params.target, int(root["bag_weight"][0])).records


class GrowerPool:
    """Lends growers to the tasks of one phase. Touching fresh memory would take a tenth of each task's time."""

    def __init__(self, pruning: PruneParams) -> None:
        self.pruning = pruning
        self.idle: list[Grower] = []

    def __reduce__(self) -> tuple[type, tuple[PruneParams]]:
        return GrowerPool, (self.pruning,)  # Each process has growers of its own.

    @contextmanager
    def lend(self, spec: ForestSpec) -> Iterator[Grower]:
        try:
            grower = self.idle.pop()
        except IndexError:
            grower = Grower(spec, self.pruning)
        yield grower
        self.idle.append(grower)
