"""Where grown subtrees wait to become a forest: in memory or, if they may not fit, in Zarr."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.model.forest import BUDGET_PER_FOREST_BYTE, Forest
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import spans, task
from dask_frf.storage.chunked_array import ChunkedArray, ConcatArray, Rows, Stored, whole_pages
from dask_frf.storage.scratch import Scratch

_ADDRESSES = 2**48  # Pages that nobody writes take no space.
_JOINED_AT_ONCE = 1 << 20  # records
_MIN_PAGE, _MAX_PAGE = 256, 1 << 17  # records
_PAGES_PER_SUBTREE = 8  # roughly, so that the padding of its last page is small


class StoredNodes(NamedTuple):
    """`NodeArrays` that are in a store."""

    nodes: Stored
    details: Stored

    @classmethod
    def at(cls, arrays: Iterable[ChunkedArray], address: int, length: int) -> StoredNodes:
        return cls(*(Stored(array, address, length) for array in arrays))

    @property
    def length(self) -> int:
        return self.nodes.length


TreePart = NodeArrays | StoredNodes  # consecutive records of a tree


class GrownTree(NamedTuple):
    parts: list[TreePart]
    category_order: Array

    @property
    def length(self) -> int:
        return sum(part.length for part in self.parts)


class Reservation(NamedTuple):
    """The pages of a store that are set aside for one subtree."""

    arrays: tuple[ChunkedArray, ...]  # for the nodes and the details, or none if the store is in memory
    address: int
    length: int
    max_kept: int = 0  # A subtree of up to so many records stays in memory even so.

    def put(self, records: NodeArrays) -> TreePart:
        is_too_long = records.length > self.length  # Its bag was far above the expected size.
        if not self.arrays or is_too_long or records.length <= self.max_kept:
            return records.copy()
        return self._append(0, records)

    def put_runs(self, runs: Iterable[NodeArrays]) -> TreePart:
        """Do as `put`, for records that come a run at a time and are known to fit."""
        if not self.arrays:
            return NodeArrays.concatenate(run.copy() for run in runs)  # A run may be the head of a far larger array.
        page, n_written = self.arrays[0].page, 0
        part_page: list[NodeArrays] = []
        for run in runs:
            waiting = NodeArrays.concatenate([*part_page, run])
            n_ready = waiting.length // page * page
            n_written = self._append(n_written, waiting.head(n_ready)).length
            part_page = [waiting.part(n_ready, waiting.length).copy()]
            del waiting  # before the next run is made
        return self._append(n_written, part_page[0])

    def _append(self, n_written: int, records: NodeArrays) -> StoredNodes:
        """Write records after some whole pages, and return all that the reservation then holds."""
        for array, words in zip(self.arrays, records, strict=True):
            array.write(self.address + n_written, words)
        return StoredNodes.at(self.arrays, self.address, n_written + records.length)


class TreeStore:
    """Hands out reservations in the subfolder `name` of the scratch folder or, without one, in memory."""

    def __init__(self, target: CompiledTarget, scratch: Scratch | None, subtree_rows: int, name: str = "trees") -> None:
        self.scratch, self.name = scratch, name
        self.like = NodeArrays.empty(0, target)
        self.page = min(max(subtree_rows // _PAGES_PER_SUBTREE, _MIN_PAGE), _MAX_PAGE)
        self.next_address = 0
        self.arrays: tuple[ChunkedArray, ...] = ()
        if scratch:
            self.arrays = tuple(
                ChunkedArray.create(scratch.folder / name / field, (_ADDRESSES, words.shape[1]), words.dtype, self.page)
                for field, words in self.like._asdict().items()
            )

    def reserve(self, n_records: int, max_kept: int = 0) -> Reservation:
        reservation = Reservation(self.arrays, self.next_address, whole_pages(n_records, self.page), max_kept)
        self.next_address += reservation.length
        return reservation

    def join(self, parts: list[TreePart], runner: Runner) -> tuple[Rows, Rows]:
        """Return the parts' nodes and details, end to end."""
        if any(isinstance(part, StoredNodes) for part in parts):
            return concat_parts(parts, self.like, self.scratch)
        # Prediction is fastest on nodes in one array.
        nodes, details = concat_parts(parts, self.like)
        joined = np.empty(nodes.shape, nodes.dtype)
        copies = [
            task("join-trees", nodes.read_into, start=run.start, out=joined[run.start : run.stop])
            for run in spans(range(len(nodes)), _JOINED_AT_ONCE)
        ]
        runner.local.compute(copies)
        return joined, details

    def remove(self) -> None:
        if self.scratch:
            (self.scratch.folder / self.name).remove()


def concat_parts(
    parts: list[TreePart], like: NodeArrays, owner: Scratch | None = None
) -> tuple[ConcatArray, ConcatArray]:
    """Return the parts' nodes and details as arrays that read them on demand."""
    return (
        ConcatArray([part.nodes for part in parts], like.nodes, owner),
        ConcatArray([part.details for part in parts], like.details, owner),
    )


def is_forest_small(forest: Forest, resources: Resources) -> bool:
    return BUDGET_PER_FOREST_BYTE * forest.nbytes <= resources.budget


def loaded_if_small(forest: Forest, resources: Resources) -> Forest:
    """Read a stored forest into memory if it fits. Trees go to Zarr whenever they might not, and often they do fit."""
    if not forest.trees.in_memory and is_forest_small(forest, resources):
        return forest.loaded()
    return forest
