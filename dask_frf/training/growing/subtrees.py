"""The tasks that grow whole trees, or the subtrees below trunks."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import TreeInputs
from dask_frf.kernels.growing.node_context import NodeContext, root_context
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import most_records
from dask_frf.kernels.targets.leaf_sample import LeafSampler
from dask_frf.model.binned_table import BinnedTable
from dask_frf.runtime.phase import Phase
from dask_frf.runtime.tasks import packs, spans, task
from dask_frf.training.context import FitContext
from dask_frf.training.growing.grower import GrowerPool
from dask_frf.training.growing.shuffle import Bucket, Buckets
from dask_frf.training.growing.trunk_nodes import Route, RowPartitioner, State, Trunk
from dask_frf.training.scratch.checkpoints import Checkpoints
from dask_frf.training.scratch.tree_store import GrownTree, Reservation, TreePart, TreeStore
from dask_frf.training.spec import ForestSpec, TreeSetup


def grow_whole_trees(
    context: FitContext, trees: list[int], store: TreeStore, checkpoints: Checkpoints | None
) -> list[GrownTree]:
    """Grow each tree in one task. Tiny trees share a task."""
    shape, plan = context.shape, context.plan
    pool = context.runner.share("growers", GrowerPool(shape.pruning))
    tasks = []
    for some in spans(range(len(trees)), plan.task_trees):
        reservations = {trees[k]: store.reserve(most_records(shape.bag_rows), plan.kept_records) for k in some}
        tasks.append(task("tree", _grow_trees, *context.shared, pool, trees=reservations, checkpoints=checkpoints))
    return list(chain.from_iterable(context.runner.compute(tasks, "Growing trees")))


def _grow_trees(
    table: BinnedTable,
    spec: ForestSpec,
    pool: GrowerPool,
    trees: dict[int, Reservation],
    checkpoints: Checkpoints | None,
) -> list[GrownTree]:
    n_rows = len(table.bins)
    whole = table.chunk(range(n_rows))
    counts = np.empty(n_rows, np.float32)
    sparse_index = table.sparse_index
    if len(sparse_index.starts):
        sparse_index = sparse_index._replace(positions=np.zeros(n_rows, np.uint32))

    grown = []
    with pool.lend(spec) as grower:
        for tree, reservation in trees.items():
            spec.sampler.draw_counts(tree, whole, counts)
            out = grower.rows_for(int(np.count_nonzero(counts > 0)))
            setup = TreeSetup(tree)
            for step in spec.setup_steps:
                sums = step.sum_rows(spec, setup, whole, spec.fill_bag(setup, whole, counts, out))
                setup = step.apply(spec, setup, sums)
            n_in_bag = len(spec.fill_bag(setup, whole, counts, out))
            inputs = spec.tree_inputs(setup, whole)._replace(sparse_index=sparse_index)
            records = grower.grow(inputs, n_in_bag, root_context(spec.sampler.root_key(tree)))
            grown.append(GrownTree([reservation.put(records)], setup.category_order))
            if checkpoints:
                checkpoints.write(tree, grown[-1])
    return grown


class _Subtree(NamedTuple):
    """What a task needs to grow one subtree."""

    setup: TreeSetup
    root: NodeContext
    n_rows: int
    source: Bucket | Route  # the files that hold its rows, or the way to them in a table in memory
    reservation: Reservation


def grow_subtrees(
    context: FitContext, trunks: list[Trunk], buckets: Buckets | None, store: TreeStore, phase: Phase
) -> list[GrownTree]:
    """Finish some trees. Their rows are in `buckets`, unless the table is in memory."""
    subtrees = {}
    for trunk in trunks:
        for position in trunk.positions(State.BUCKET):
            key, node = (trunk.setup.tree, position), trunk.nodes[position]
            source = trunk.route([position]) if buckets is None else buckets[key]
            reservation = store.reserve(most_records(node.n_rows))
            subtrees[key] = _Subtree(trunk.setup, node.context, node.n_rows, source, reservation)

    # The largest go first, so that the last to finish are short.
    keys = sorted(subtrees, key=lambda key: -subtrees[key].n_rows)
    ordered = [subtrees[key] for key in keys]
    pool = context.runner.share("growers", GrowerPool(context.shape.pruning.below_trunk))
    tasks = [
        task("subtree", _grow_subtrees, *context.shared, pool, subtrees=some, chunk_rows=context.plan.chunk_rows)
        for some in packs(ordered, (each.n_rows for each in ordered), context.plan.bucket_rows / 2)
    ]
    parts = dict(zip(keys, chain.from_iterable(context.runner.compute(tasks, phase)), strict=True))
    return [_attach_subtrees(trunk, parts) for trunk in trunks]


def _attach_subtrees(trunk: Trunk, subtrees: dict[tuple[int, int], TreePart]) -> GrownTree:
    """Put each subtree in its bucket's place. Links are relative, so only the trunk's own need setting."""
    parts = [subtrees.get((trunk.setup.tree, position), node.records) for position, node in enumerate(trunk.nodes)]
    for position, split in trunk.linked_splits([part.length for part in parts]).items():
        parts[position] = split.record
    return GrownTree(parts, trunk.setup.category_order)


def _grow_subtrees(
    table: BinnedTable, spec: ForestSpec, pool: GrowerPool, subtrees: list[_Subtree], chunk_rows: int
) -> list[TreePart]:
    parts = []
    with pool.lend(spec) as grower:
        for setup, root, n_rows, source, reservation in subtrees:
            if isinstance(source, Bucket):
                inputs = _load_rows(table, spec, setup, source, grower.rows_for(n_rows))
            else:
                inputs = _find_rows(table, spec, source, chunk_rows, grower.rows_for(n_rows))
            parts.append(reservation.put(grower.grow(inputs, n_rows, root)))
            del inputs  # before the next are loaded
    return parts


def _load_rows(table: BinnedTable, spec: ForestSpec, setup: TreeSetup, bucket: Bucket, out: Array) -> TreeInputs:
    """Read a bucket, and write its ROWs to `out`."""
    features = spec.features_of(setup.tree).copy()
    features["column"] = np.arange(len(features))
    chunk, counts, numbers = bucket.read(table, len(features), spec.tree_params.target.samples_leaves)
    spec.fill_bag(TreeSetup(setup.tree), chunk, counts, out)  # The counts include the class factors already.
    leaf_sampler = LeafSampler(spec.sampler.root_key(setup.tree), numbers=numbers)
    return TreeInputs(chunk.bins, chunk.y, features, setup.category_order, leaf_sampler)


def _find_rows(table: BinnedTable, spec: ForestSpec, route: Route, chunk_rows: int, out: Array) -> TreeInputs:
    """Scan a table in memory for one node's rows, and write their ROWs to `out`."""
    all_rows = range(len(table.bins))
    partitioner = RowPartitioner(spec, chunk_rows)
    filled = 0
    for chunk in table.chunks(all_rows, chunk_rows):
        _, (rows,) = partitioner.partition(route, chunk)
        rows["index"] += chunk.first
        out[filled : filled + len(rows)] = rows
        filled += len(rows)
    return spec.tree_inputs(route.setup, table.chunk(all_rows))
