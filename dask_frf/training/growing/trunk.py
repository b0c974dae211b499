"""Split the nodes that are too large for one task, without moving rows. One pass serves many trees."""

from itertools import count

import numpy as np

from dask_frf.kernels.growing.node_context import child_context, root_context
from dask_frf.kernels.growing.trunk import HISTOGRAM_REQUEST, draw_features
from dask_frf.kernels.hashing import LEFT, RIGHT
from dask_frf.kernels.layouts import MISSING, Array
from dask_frf.kernels.nodes import last_left_bin
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.runtime.progress import Phase
from dask_frf.runtime.tasks import batches, reduction, spans, task
from dask_frf.training.context import FitContext
from dask_frf.training.growing import combiner
from dask_frf.training.growing.combiner import Answer, Questions
from dask_frf.training.growing.trunk_nodes import Trunk, TrunkNode
from dask_frf.training.planning.plan import Plan
from dask_frf.training.planning.problem_shape import ProblemShape
from dask_frf.training.spec import ForestSpec, Preparation, TreeSetup

_WORTH_A_PARTIAL = 2_000_000  # rows


def grow_trunks(context: FitContext, trees: list[int]) -> list[Trunk]:
    """Return trunks in which every node is a split, a leaf or a bucket."""
    shape, plan = context.shape, context.plan
    setups = [TreeSetup(tree) for tree in trees]
    for step in context.spec.preparations:
        setups = _prepare(context, setups, step)
    roots = (root_context(context.spec.sampler.root_key(each.tree)) for each in setups)
    trunks = [
        Trunk(each, [TrunkNode(root, shape.bag_rows, NodeArrays.empty(1, shape.tree_params.target))])
        for each, root in zip(setups, roots, strict=True)
    ]
    passes = count(1)
    while asked := _open_limbs(trunks, context.spec, max(plan.partial_bytes // shape.histogram_bytes, 1)):
        questions = [
            Questions(trunk.route(list(asks)), [trunk.limbs[place] for place in asks], list(asks.values()))
            for trunk, asks in asked
        ]
        answers = _run_pass(context, questions, Phase.in_pass("Trunk", next(passes)))
        for trunk, asks in reversed(asked):
            features = context.spec.features_of(trunk.setup.tree)
            for place in reversed(asks):  # backwards, so that new limbs do not move those still to come
                trunk.limbs[place : place + 1] = _limbs_after(answers.pop(), features, context)
    return trunks


def _shares(shape: ProblemShape, plan: Plan) -> list[range]:
    """The rows of each task of a pass. Every task's partials must be merged, so there are few: 1 to 4 for a core."""
    per_core = -(-shape.n_rows // plan.cores)
    tasks = min(max(per_core // _WORTH_A_PARTIAL, 1), 4)
    return spans(range(shape.n_rows), max(-(-per_core // tasks), min(plan.chunk_rows, 50_000)))


def _prepare(context: FitContext, setups: list[TreeSetup], step: Preparation) -> list[TreeSetup]:
    shape, plan, prepared = context.shape, context.plan, []
    size = max(plan.partial_bytes // max(shape.category_sum_bytes, shape.histogram_bytes), 1)
    for number, some in enumerate(batches(setups, size), 1):
        shared = *context.shared, context.runner.share("saplings", some)
        parts = [
            task(step.name, combiner.bag_sums, *shared, step=step, rows=rows, chunk_rows=plan.chunk_rows)
            for rows in _shares(shape, plan)
        ]
        merged = reduction("combine", combiner.combine_sums, parts)
        sums = context.runner.compute([merged], Phase.in_pass("Summing bags", number), parts)[0]
        prepared += [step.apply(context.spec, *pair) for pair in zip(some, sums, strict=True)]
    return prepared


def _open_limbs(trunks: list[Trunk], spec: ForestSpec, room: int) -> list[tuple[Trunk, dict[int, Array]]]:
    """What the open limbs ask for, by place, up to `room` histograms. The others wait for a later pass."""
    asked = []
    for trunk in trunks:
        asks, features = {}, spec.features_of(trunk.setup.tree)
        for place in trunk.places("open"):
            if room:
                asks[place] = _next_asks(trunk.limbs[place], features, spec, room)
                room -= len(asks[place])
        if asks:
            asked.append((trunk, asks))
    return asked


def _next_asks(limb: TrunkNode, features: Array, spec: ForestSpec, room: int) -> Array:
    drawn, tried, n_features = int(limb.search["n_drawn"][0]), int(limb.search["n_tried"][0]), len(features)
    # A pass costs more than a spare histogram, so ask for more each time that the last ones were not enough.
    wanted = max(spec.tree_params.max_features - tried, 1) + drawn
    stop = min(drawn + min(wanted, room), n_features)
    order = np.arange(n_features, dtype=np.uint32)
    draw_features(limb.root["key"][0], stop, order, np.empty_like(order))
    picked = order[drawn:stop].tolist()
    return np.array([(feature, *_range_of(feature, limb, features, spec)) for feature in picked], HISTOGRAM_REQUEST)


def _range_of(feature: int, limb: TrunkNode, features: Array, spec: ForestSpec) -> tuple[int, int]:
    return limb.ranges.get(feature) or (MISSING + 1, int(spec.last_bins[features["number"][feature]]))


def _run_pass(context: FitContext, questions: list[Questions], phase: Phase) -> list[Answer]:
    shared = context.runner.share("open-nodes", questions)
    parts = [
        task("histograms", combiner.histograms, *context.shared, shared, rows=rows, chunk_rows=context.plan.chunk_rows)
        for rows in _shares(context.shape, context.plan)
    ]
    merged = reduction("combine", combiner.combine, parts)
    chosen = task("choose-splits", combiner.choose_splits, merged, context.shared[1], shared)
    return list(context.runner.compute([chosen], phase, parts)[0])


def _limbs_after(answer: Answer, features: Array, context: FitContext) -> list[TrunkNode]:
    """The limb as the answer leaves it, followed by its children if it was split."""

    def kind_for(rows: int) -> str:
        return "open" if rows > context.plan.bucket_rows else "bucket"

    limb, verdict = answer
    limb.kind = "split" if verdict.left_rows else "leaf" if verdict.n_records else kind_for(limb.rows)
    if limb.kind != "split":
        return [limb]
    split, (low, high) = limb.records.fields().nodes[0], _range_of(limb.feature, limb, features, context.spec)
    cut = int(last_left_bin(split))
    left = (low, max(cut, low)), verdict.left_rows, LEFT
    right = (
        (low if features["one_vs_rest"][limb.feature] else max(cut + 1, low), high),
        limb.rows - verdict.left_rows,
        RIGHT,
    )
    children = []
    for bins, rows, side in left, right:
        root = child_context(limb.root, side)
        ranges = limb.ranges | {limb.feature: bins}
        children.append(
            TrunkNode(root, rows, NodeArrays.empty(1, context.shape.tree_params.target), ranges, kind_for(rows))
        )
    limb.ranges = {}
    return [limb, *children]
