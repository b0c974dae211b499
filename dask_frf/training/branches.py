"""Grow whole subtrees, each in one task. Without a trunk, a branch is a whole tree."""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.grow import Bag, Workspace, grow, most_records, workspace
from dask_frf.kernels.levels import rank_levels
from dask_frf.kernels.records import Array, Key, Words
from dask_frf.model.binned import BinnedTable, spans
from dask_frf.runtime.tasks import packs, task
from dask_frf.training.deal import Bucket
from dask_frf.training.limbs import Route, Trunk
from dask_frf.training.recipe import Recipe
from dask_frf.training.stage import Stage
from dask_frf.training.yard import Part, Slot, Yard


class Grown(NamedTuple):
    """A finished tree."""

    parts: list[Part]
    ranks: Array


class _Branch(NamedTuple):
    key: Key
    depth: int
    n_rows: int
    ranks: Array
    source: Bucket | Route  # files that hold its rows, or the way to them in a table in memory
    slot: Slot


def grow_trees(stage: Stage, trees: range, yard: Yard) -> list[Grown]:
    tasks = [
        task("tree", _grow_trees, *stage.shared, slots={tree: yard.slot(stage.job.bag_rows) for tree in some})
        for some in spans(trees, stage.plan.task_trees)
    ]
    return [tree for some in stage.runner.compute(tasks, "Growing trees") for tree in some]


def grow_branches(
    stage: Stage, trunks: list[Trunk], buckets: dict[tuple[int, int], Bucket] | None, yard: Yard, phase: str
) -> list[Grown]:
    branches = {}
    for trunk in trunks:
        for place in trunk.places("bucket"):
            limb, source = trunk.limbs[place], trunk.route([place]) if buckets is None else buckets[trunk.tree, place]
            branches[trunk.tree, place] = _Branch(
                limb.key, limb.depth, limb.rows, trunk.ranks, source, yard.slot(limb.rows)
            )
    # The largest go first, so that the last to finish are short.
    order = sorted(branches, key=lambda which: -branches[which].n_rows)
    groups = packs(order, (branches[which].n_rows for which in order), stage.plan.bucket_rows / 2)
    tasks = [
        task(
            "branch",
            _grow_branches,
            *stage.shared,
            branches=[branches[which] for which in group],
            chunk_rows=stage.plan.chunk_rows,
        )
        for group in groups
    ]
    parts = dict(zip(order, (part for some in stage.runner.compute(tasks, phase) for part in some), strict=True))
    return [_graft(trunk, parts) for trunk in trunks]


def _graft(trunk: Trunk, branches: dict[tuple[int, int], Part]) -> Grown:
    """Put the branches in their places. Links are relative, so only the trunk's own need setting."""
    parts = [branches.get((trunk.tree, place)) or Part(*limb.records) for place, limb in enumerate(trunk.limbs)]
    for place, split in trunk.linked_splits([part.length for part in parts]).items():
        parts[place] = Part(*split)
    return Grown(parts, trunk.ranks)


class _Grower:
    """Keeps one task's scratch arrays from tree to tree."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.capacity = recipe, -1
        self.work: Workspace

    def room_for(self, n_rows: int) -> Array:
        """Where the next branch's rows go."""
        if n_rows > self.capacity:
            self.capacity = n_rows + 4 * int(n_rows**0.5)  # so that the next bag is likely to fit too
            self.work = workspace(self.capacity, len(self.recipe.features), self.recipe.rules)
            self.out = Words.empty(most_records(self.capacity))
            self.out_fields = self.out.fields()
        return self.work.rows[0]

    def grow(self, bag: Bag, n_rows: int, key: Key, depth: int) -> Words:
        if n_rows == 0:
            return self.recipe.stump
        return self.out.head(grow(bag, n_rows, key, depth, self.recipe.rules, self.work, self.out_fields))


def _grow_trees(table: BinnedTable, recipe: Recipe, slots: dict[int, Slot]) -> list[Grown]:
    everything, grower, grown = table.chunk(range(len(table.bins))), _Grower(recipe), []
    for tree, slot in slots.items():
        counts = recipe.draws.index_row(tree, everything)
        rows = recipe.rows_with(counts, everything, grower.room_for(int(np.count_nonzero(counts > 0))))
        ranks = np.empty(0, np.uint16)
        if recipe.n_ranks:
            ranks = rank_levels(recipe.level_sums(everything, rows), recipe.level_bounds, recipe.rules)
        records = grower.grow(recipe.bag(everything, ranks), len(rows), recipe.draws.root_key(tree), 0)
        grown.append(Grown([slot.put(records)], ranks))
    return grown


def _grow_branches(table: BinnedTable, recipe: Recipe, branches: list[_Branch], chunk_rows: int) -> list[Part]:
    grower, parts = _Grower(recipe), []
    for branch in branches:
        if isinstance(branch.source, Bucket):
            chunk, counts = branch.source.read(table)
            recipe.rows_with(counts, chunk, grower.room_for(branch.n_rows))
        else:
            chunk = table.chunk(range(len(table.bins)))
            _collect(table, recipe, branch.source, chunk_rows, grower.room_for(branch.n_rows))
        records = grower.grow(recipe.bag(chunk, branch.ranks), branch.n_rows, branch.key, branch.depth)
        parts.append(branch.slot.put(records))
    return parts


def _collect(table: BinnedTable, recipe: Recipe, route: Route, chunk_rows: int, out: Any) -> None:
    """Find one limb's rows in a table in memory."""
    for chunk in table.chunks(range(len(table.bins)), chunk_rows):
        (found,) = route.rows_by_slot(chunk, recipe)
        found["index"] += chunk.first
        out[: len(found)], out = found, out[len(found) :]
