"""Grow whole subtrees, each in one task. Without a trunk, a branch is a whole tree."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import TreeInputs
from dask_frf.kernels.growing.node_context import NodeContext, root_context
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import most_records
from dask_frf.kernels.targets.leaf_sample import LeafSampler
from dask_frf.model.binned_table import BinnedTable
from dask_frf.runtime.progress import Phase
from dask_frf.runtime.tasks import packs, spans, task
from dask_frf.training.context import FitContext
from dask_frf.training.growing.shuffle import Bucket
from dask_frf.training.growing.trunk_nodes import Route, RowPartitioner, Trunk
from dask_frf.training.growing.workspace_pool import Growers
from dask_frf.training.pruning.prune_subtree import PruneParams
from dask_frf.training.scratch.checkpoints import Checkpoints
from dask_frf.training.scratch.tree_store import Grown, Part, Reservation, TreeStore
from dask_frf.training.spec import ForestSpec, TreeSetup


class _Branch(NamedTuple):
    setup: TreeSetup
    root: NodeContext
    n_rows: int
    source: Bucket | Route  # files that hold its rows, or the way to them in a table in memory
    slot: Reservation


def grow_trees(context: FitContext, trees: list[int], store: TreeStore, checkpoints: Checkpoints | None) -> list[Grown]:
    shared = _with_growers(context, context.shape.pruning)
    slot = partial(store.slot, most_records(context.shape.bag_rows), context.plan.kept_records)
    tasks = [
        task("tree", _grow_trees, *shared, slots={trees[k]: slot() for k in some}, checkpoints=checkpoints)
        for some in spans(range(len(trees)), context.plan.task_trees)
    ]
    return [tree for some in context.runner.compute(tasks, "Growing trees") for tree in some]


def grow_branches(
    context: FitContext,
    trunks: list[Trunk],
    buckets: dict[tuple[int, int], Bucket] | None,
    store: TreeStore,
    phase: Phase,
) -> list[Grown]:
    branches = {}
    for trunk in trunks:
        for place in trunk.places("bucket"):
            which, limb = (trunk.setup.tree, place), trunk.limbs[place]
            source = trunk.route([place]) if buckets is None else buckets[which]
            branches[which] = _Branch(trunk.setup, limb.root, limb.rows, source, store.slot(most_records(limb.rows)))
    # The largest go first, so that the last to finish are short.
    order = sorted(branches, key=lambda which: -branches[which].n_rows)
    groups = packs(order, (branches[which].n_rows for which in order), context.plan.bucket_rows / 2)
    shared, chunk_rows = _with_growers(context, context.shape.pruning.below_trunk), context.plan.chunk_rows
    tasks = [
        task("branch", _grow_branches, *shared, branches=[branches[which] for which in group], chunk_rows=chunk_rows)
        for group in groups
    ]
    parts = dict(zip(order, (part for some in context.runner.compute(tasks, phase) for part in some), strict=True))
    return [_graft(trunk, parts) for trunk in trunks]


def _with_growers(context: FitContext, pruning: PruneParams) -> tuple[Any, ...]:
    return *context.shared, context.runner.share("workspaces", Growers(pruning))


def _graft(trunk: Trunk, branches: dict[tuple[int, int], Part]) -> Grown:
    """Put the branches in their places. Links are relative, so only the trunk's own need setting."""
    parts = [branches.get((trunk.setup.tree, place)) or Part(*limb.records) for place, limb in enumerate(trunk.limbs)]
    for place, (split, _) in trunk.linked_splits([part.length for part in parts]).items():
        parts[place] = Part(*split)
    return Grown(parts, trunk.setup.category_order)


def _grow_trees(
    table: BinnedTable,
    spec: ForestSpec,
    growers: Growers,
    slots: dict[int, Reservation],
    checkpoints: Checkpoints | None,
) -> list[Grown]:
    everything, grown = table.chunk(range(len(table.bins))), []
    counts = np.empty(len(table.bins), np.float32)
    entries = table.sparse_index._replace(
        positions=np.zeros(len(counts) if len(table.sparse_index.starts) else 0, np.uint32)
    )
    with growers.lend(spec) as grower:
        for tree, slot in slots.items():
            spec.sampler.index_row(tree, everything, counts)
            setup, room = TreeSetup(tree), grower.room_for(int(np.count_nonzero(counts > 0)))
            for step in spec.preparations:
                sums = step.tally(spec, setup, everything, spec.fill_bag(setup, everything, counts, room))
                setup = step.apply(spec, setup, sums)
            n_rows = len(spec.fill_bag(setup, everything, counts, room))
            bag = spec.bag(setup, everything)._replace(sparse_index=entries)
            records = grower.grow(bag, n_rows, root_context(spec.sampler.root_key(tree)))
            grown.append(Grown([slot.put(records)], setup.category_order))
            if checkpoints:
                checkpoints.write(tree, grown[-1])
    return grown


def _grow_branches(
    table: BinnedTable, spec: ForestSpec, growers: Growers, branches: list[_Branch], chunk_rows: int
) -> list[Part]:
    parts = []
    with growers.lend(spec) as grower:
        for setup, root, n_rows, source, slot in branches:
            if isinstance(source, Bucket):
                bag = _load(table, spec, setup, source, grower.room_for(n_rows))
            else:
                bag = _collect(table, spec, source, chunk_rows, grower.room_for(n_rows))
            parts.append(slot.put(grower.grow(bag, n_rows, root)))
            del bag  # before the next is loaded
    return parts


def _load(table: BinnedTable, spec: ForestSpec, setup: TreeSetup, bucket: Bucket, out: Array) -> TreeInputs:
    features = spec.features_of(setup.tree).copy()
    features["column"] = np.arange(len(features))
    chunk, weights, numbers = bucket.read(table, len(features), spec.tree_params.target.samples_leaves)
    spec.fill_bag(TreeSetup(setup.tree), chunk, weights, out)  # its class factors are in the weights already
    leaf_sampler = LeafSampler(spec.sampler.root_key(setup.tree), numbers=numbers)
    return TreeInputs(chunk.bins, chunk.y, features, setup.category_order, leaf_sampler)


def _collect(table: BinnedTable, spec: ForestSpec, route: Route, chunk_rows: int, out: Array) -> TreeInputs:
    """Find one limb's rows in a table in memory."""
    rows, partitioner = range(len(table.bins)), RowPartitioner(spec, chunk_rows)
    for chunk in table.chunks(rows, chunk_rows):
        _, (found,) = partitioner.sort(route, chunk)
        found["index"] += chunk.first
        out[: len(found)], out = found, out[len(found) :]
    return spec.bag(route.setup, table.chunk(rows))
