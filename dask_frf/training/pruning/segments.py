"""Divide a stored tree into *segments*: the splits at its top, and the subtrees below them that fit in memory."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import is_split, right_child, set_right_child
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.storage.chunked_array import Rows


class Segments(NamedTuple):
    """A tree's segments, numbered in depth-first order."""

    nodes: Rows  # of the whole forest
    details: Rows
    bounds: Array  # Segment k is the records from `bounds[k]` up to `bounds[k + 1]`.
    ends: Array  # [segment]: the first segment after this one and all that are below it
    top_splits: dict[int, NodeArrays]  # by segment

    @property
    def numbers(self) -> range:
        return range(len(self.ends))

    def children(self, split: int) -> tuple[int, int]:
        return split + 1, int(self.ends[split + 1])

    def read(self, segment: int) -> NodeArrays:
        """Return a copy of a segment's records."""
        if segment in self.top_splits:
            return self.top_splits[segment].copy()
        return _read_copy(self.nodes, self.details, slice(*self.bounds[segment : segment + 2].tolist()))

    def relinked(self, split: int, bounds: Array) -> NodeArrays:
        """Return a top split's record for a tree in which the segments have these bounds."""
        record = self.read(split)
        _, right = self.children(split)
        set_right_child(record.fields().nodes, bounds[right] - bounds[split])
        return record


def divide_tree(nodes: Rows, details: Rows, tree: range, max_records: int) -> Segments:
    """Divide the tree that has this range of records. Only a leaf makes a segment of more than `max_records`."""
    subtrees: list[range] = []  # the one that starts at each segment
    top_splits = {}
    pending = [tree]
    while pending:
        subtree = pending.pop()
        if len(subtree) > max_records:
            root = _read_copy(nodes, details, slice(subtree.start, subtree.start + 1))
            if is_split(record := root.fields().nodes[0]):
                right = int(right_child(record, 0))
                top_splits[len(subtrees)] = root
                pending += [subtree[right:], subtree[1:right]]
        subtrees.append(subtree)
    bounds = np.array([*(subtree.start for subtree in subtrees), tree.stop])
    ends = np.searchsorted(bounds, [subtree.stop for subtree in subtrees])
    return Segments(nodes, details, bounds, ends, top_splits)


def _read_copy(nodes: Rows, details: Rows, records: slice) -> NodeArrays:
    def read(rows: Rows) -> Array:
        return rows[records].copy() if isinstance(rows, np.ndarray) else rows[records]  # Reading makes a copy.

    return NodeArrays(read(nodes), read(details))
