"""Where grown branches wait to become a forest: in memory or, if they may not fit, in Zarr."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.forest import Forest
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import spans, task
from dask_frf.storage.chunked_array import ChunkedArray, ConcatArray, Rows, Stored, whole_pages
from dask_frf.storage.folder import Scratch

_ADDRESSES = 2**48  # pages that nobody writes take no space
_JOINED_AT_ONCE = 1 << 20  # records
_LARGEST_PAGE = 1 << 17


class Part(NamedTuple):
    """Consecutive records of a tree."""

    nodes: Array | Stored
    details: Array | Stored

    @property
    def length(self) -> int:
        return self.nodes.length if isinstance(self.nodes, Stored) else len(self.nodes)


class Grown(NamedTuple):
    """A finished tree."""

    parts: list[Part]
    category_order: Array


class Reservation(NamedTuple):
    """Where a task leaves one branch."""

    arrays: tuple[ChunkedArray, ...]  # none, if the task returns it
    address: int
    length: int
    most_kept: int = 0  # records that the task returns all the same

    def put(self, records: NodeArrays) -> Part:
        too_long = len(records.nodes) > self.length  # a bag far above its expected size
        if not self.arrays or too_long or len(records.nodes) <= self.most_kept:
            return Part(*records.copy())
        return self._write(0, records)

    def put_runs(self, runs: Iterable[NodeArrays]) -> Part:
        """As `put`, for records that come a run at a time and are known to fit."""
        if not self.arrays:
            return Part(*concatenated(run.copy() for run in runs))  # a run may be the head of a far larger array
        page, written = self.arrays[0].page, 0
        waiting: list[NodeArrays] = []
        for run in runs:
            whole = concatenated([*waiting, run])
            ready = len(whole.nodes) // page * page
            written = self._write(written, whole.head(ready)).length
            waiting = [NodeArrays(whole.nodes[ready:], whole.details[ready:]).copy()]
            del whole  # before the next run is made
        return self._write(written, waiting[0])

    def _write(self, after: int, records: NodeArrays) -> Part:
        """Add records `after` some whole pages, and return all that the slot now holds."""
        for array, words in zip(self.arrays, records, strict=True):
            array.write(self.address + after, words)
        return Part(*(Stored(array, self.address, after + len(records.nodes)) for array in self.arrays))


class TreeStore:
    def __init__(
        self, tree_params: TreeParams, scratch: Scratch | None, branch_rows: int, folder: str = "trees"
    ) -> None:
        self.like = NodeArrays.empty(0, tree_params.target)
        self.scratch, self.page, self.next_address = scratch, min(max(branch_rows // 8, 256), _LARGEST_PAGE), 0
        self.arrays = tuple(
            ChunkedArray.create(scratch.folder / folder / name, (_ADDRESSES, words.shape[1]), words.dtype, self.page)
            for name, words in self.like._asdict().items()
            if scratch
        )

    def slot(self, n_records: int, most_kept: int = 0) -> Reservation:
        slot = Reservation(self.arrays, self.next_address, whole_pages(n_records, self.page), most_kept)
        self.next_address += slot.length
        return slot

    def join(self, parts: list[Part], runner: Runner) -> tuple[Rows, Rows]:
        """The parts' nodes and details, end to end. Prediction is fastest on nodes in one array."""
        owner = self.scratch if any(isinstance(part.nodes, Stored) for part in parts) else None
        columns = zip(zip(*parts, strict=True), self.like, strict=True)
        nodes, details = (ConcatArray(column, like, owner) for column, like in columns)
        if owner:
            return nodes, details
        joined, runs = np.empty(nodes.shape, nodes.dtype), spans(range(len(nodes)), _JOINED_AT_ONCE)
        copies = [
            task("join-trees", nodes.read_into, start=run.start, out=joined[run.start : run.stop]) for run in runs
        ]
        runner.local.compute(copies)
        return joined, details


def concatenated(runs: Iterable[NodeArrays]) -> NodeArrays:
    return NodeArrays(*map(np.concatenate, zip(*runs, strict=True)))


def fits_in_memory(forest: Forest, resources: Resources) -> bool:
    return forest.nbytes <= resources.budget // 4


def loaded_if_small(forest: Forest, resources: Resources) -> Forest:
    """Trees go to Zarr whenever they might not fit, and often turn out to."""
    return forest.loaded() if not forest.trees.in_memory and fits_in_memory(forest, resources) else forest
