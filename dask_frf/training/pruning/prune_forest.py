"""The one pass that cuts back a grown forest. A task takes whole trees, however large."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.forest import Forest, Trees
from dask_frf.model.node_arrays import record_bytes
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import packs, task
from dask_frf.storage.chunked_array import Rows
from dask_frf.storage.folder import Folder
from dask_frf.training.pruning.prune_large_tree import cut_sections
from dask_frf.training.pruning.prune_subtree import PRUNING_BYTES, PruneParams, prune_subtree
from dask_frf.training.pruning.segments import Records, take_apart
from dask_frf.training.scratch.tree_store import Part, Reservation, TreeStore, fits_in_memory, loaded_if_small
from dask_frf.training.scratch.work_dir import scratch_space

_FEWEST_RECORDS, _MOST_RECORDS = 256, 2**30  # in a section, whose places are 32-bit
_WORTH_A_TASK = 200_000  # records


def with_min_samples_split(
    forest: Forest, min_samples_split: int, runner: Runner, resources: Resources, work_dir: Folder | None = None
) -> Forest:
    """A new forest, in which no node of fewer rows is split. It shares no files with the old one.

    Its nodes are those of a refit with this `min_samples_split`, unless `max_leaf_nodes` or `ccp_alpha`
    shaped the old one: a refit would apply those last.
    """
    if min_samples_split < forest.tree_params.min_samples_split:
        raise ValueError(
            f"This forest was grown with min_samples_split={forest.tree_params.min_samples_split}, and cutting it back "
            f"cannot lower that to {min_samples_split}. Ask for a larger size, or fit again."
        )
    per_record = (
        3 * record_bytes(forest.tree_params.target) + PRUNING_BYTES
    )  # as read, as written, and the last section's
    room = min(max(resources.budget // (2 * resources.threads * per_record), _FEWEST_RECORDS), _MOST_RECORDS)
    with scratch_space(work_dir, _runner_for(forest.trees, runner), not fits_in_memory(forest, resources)) as scratch:
        store = TreeStore(forest.tree_params, scratch, min(room, int(np.diff(forest.trees.bounds).max())))
        pruning = PruneParams(min_rows=min_samples_split)
        trees, details = prune_trees(forest.trees, forest.details, pruning, forest.tree_params, runner, store, room)
    tree_params = forest.tree_params._replace(min_samples_split=int(min_samples_split))
    return loaded_if_small(replace(forest, trees=trees, details=details, tree_params=tree_params), resources)


def prune_trees(
    trees: Trees,
    details: Rows,
    pruning: PruneParams,
    tree_params: TreeParams,
    runner: Runner,
    store: TreeStore,
    room: int,
) -> tuple[Trees, Rows]:
    """The cut trees and their details, which go to the `store`. A task cuts at most `room` records at a time."""
    runner, places = _runner_for(trees, runner), [range(*pair) for pair in pairwise(trees.bounds.tolist())]
    source = runner.share("uncut-trees", Records(trees.nodes, details))
    call = {"pruning": pruning, "tree_params": tree_params, "room": room}
    tasks = [
        task("cut-back", _cut_trees, source, slots={tree: store.slot(len(tree)) for tree in some}, **call)
        for some in packs(places, map(len, places), min(room, _WORTH_A_TASK))
    ]
    parts = [part for some in runner.compute(tasks, "Cutting back") for part in some]
    nodes, details = store.join(parts, runner)
    bounds = np.cumsum([0, *(part.length for part in parts)])
    return trees._replace(nodes=nodes, bounds=bounds), details


def _runner_for(trees: Trees, runner: Runner) -> Runner:
    """Trees that this process holds are cut sooner than they are sent."""
    return runner.local if trees.in_memory else runner


def _cut_trees(
    source: Records, slots: dict[range, Reservation], pruning: PruneParams, tree_params: TreeParams, room: int
) -> list[Part]:
    parts = []
    for tree, slot in slots.items():
        sections = take_apart(source, tree, room)
        if sections.splits:
            parts.append(slot.put_runs(cut_sections(sections, pruning, tree_params)))
        else:
            parts.append(slot.put(prune_subtree(sections.read(0), pruning, tree_params).records))
    return parts
