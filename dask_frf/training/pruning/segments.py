"""Take a stored tree apart, into the splits at its top and subtrees that fit in memory."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import is_split, right_child, set_right_child
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.storage.chunked_array import Rows


class Records(NamedTuple):
    """The records of some trees, wherever they lie."""

    nodes: Rows
    details: Rows

    def read(self, start: int, stop: int) -> NodeArrays:
        """A copy, which a cut may change."""
        return NodeArrays(
            *(rows[start:stop].copy() if isinstance(rows, np.ndarray) else rows[start:stop] for rows in self)
        )


class Sections(NamedTuple):
    """A tree's sections in depth-first order. Each is one split of the top, or a whole subtree below it."""

    source: Records
    bounds: Array  # section k is the records from `bounds[k]` to `bounds[k + 1]`
    ends: Array  # the first section after those at and below k
    splits: dict[int, NodeArrays]  # the top's, by section

    @property
    def numbers(self) -> range:
        return range(len(self.ends))

    def children(self, split: int) -> list[int]:
        return [split + 1, int(self.ends[split + 1])]

    def read(self, section: int) -> NodeArrays:
        if section in self.splits:
            return self.splits[section].copy()
        return self.source.read(*self.bounds[section : section + 2].tolist())

    def linked(self, split: int, bounds: Array) -> NodeArrays:
        """A split's record, for a tree in which the sections have these bounds."""
        record = self.read(split)
        set_right_child(record.fields().nodes, bounds[self.children(split)[1]] - bounds[split])
        return record


def take_apart(source: Records, tree: range, room: int) -> Sections:
    """No subtree that is left whole has more than `room` records, unless it is a leaf."""
    subtrees: list[range] = []
    splits, pending = {}, [tree]
    while pending:
        subtree = pending.pop()
        if len(subtree) > room:
            root = source.read(subtree.start, subtree.start + 1)
            if is_split(record := root.fields().nodes[0]):
                right = int(right_child(record, 0))
                splits[len(subtrees)] = root
                pending += [subtree[right:], subtree[1:right]]
        subtrees.append(subtree)
    bounds = np.array([*(subtree.start for subtree in subtrees), tree.stop])
    return Sections(source, bounds, np.searchsorted(bounds, [subtree.stop for subtree in subtrees]), splits)
