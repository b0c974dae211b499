"""Split the nodes that are too large for one task, without moving rows. One pass serves many trees."""

import math
from itertools import count

import numpy as np

from dask_frf.kernels.growing.node_context import child_context, root_context
from dask_frf.kernels.growing.trunk import HISTOGRAM_REQUEST, draw_features
from dask_frf.kernels.hashing import LEFT, RIGHT
from dask_frf.kernels.layouts import MISSING, Array
from dask_frf.kernels.nodes import last_left_bin
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.runtime.phase import Phase
from dask_frf.runtime.tasks import batches, reduction, spans, task
from dask_frf.training.context import FitContext
from dask_frf.training.growing import combiner
from dask_frf.training.growing.combiner import NodeResult, TreeRequests
from dask_frf.training.growing.trunk_nodes import State, Trunk, TrunkNode
from dask_frf.training.spec import ForestSpec, SetupStep, TreeSetup

# Every task's partial histograms must be merged, so a pass has few tasks.
_MIN_TASK_ROWS, _USUAL_TASK_ROWS = 50_000, 2_000_000
_MAX_TASKS_PER_CORE = 4


def grow_trunks(context: FitContext, trees: list[int]) -> list[Trunk]:
    """Return trunks in which every node is a split, a leaf or a bucket."""
    setups = [TreeSetup(tree) for tree in trees]
    for step in context.spec.setup_steps:
        setups = _run_setup_step(context, setups, step)
    trunks = [Trunk(setup, [_root(context, setup.tree)]) for setup in setups]

    max_requests = max(context.plan.partial_bytes // context.shape.histogram_bytes, 1)
    passes = count(1)
    while waiting := _collect_requests(trunks, context.spec, max_requests):
        results = _run_pass(context, [requests for _, requests in waiting], Phase.in_pass("Trunk", next(passes)))
        # This goes backwards, so that new nodes do not move those that are still to come.
        for trunk, requests in reversed(waiting):
            features = context.spec.features_of(trunk.setup.tree)
            for position in reversed(requests.route.positions):
                trunk.nodes[position : position + 1] = _node_and_children(results.pop(), features, context)
    return trunks


def _root(context: FitContext, tree: int) -> TrunkNode:
    records = NodeArrays.empty(1, context.spec.tree_params.target)
    return TrunkNode(root_context(context.spec.sampler.root_key(tree)), context.shape.bag_rows, records)


def _task_rows(context: FitContext) -> list[range]:
    """Return the rows of each task of a pass."""
    n_rows, plan = context.shape.n_rows, context.plan
    per_core = math.ceil(n_rows / plan.cores)
    tasks_per_core = min(max(per_core // _USUAL_TASK_ROWS, 1), _MAX_TASKS_PER_CORE)
    return spans(range(n_rows), max(math.ceil(per_core / tasks_per_core), min(plan.chunk_rows, _MIN_TASK_ROWS)))


def _run_setup_step(context: FitContext, setups: list[TreeSetup], step: SetupStep) -> list[TreeSetup]:
    shape, plan = context.shape, context.plan
    trees_per_pass = max(plan.partial_bytes // max(shape.category_sum_bytes, shape.histogram_bytes), 1)
    done = []
    for number, some in enumerate(batches(setups, trees_per_pass), 1):
        shared = *context.shared, context.runner.share("tree-setups", some)
        parts = [
            task(step.name, combiner.partial_sums, *shared, step=step, rows=rows, chunk_rows=plan.chunk_rows)
            for rows in _task_rows(context)
        ]
        merged = reduction("combine", combiner.combine_sums, parts)
        by_tree = context.runner.compute([merged], Phase.in_pass("Summing bags", number), parts)[0]
        done += [step.apply(context.spec, setup, sums) for setup, sums in zip(some, by_tree, strict=True)]
    return done


def _collect_requests(trunks: list[Trunk], spec: ForestSpec, limit: int) -> list[tuple[Trunk, TreeRequests]]:
    """Return the histograms that open nodes need next, up to a `limit`. The other nodes wait for a later pass."""
    waiting = []
    for trunk in trunks:
        features = spec.features_of(trunk.setup.tree)
        requests = {}
        for position in trunk.positions(State.OPEN):
            if limit:
                requests[position] = _next_requests(trunk.nodes[position], features, spec, limit)
                limit -= len(requests[position])
        if requests:
            nodes = [trunk.nodes[position] for position in requests]
            waiting.append((trunk, TreeRequests(trunk.route(list(requests)), nodes, list(requests.values()))))
    return waiting


def _next_requests(node: TrunkNode, features: Array, spec: ForestSpec, limit: int) -> Array:
    n_drawn, n_tried = int(node.search["n_drawn"][0]), int(node.search["n_tried"][0])
    # A pass costs more than a spare histogram, so a node requests more each time that the last ones were not enough.
    n_wanted = max(spec.tree_params.max_features - n_tried, 1) + n_drawn
    stop = min(n_drawn + min(n_wanted, limit), len(features))
    order = np.arange(len(features), dtype=np.uint32)
    draw_features(node.context["key"][0], stop, order, np.empty_like(order))
    drawn = order[n_drawn:stop].tolist()
    return np.array([(feature, *_bin_range(feature, node, features, spec)) for feature in drawn], HISTOGRAM_REQUEST)


def _bin_range(feature: int, node: TrunkNode, features: Array, spec: ForestSpec) -> tuple[int, int]:
    return node.bin_ranges.get(feature) or (MISSING + 1, int(spec.last_bins[features["number"][feature]]))


def _run_pass(context: FitContext, trees: list[TreeRequests], phase: Phase) -> list[NodeResult]:
    requests, chunk_rows = context.runner.share("open-nodes", trees), context.plan.chunk_rows
    parts = [
        task("histograms", combiner.partial_histograms, *context.shared, requests, rows=rows, chunk_rows=chunk_rows)
        for rows in _task_rows(context)
    ]
    merged = reduction("combine", combiner.combine, parts)
    chosen = task("choose-splits", combiner.choose_splits, merged, context.shared_spec, requests)
    return list(context.runner.compute([chosen], phase, parts)[0])


def _node_and_children(result: NodeResult, features: Array, context: FitContext) -> list[TrunkNode]:
    """Return the node as a pass has left it, followed by its children if it was split."""
    node, split = result
    if not split.left_rows:
        node.state = State.LEAF if split.n_records else _unsplit_state(node.n_rows, context)
        return [node]

    low, high = _bin_range(node.feature, node, features, context.spec)
    threshold = int(last_left_bin(node.records.fields().nodes[0]))
    # Where one category stands against the rest, the rest lie on both sides of it.
    right_low = low if features["one_vs_rest"][node.feature] else max(threshold + 1, low)
    left = _child(node, LEFT, split.left_rows, (low, max(threshold, low)), context)
    right = _child(node, RIGHT, node.n_rows - split.left_rows, (right_low, high), context)
    node.state = State.SPLIT
    node.bin_ranges = {}
    return [node, left, right]


def _child(parent: TrunkNode, side: int, n_rows: int, bin_range: tuple[int, int], context: FitContext) -> TrunkNode:
    return TrunkNode(
        context=child_context(parent.context, side),
        n_rows=n_rows,
        records=NodeArrays.empty(1, context.spec.tree_params.target),
        bin_ranges=parent.bin_ranges | {parent.feature: bin_range},
        state=_unsplit_state(n_rows, context),
    )


def _unsplit_state(n_rows: int, context: FitContext) -> State:
    return State.OPEN if n_rows > context.plan.bucket_rows else State.BUCKET
