"""Split the nodes that are too large for one task, without moving rows. One pass serves many trees."""

from itertools import count

import numpy as np

from dask_frf.kernels.hashing import LEFT, RIGHT, derive_range
from dask_frf.kernels.levels import rank_levels
from dask_frf.kernels.records import MISSING, Array
from dask_frf.kernels.trunk import ASK, draw_order
from dask_frf.model.binned import spans
from dask_frf.runtime.tasks import reduction, task
from dask_frf.training import combiner
from dask_frf.training.combiner import Answer, Questions
from dask_frf.training.limbs import Limb, Trunk
from dask_frf.training.plan import Job, Plan
from dask_frf.training.recipe import Recipe
from dask_frf.training.stage import Stage


def grow_trunks(stage: Stage, trees: range) -> list[Trunk]:
    """Return trunks in which every node is a split, a leaf or a bucket."""
    job, plan = stage.job, stage.plan
    trunks = [
        Trunk(tree, ranks, [Limb(stage.recipe.draws.root_key(tree), 0, job.bag_rows)])
        for tree, ranks in zip(trees, _rank_levels(stage, trees), strict=True)
    ]
    passes = count(1)
    while asked := _open_limbs(trunks, stage.recipe, max(plan.partial_bytes // job.histogram_bytes, 1)):
        questions = [
            Questions(trunk.route(list(asks)), [trunk.limbs[place] for place in asks], list(asks.values()))
            for trunk, asks in asked
        ]
        answers = _run_pass(stage, questions, f"Trunk, pass {next(passes)}")
        for trunk, asks in reversed(asked):
            for place in reversed(asks):  # backwards, so that new limbs do not move those still to come
                trunk.limbs[place : place + 1] = _limbs_after(answers.pop(), stage.recipe, plan.bucket_rows)
    return trunks


def _shares(job: Job, plan: Plan) -> list[range]:
    """The rows of each task of a pass: a few tasks for each core, so that there are few partials to merge."""
    return spans(range(job.n_rows), max(-(-job.n_rows // (4 * plan.cores)), min(plan.chunk_rows, 50_000)))


def _rank_levels(stage: Stage, trees: range) -> list[Array]:
    recipe, plan = stage.recipe, stage.plan
    if not recipe.n_ranks:
        return [np.empty(0, np.uint16)] * len(trees)
    ranks = []
    for some in spans(trees, max(plan.partial_bytes // stage.job.level_bytes, 1)):
        parts = [
            task("level-sums", combiner.level_sums, *stage.shared, trees=some, rows=rows, chunk_rows=plan.chunk_rows)
            for rows in _shares(stage.job, plan)
        ]
        merged = reduction("combine", combiner.combine_level_sums, parts)
        for sums in stage.runner.compute([merged], "Ordering levels", parts)[0]:
            ranks.append(rank_levels(sums.copy(), recipe.level_bounds, recipe.rules))
    return ranks


def _open_limbs(trunks: list[Trunk], recipe: Recipe, room: int) -> list[tuple[Trunk, dict[int, Array]]]:
    """What the open limbs ask for, by place, up to `room` histograms. The others wait for a later pass."""
    asked = []
    for trunk in trunks:
        asks = {}
        for place in trunk.places("open"):
            if room:
                asks[place] = _next_asks(trunk.limbs[place], recipe, room)
                room -= len(asks[place])
        if asks:
            asked.append((trunk, asks))
    return asked


def _next_asks(limb: Limb, recipe: Recipe, room: int) -> Array:
    drawn, tried, n_features = int(limb.search["drawn"][0]), int(limb.search["tried"][0]), len(recipe.features)
    # A pass costs more than a spare histogram, so ask for more each time that the last ones were not enough.
    wanted = max(recipe.rules.max_features - tried, 1) + drawn
    stop = min(drawn + min(wanted, room), n_features)
    order = np.arange(n_features, dtype=np.uint32)
    draw_order(limb.key, stop, order, np.empty_like(order))
    picked = order[drawn:stop].tolist()
    return np.array([(feature, *_range_of(feature, limb, recipe)) for feature in picked], ASK)


def _range_of(feature: int, limb: Limb, recipe: Recipe) -> tuple[int, int]:
    return limb.ranges.get(feature) or (MISSING + 1, int(recipe.last_bins[feature]))


def _run_pass(stage: Stage, questions: list[Questions], phase: str) -> list[Answer]:
    shared = stage.runner.share("open-nodes", questions)
    parts = [
        task("histograms", combiner.histograms, *stage.shared, shared, rows=rows, chunk_rows=stage.plan.chunk_rows)
        for rows in _shares(stage.job, stage.plan)
    ]
    merged = reduction("combine", combiner.combine, parts)
    chosen = task("choose-splits", combiner.choose_splits, merged, stage.shared[1], shared)
    return list(stage.runner.compute([chosen], phase, parts)[0])


def _limbs_after(answer: Answer, recipe: Recipe, bucket_rows: int) -> list[Limb]:
    """The limb as the answer leaves it, followed by its children if it was split."""
    limb, verdict = answer
    if not verdict.records:
        limb.kind = "open" if limb.rows > bucket_rows else "bucket"
        return [limb]
    if not verdict.left_rows:
        limb.kind = "leaf"
        return [limb]
    limb.kind = "split"
    split, feature = limb.records.fields().nodes[0], int(limb.search["feature"][0])
    low, high = _range_of(feature, limb, recipe)
    cut = int(split["offset"]) + int(split["span"])
    ranges = (low, max(cut, low)), (max(cut + 1, low), high)
    sizes = verdict.left_rows, limb.rows - verdict.left_rows
    children = [
        Limb(
            derive_range(limb.key, side, 1)[0],
            limb.depth + 1,
            rows,
            limb.ranges | {feature: bins},
            "open" if rows > bucket_rows else "bucket",
        )
        for side, rows, bins in zip((LEFT, RIGHT), sizes, ranges, strict=True)
    ]
    limb.ranges = {}
    return [limb, *children]
