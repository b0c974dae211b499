"""Where grown branches wait to become a forest: in memory or, if they may not fit, in Zarr."""

from typing import NamedTuple

from dask_frf.kernels.grow import most_records
from dask_frf.kernels.records import Array, Words
from dask_frf.runtime.paged import Paged, Rows, Spliced, Stored, whole_pages
from dask_frf.runtime.store import Scratch

_ADDRESSES = 2**48  # pages that nobody writes take no space
_LARGEST_PAGE = 1 << 17


class Part(NamedTuple):
    """Consecutive records of a tree."""

    nodes: Array | Stored
    details: Array | Stored

    @property
    def length(self) -> int:
        return self.nodes.length if isinstance(self.nodes, Stored) else len(self.nodes)


class Slot(NamedTuple):
    """Where a task leaves one branch."""

    arrays: tuple[Paged, ...]  # none, if the task returns it
    address: int
    length: int

    def put(self, records: Words) -> Part:
        if not self.arrays or len(records.nodes) > self.length:  # an empty bag's stump, or a freak of a bag
            return Part(*records.copy())
        for array, words in zip(self.arrays, records, strict=True):
            array.write(self.address, words)
        return Part(*(Stored(array, self.address, len(records.nodes)) for array in self.arrays))


class Yard:
    def __init__(self, scratch: Scratch | None, branch_rows: int) -> None:
        self.scratch, self.page, self.next_address = scratch, min(max(branch_rows // 8, 256), _LARGEST_PAGE), 0
        self.arrays = tuple(
            Paged.create(scratch.folder / "trees" / name, (_ADDRESSES, words.shape[1]), words.dtype, self.page)
            for name, words in Words.empty(0)._asdict().items()
            if scratch
        )

    def slot(self, n_rows: int) -> Slot:
        slot = Slot(self.arrays, self.next_address, whole_pages(most_records(n_rows), self.page))
        self.next_address += slot.length
        return slot

    def join(self, parts: list[Part]) -> tuple[Rows, Rows]:
        """The parts' nodes and details, end to end. Prediction is fastest on nodes in one array."""
        nodes, details = (
            Spliced(column, like, self.scratch)
            for column, like in zip(zip(*parts, strict=True), Words.empty(0), strict=True)
        )
        return nodes if self.scratch else nodes[:], details
