"""The top of a tree, while it is being split across chunks and until its branches are grown."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.records import MAX_LINK, NODE, ROW, Array, Binned, Key, Words, fields
from dask_frf.kernels.split import NONE, SEARCH
from dask_frf.kernels.trunk import sort_by_slot
from dask_frf.kernels.walk import Window, descend, walkers
from dask_frf.training.recipe import Recipe


def _new_search() -> Array:
    search = np.zeros(1, SEARCH)
    search["feature"] = NONE
    return search


@dataclass
class Limb:
    """A node of a trunk. It starts open, and ends as a split, a leaf or a bucket for a branch."""

    key: Key
    depth: int
    rows: int  # in its bag; for a root, only a guess until the first pass
    ranges: dict[int, tuple[int, int]] = field(default_factory=dict)  # bins known to enclose it, by feature
    kind: str = "open"
    search: Array = field(default_factory=_new_search)
    records: Words = field(default_factory=lambda: Words.empty(1))  # its best split so far, or its leaf


class Route(NamedTuple):
    """Sorts a tree's in-bag rows by the limb that they reach. Each limb of interest has a slot."""

    tree: int
    ranks: Array
    nodes: Array  # the trunk's splits, with a one-record leaf for every other limb
    slot_at: Array  # by record; the last slot takes the rows that nobody wants
    n_slots: int

    def rows_by_slot(self, chunk: Binned, recipe: Recipe) -> list[Array]:
        rows = recipe.in_bag(self.tree, chunk)
        if len(self.nodes) == 1:
            return [rows]
        walk = walkers(chunk.bins, np.ascontiguousarray(rows["index"]))
        descend(Window(fields(self.nodes, NODE), 0, np.zeros(1, np.int64), self.ranks[None], recipe.rank_starts), walk)
        bounds, ordered = np.zeros(self.n_slots + 3, np.int64), np.empty(len(rows), ROW)
        sort_by_slot(rows, walk.at, self.slot_at, bounds, ordered)
        return [ordered[bounds[slot] : bounds[slot + 1]] for slot in range(self.n_slots)]


@dataclass
class Trunk:
    tree: int
    ranks: Array
    limbs: list[Limb]  # in depth-first order

    def places(self, kind: str) -> list[int]:
        return [place for place, limb in enumerate(self.limbs) if limb.kind == kind]

    def route(self, places: list[int]) -> Route:
        nodes = np.zeros((len(self.limbs), NODE.itemsize // 4), "<u4")
        for place, split in self.linked_splits([1] * len(self.limbs)).items():
            nodes[place] = split.nodes[0]
        slot_at = np.full(len(self.limbs), len(places), np.uint32)
        slot_at[places] = np.arange(len(places))
        return Route(self.tree, self.ranks, nodes, slot_at, len(places))

    def linked_splits(self, lengths: list[int]) -> dict[int, Words]:
        """The splits' records by place, given how many records each limb itself takes."""
        splits, subtrees = {}, []
        for place in reversed(range(len(self.limbs))):
            length = lengths[place]
            if self.limbs[place].kind == "split":
                left, right = subtrees.pop(), subtrees.pop()
                if left >= MAX_LINK:
                    raise ValueError(f"A subtree has over {MAX_LINK:,} nodes. Raise min_samples_leaf to shrink it.")
                splits[place] = self.limbs[place].records.copy()
                splits[place].fields().nodes["link"] = 1 + left
                length += left + right
            subtrees.append(length)
        return splits
