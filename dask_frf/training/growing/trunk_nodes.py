"""The top of a tree, while it is being split across chunks and until its subtrees are grown.

A node's *position* is its index in its trunk's depth-first list.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import TreeInputs
from dask_frf.kernels.growing.node_context import NodeContext
from dask_frf.kernels.growing.split_search import new_search
from dask_frf.kernels.growing.trunk import ROW_RANGE, route_rows
from dask_frf.kernels.growing.workspace import new_workspace
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.kernels.nodes import MAX_LINK, NODE, set_right_child
from dask_frf.model.node_arrays import NodeArrays, fields, zero_words
from dask_frf.training.spec import ForestSpec, TreeSetup


class State(Enum):
    OPEN = auto()  # Its split search needs more histograms.
    SPLIT = auto()
    LEAF = auto()
    BUCKET = auto()  # It is small enough for one task to grow its subtree.


@dataclass
class TrunkNode:
    context: NodeContext
    n_rows: int  # in its bag. For a tree's root, this is a guess until the first pass.
    records: NodeArrays  # its best split so far, or its leaf
    bin_ranges: dict[int, tuple[int, int]] = field(default_factory=dict)  # by feature: bins that enclose its rows
    state: State = State.OPEN
    search: Array = field(default_factory=new_search)

    @property
    def feature(self) -> int:
        """The feature of its split, as an index into the tree's features."""
        return int(self.search["feature"][0])


class Route(NamedTuple):
    """The splits that lead to some of a trunk's nodes."""

    setup: TreeSetup
    nodes: Array  # [position, word]: the record of each split on the way, and zeros for the other nodes
    features: Array  # [position]: see `TrunkNode.feature`
    positions: list[int]  # of the wanted nodes


class LinkedSplit(NamedTuple):
    record: NodeArrays
    subtree_length: int


@dataclass
class Trunk:
    setup: TreeSetup
    nodes: list[TrunkNode]

    def positions(self, state: State) -> list[int]:
        return [position for position, node in enumerate(self.nodes) if node.state is state]

    def route(self, positions: list[int]) -> Route:
        nodes = zero_words(len(self.nodes), NODE)
        features = np.zeros(len(self.nodes), np.uint32)
        for position, split in self.linked_splits([1] * len(self.nodes)).items():
            is_on_the_way = bisect_left(positions, position) < bisect_left(positions, position + split.subtree_length)
            if is_on_the_way:
                nodes[position] = split.record.nodes[0]
                features[position] = self.nodes[position].feature
        return Route(self.setup, nodes, features, positions)

    def linked_splits(self, lengths: list[int]) -> dict[int, LinkedSplit]:
        """Link each split to its right child, given how many records each node takes, and return them by position."""
        splits = {}
        subtree_lengths: list[int] = []  # a stack, with the next node's on top
        for position in reversed(range(len(self.nodes))):
            length = lengths[position]
            if self.nodes[position].state is State.SPLIT:
                left, right = subtree_lengths.pop(), subtree_lengths.pop()
                if left >= MAX_LINK:
                    raise ValueError(f"A subtree has over {MAX_LINK:,} nodes. Raise min_samples_leaf to shrink it.")
                record = self.nodes[position].records.copy()
                set_right_child(record.fields().nodes, 1 + left)
                length += left + right
                splits[position] = LinkedSplit(record, length)
            subtree_lengths.append(length)
        return splits


class RowPartitioner:
    """Sorts a chunk's in-bag rows by trunk node. It keeps its arrays, because fresh memory costs more than the sort."""

    def __init__(self, spec: ForestSpec, max_rows: int) -> None:
        self.spec = spec
        self.counts = np.empty(max_rows, np.float32)
        self.work = new_workspace(max_rows, len(spec.features), spec.tree_params)

    def in_bag(self, setup: TreeSetup, chunk: BinnedChunk) -> Array:
        """Return the tree's ROWs in the chunk, which last until the next call."""
        counts = self.spec.sampler.draw_counts(setup.tree, chunk, self.counts)
        return self.spec.fill_bag(setup, chunk, counts, self.work.rows[0])

    def partition(self, route: Route, chunk: BinnedChunk) -> tuple[TreeInputs, list[Array]]:
        """Return the tree's view of the chunk, and the ROWs of each wanted node, which last until the next call."""
        inputs = self.spec.tree_inputs(route.setup, chunk)
        n_rows = len(self.in_bag(route.setup, chunk))
        ranges = np.zeros(len(route.nodes), ROW_RANGE)
        route_rows(inputs, n_rows, fields(route.nodes, NODE), route.features, self.work, ranges)
        return inputs, [self.work.rows[half, start:stop] for half, start, stop in ranges[route.positions].tolist()]
