"""The top of a tree, while it is being split across chunks and until its branches are grown."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import TreeInputs
from dask_frf.kernels.growing.node_context import NodeContext
from dask_frf.kernels.growing.split_search import new_search
from dask_frf.kernels.growing.trunk import ROW_RANGE, route_rows
from dask_frf.kernels.growing.workspace import new_workspace
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.kernels.nodes import MAX_LINK, NODE, set_right_child
from dask_frf.model.node_arrays import NodeArrays, fields
from dask_frf.training.spec import ForestSpec, TreeSetup


@dataclass
class TrunkNode:
    """A node of a trunk. It starts open, and ends as a split, a leaf or a bucket for a branch."""

    root: NodeContext
    rows: int  # in its bag; for a tree's root, only a guess until the first pass
    records: NodeArrays  # its best split so far, or its leaf
    ranges: dict[int, tuple[int, int]] = field(default_factory=dict)  # bins known to enclose it, by feature
    kind: str = "open"
    search: Array = field(default_factory=new_search)

    @property
    def feature(self) -> int:
        """Its split's, as a position in the tree's features."""
        return int(self.search["feature"][0])


class Route(NamedTuple):
    """The way to some of a trunk's limbs."""

    setup: TreeSetup
    nodes: Array  # a record for each limb; only the splits that lead to a wanted one have a link
    picked: Array  # each split's feature
    places: list[int]  # of the wanted limbs


class RowPartitioner:
    """Sorts chunks' in-bag rows by limb. It keeps its arrays, because fresh memory costs more than the sort."""

    def __init__(self, spec: ForestSpec, most_rows: int) -> None:
        self.spec, self.counts = spec, np.empty(most_rows, np.float32)
        self.work = new_workspace(most_rows, len(spec.features), spec.tree_params)

    def in_bag(self, setup: TreeSetup, chunk: BinnedChunk) -> Array:
        counts = self.spec.sampler.index_row(setup.tree, chunk, self.counts)
        return self.spec.fill_bag(setup, chunk, counts, self.work.rows[0])

    def sort(self, way: Route, chunk: BinnedChunk) -> tuple[TreeInputs, list[Array]]:
        """The ROWs of each wanted limb, which last until the next call."""
        bag, runs = self.spec.bag(way.setup, chunk), np.zeros(len(way.nodes), ROW_RANGE)
        route_rows(bag, len(self.in_bag(way.setup, chunk)), fields(way.nodes, NODE), way.picked, self.work, runs)
        return bag, [self.work.rows[side, start:stop] for side, start, stop in runs[way.places].tolist()]


@dataclass
class Trunk:
    setup: TreeSetup
    limbs: list[TrunkNode]  # in depth-first order

    def places(self, kind: str) -> list[int]:
        return [place for place, limb in enumerate(self.limbs) if limb.kind == kind]

    def route(self, places: list[int]) -> Route:
        nodes, picked = np.zeros((len(self.limbs), NODE.itemsize // 4), "<u4"), np.zeros(len(self.limbs), np.uint32)
        for place, (split, length) in self.linked_splits([1] * len(self.limbs)).items():
            if bisect_left(places, place) < bisect_left(places, place + length):
                nodes[place], picked[place] = split.nodes[0], self.limbs[place].feature
        return Route(self.setup, nodes, picked, places)

    def linked_splits(self, lengths: list[int]) -> dict[int, tuple[NodeArrays, int]]:
        """Each split's record and its subtree's length, by place, given how many records each limb itself takes."""
        splits: dict[int, tuple[NodeArrays, int]] = {}
        subtrees: list[int] = []
        for place in reversed(range(len(self.limbs))):
            length = lengths[place]
            if self.limbs[place].kind == "split":
                left, right = subtrees.pop(), subtrees.pop()
                if left >= MAX_LINK:
                    raise ValueError(f"A subtree has over {MAX_LINK:,} nodes. Raise min_samples_leaf to shrink it.")
                split, length = self.limbs[place].records.copy(), length + left + right
                set_right_child(split.fields().nodes, 1 + left)
                splits[place] = split, length
            subtrees.append(length)
        return splits
