"""The one pass that prunes a grown forest. A task takes whole trees, however large."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.model.forest import Forest
from dask_frf.model.node_arrays import record_bytes
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import packs, task
from dask_frf.storage.chunked_array import Rows
from dask_frf.storage.folder import Folder
from dask_frf.training.pruning.prune_large_tree import prune_large_tree
from dask_frf.training.pruning.prune_subtree import PRUNING_BYTES, PruneParams, prune_subtree
from dask_frf.training.pruning.segments import divide_tree
from dask_frf.training.scratch.tree_store import Reservation, TreePart, TreeStore, is_forest_small, loaded_if_small
from dask_frf.training.scratch.work_dir import open_scratch

_MIN_SEGMENT_RECORDS, _MAX_SEGMENT_RECORDS = 256, 2**30  # Positions in a segment have 32 bits.
_RECORD_COPIES = 3  # as read, as written, and those of the segment before
_WORTH_A_TASK = 200_000  # records


def with_min_samples_split(
    forest: Forest, min_samples_split: int, runner: Runner, resources: Resources, work_dir: Folder | None = None
) -> Forest:
    """Return a new forest, in which no node of fewer rows is split. It shares no files with the old one.

    Its nodes are those of a refit with this `min_samples_split`, unless `max_leaf_nodes` or `ccp_alpha` shaped the old
    one: a refit would apply those last.
    """
    params = forest.tree_params
    if min_samples_split < params.min_samples_split:
        raise ValueError(
            f"This forest was grown with min_samples_split={params.min_samples_split}, and pruning it cannot lower "
            f"that to {min_samples_split}. Ask for a larger size, or fit again."
        )
    task_bytes = resources.budget // (2 * resources.threads)  # The other half is for the forests.
    max_records = task_bytes // (_RECORD_COPIES * record_bytes(params.target) + PRUNING_BYTES)
    max_records = min(max(max_records, _MIN_SEGMENT_RECORDS), _MAX_SEGMENT_RECORDS)
    longest_tree = int(np.diff(forest.trees.bounds).max())

    in_memory = is_forest_small(forest, resources)
    with nullcontext() if in_memory else open_scratch(work_dir, _runner_for(forest, runner)) as scratch:
        store = TreeStore(params.target, scratch, min(max_records, longest_tree))
        pruned = prune_trees(forest, PruneParams(min_rows=min_samples_split), runner, store, max_records)
    pruned = replace(pruned, tree_params=params._replace(min_samples_split=int(min_samples_split)))
    return loaded_if_small(pruned, resources)


def prune_trees(forest: Forest, pruning: PruneParams, runner: Runner, store: TreeStore, max_records: int) -> Forest:
    """Return the forest with pruned trees, which go to the `store`. A task holds at most `max_records` at a time."""
    runner = _runner_for(forest, runner)
    trees = [range(start, stop) for start, stop in pairwise(forest.trees.bounds.tolist())]
    source = runner.share("unpruned-trees", (forest.trees.nodes, forest.details))
    tasks = [
        task(
            "prune",
            _prune_some,
            source,
            trees={tree: store.reserve(len(tree)) for tree in some},
            pruning=pruning,
            target=forest.tree_params.target,
            max_records=max_records,
        )
        for some in packs(trees, map(len, trees), min(max_records, _WORTH_A_TASK))
    ]
    parts = list(chain.from_iterable(runner.compute(tasks, "Pruning")))
    nodes, details = store.join(parts, runner)
    bounds = np.cumsum([0, *(part.length for part in parts)])
    return replace(forest, trees=forest.trees._replace(nodes=nodes, bounds=bounds), details=details)


def _runner_for(forest: Forest, runner: Runner) -> Runner:
    """Trees that this process holds are pruned sooner than they are sent."""
    return runner.local if forest.trees.in_memory else runner


def _prune_some(
    source: tuple[Rows, Rows],
    trees: dict[range, Reservation],
    pruning: PruneParams,
    target: CompiledTarget,
    max_records: int,
) -> list[TreePart]:
    parts = []
    for tree, reservation in trees.items():
        segments = divide_tree(*source, tree, max_records)
        if segments.top_splits:
            parts.append(reservation.put_runs(prune_large_tree(segments, pruning, target)))
        else:
            parts.append(reservation.put(prune_subtree(segments.read(0), pruning, target).records))
    return parts
