"""Run the growing kernel, with scratch arrays that last from tree to tree and from task to task."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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
    def __init__(self, spec: ForestSpec, pruning: PruneParams) -> None:
        self.spec, self.pruning = spec, pruning
        self._allocate(0)

    def _allocate(self, capacity: int) -> None:
        self.capacity, tree_params = capacity, self.spec.tree_params
        self.work = new_workspace(capacity, len(self.spec.features), tree_params)
        self.out = NodeArrays.empty(most_records(capacity), tree_params.target)
        self.out_fields = self.out.fields()

    def room_for(self, n_rows: int) -> Array:
        """Where the next branch's rows go."""
        if n_rows > self.capacity:
            del self.work, self.out, self.out_fields  # before the larger ones are made
            self._allocate(n_rows + 4 * int(n_rows**0.5))  # so that the next bag is likely to fit too
        return self.work.rows[0]

    def grow(self, bag: TreeInputs, n_rows: int, root: NodeContext) -> NodeArrays:
        """The records last until the next call."""
        tree_params = self.spec.tree_params
        records = self.out.head(grow_subtree(bag, n_rows, root, tree_params, self.work, self.out_fields))
        return (
            prune_subtree(records, self.pruning, tree_params, int(root["bag_weight"][0])).records
            if self.pruning.is_needed
            else records
        )


class Growers:
    """Lends growers to the tasks of one phase. Touching fresh memory would take a tenth of each task's time."""

    def __init__(self, pruning: PruneParams) -> None:
        self.pruning = pruning
        self.idle: list[Grower] = []

    def __reduce__(self) -> Any:
        return Growers, (self.pruning,)  # each process has its own

    @contextmanager
    def lend(self, spec: ForestSpec) -> Iterator[Grower]:
        try:
            grower = self.idle.pop()
        except IndexError:
            grower = Grower(spec, self.pruning)
        yield grower
        self.idle.append(grower)
