"""From the binned table to finished trees: trunk, deal, branches and the cut back, as the plan has them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.nodes import most_records
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.forest import Trees
from dask_frf.runtime.progress import Phase
from dask_frf.runtime.tasks import spans
from dask_frf.storage.chunked_array import Rows
from dask_frf.storage.folder import Folder, Scratch
from dask_frf.training.context import FitContext
from dask_frf.training.growing.shuffle import deal
from dask_frf.training.growing.subtrees import grow_branches, grow_trees
from dask_frf.training.growing.trunk import grow_trunks
from dask_frf.training.pruning.prune_forest import prune_trees
from dask_frf.training.scratch.checkpoints import Checkpoints, take_over
from dask_frf.training.scratch.tree_store import Grown, TreeStore


class Resumption(NamedTuple):
    """How a fit in a named `work_dir` finds and leaves finished trees."""

    digest: str
    previous_runs: list[Folder]


class NewTrees(NamedTuple):
    trees: Trees
    details: Rows
    n_resumed: int


def new_trees(
    context: FitContext, trees: range, bin_mapper: BinMapper, scratch: Scratch, resumption: Resumption | None
) -> NewTrees:
    shape, plan = context.shape, context.plan
    new_store = partial(
        TreeStore, shape.tree_params, None if plan.forest_in_memory else scratch, min(plan.bucket_rows, shape.bag_rows)
    )
    # A task that grows a whole tree also cuts it, but an earlier fit may have had a trunk.
    cut_later = shape.pruning.is_needed and (plan.trunk or bool(resumption and resumption.previous_runs))
    name = "uncut" if cut_later else "trees"
    store, checkpoints, grown = new_store(name), None, {}
    if resumption:
        checkpoints, longest = Checkpoints(scratch.folder, name, resumption.digest), most_records(shape.bag_rows)
        grown = take_over(resumption.previous_runs, trees, checkpoints, store, longest, context.runner)
    n_resumed = len(grown)
    if wanted := [tree for tree in trees if tree not in grown]:
        grow = partial(_grow_in_waves, scratch=scratch) if plan.trunk else grow_trees
        grown |= dict(zip(wanted, grow(context, wanted, store, checkpoints), strict=True))

    bounds = np.cumsum([0, *(sum(part.length for part in grown[tree].parts) for tree in trees)])
    nodes, details = store.join([part for tree in trees for part in grown[tree].parts], context.runner)
    forest = Trees(bin_mapper, nodes, bounds, np.stack([grown[tree].category_order for tree in trees]))
    if cut_later:
        forest, details = prune_trees(
            forest, details, shape.pruning, context.spec.tree_params, context.runner, new_store(), plan.bucket_rows
        )
        if not plan.forest_in_memory:
            (scratch.folder / name).remove()
    return NewTrees(forest, details, n_resumed)


def _grow_in_waves(
    context: FitContext, trees: list[int], store: TreeStore, checkpoints: Checkpoints | None, scratch: Scratch
) -> Iterator[Grown]:
    trunks, waves = grow_trunks(context, trees), spans(range(len(trees)), context.plan.wave_trees)
    for number, wave in enumerate(waves, 1):
        some = trunks[wave.start : wave.stop]
        folder = None if context.plan.table_in_memory else scratch.folder / f"buckets-{number}"
        buckets = deal(context, some, folder, Phase.in_wave("Shuffling", number, len(waves), 0.25)) if folder else None
        for trunk, grown in zip(
            some,
            grow_branches(context, some, buckets, store, Phase.in_wave("Subtrees", number, len(waves))),
            strict=True,
        ):
            if checkpoints:
                checkpoints.write(trunk.setup.tree, grown)
            yield grown
        if folder:
            folder.remove()
