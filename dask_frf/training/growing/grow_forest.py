"""Go from the binned table to a finished forest: trunks, shuffle, subtrees and pruning, as far as the plan has them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dask_frf.kernels.nodes import most_records
from dask_frf.model.forest import Forest, Trees
from dask_frf.runtime.phase import Phase
from dask_frf.runtime.tasks import spans
from dask_frf.training.context import FitContext
from dask_frf.training.growing.shuffle import shuffle
from dask_frf.training.growing.subtrees import grow_subtrees, grow_whole_trees
from dask_frf.training.growing.trunk import grow_trunks
from dask_frf.training.pruning.prune_forest import prune_trees
from dask_frf.training.sampling.empty_bags import find_fallbacks, may_be_empty
from dask_frf.training.scratch.checkpoints import Checkpoints, digest_of, resume_trees
from dask_frf.training.scratch.tree_store import GrownTree, TreeStore
from dask_frf.training.warm_start import join_forests

_SHUFFLE_SHARE = 0.25  # of a wave's time, roughly


def grow_forest(context: FitContext, earlier: Forest | None) -> tuple[Forest, int]:
    """Return the forest, and how many of its trees came from the checkpoints of an unfinished fit."""
    trees = range(earlier.trees.n_trees if earlier else 0, context.params.n_estimators)
    if earlier and not trees:
        forest, n_resumed = earlier, 0
    else:
        forest, n_resumed = _grow_and_prune(_with_fallbacks(context, trees), trees)
        if earlier:
            forest = join_forests(earlier, forest)
    majority = context.params.voting == "majority"
    return replace(forest, trees=forest.trees._replace(majority=majority)), n_resumed


def _with_fallbacks(context: FitContext, trees: range) -> FitContext:
    sampler, binned = context.spec.sampler, context.binned
    if not may_be_empty(sampler, binned.totals):
        return context
    fallbacks = find_fallbacks(sampler, trees, binned.table, context.shape.n_rows, context.plan, context.runner)
    return replace(context, spec=context.spec._replace(sampler=sampler._replace(fallbacks=fallbacks)))


def _grow_and_prune(context: FitContext, trees: range) -> tuple[Forest, int]:
    shape, plan, work_dir = context.shape, context.plan, context.work_dir
    # A task that grows a whole tree also prunes it, but a resumed tree may have had a trunk.
    is_pruned_later = shape.pruning.is_needed and (plan.trunk or bool(work_dir.previous_runs))
    store = _new_store(context, "unpruned" if is_pruned_later else "trees")

    checkpoints, grown = None, {}
    if shape.is_resumable:
        digest = digest_of(context.binned.totals.fingerprint, shape.pruning, *context.spec.identity)
        checkpoints = Checkpoints(work_dir.folder, store.name, digest)
        longest = most_records(shape.bag_rows)
        grown = resume_trees(work_dir.previous_runs, trees, checkpoints, store, longest, context.runner)
    n_resumed = len(grown)

    if wanted := [tree for tree in trees if tree not in grown]:
        grow = _grow_in_waves if plan.trunk else grow_whole_trees
        grown |= dict(zip(wanted, grow(context, wanted, store, checkpoints), strict=True))
    forest = _forest_of(context, [grown[tree] for tree in trees], store)

    if is_pruned_later:
        forest = prune_trees(forest, shape.pruning, context.runner, _new_store(context, "trees"), plan.bucket_rows)
        store.remove()
    return forest, n_resumed


def _new_store(context: FitContext, name: str) -> TreeStore:
    scratch = None if context.plan.forest_in_memory else context.work_dir.scratch
    subtree_rows = min(context.plan.bucket_rows, context.shape.bag_rows)
    return TreeStore(context.spec.tree_params.target, scratch, subtree_rows, name)


def _grow_in_waves(
    context: FitContext, trees: list[int], store: TreeStore, checkpoints: Checkpoints | None
) -> Iterator[GrownTree]:
    """Grow all the trunks, and then the subtrees of a few trees at a time, which bounds the scratch space."""
    all_trunks = grow_trunks(context, trees)
    waves = spans(range(len(trees)), context.plan.wave_trees)
    for number, wave in enumerate(waves, 1):
        trunks = all_trunks[wave.start : wave.stop]
        folder = buckets = None
        if not context.plan.table_in_memory:
            folder = context.work_dir.buckets(number)
            buckets = shuffle(context, trunks, folder, Phase.in_wave("Shuffling", number, len(waves), _SHUFFLE_SHARE))
        grown = grow_subtrees(context, trunks, buckets, store, Phase.in_wave("Subtrees", number, len(waves)))
        for trunk, tree in zip(trunks, grown, strict=True):
            if checkpoints:
                checkpoints.write(trunk.setup.tree, tree)
            yield tree
        if folder:
            folder.remove()


def _forest_of(context: FitContext, grown: list[GrownTree], store: TreeStore) -> Forest:
    nodes, details = store.join([part for tree in grown for part in tree.parts], context.runner)
    trees = Trees(
        bin_mapper=context.binned.bin_mapper,
        nodes=nodes,
        bounds=np.cumsum([0, *(tree.length for tree in grown)]),
        category_order=np.stack([tree.category_order for tree in grown]),
    )
    table, names = context.table, context.table.column_names
    return Forest(
        trees=trees,
        details=details,
        sampler=context.spec.sampler,
        tree_params=context.spec.tree_params,
        n_rows=table.n_rows,
        fingerprint=context.binned.totals.fingerprint,
        extras={role: names.get(role) for role in ("sample_weight", "groups") if table.has(role)},
        target_name=names.get("y"),
    )
