"""From the binned table to finished trees: trunk, deal, branches and the cut back, as the plan has them."""

from functools import partial

import numpy as np

from dask_frf.model.binned import spans
from dask_frf.model.encoding import Encoding
from dask_frf.model.forest import Trees
from dask_frf.runtime.paged import Rows
from dask_frf.runtime.store import Scratch
from dask_frf.training.branches import Grown, grow_branches, grow_trees
from dask_frf.training.cut_back import cut_back
from dask_frf.training.deal import deal
from dask_frf.training.stage import Stage
from dask_frf.training.trunk import grow_trunks
from dask_frf.training.yard import Yard


def new_trees(stage: Stage, trees: range, encoding: Encoding, scratch: Scratch) -> tuple[Trees, Rows]:
    """Grow trees and cut them back. Return them with their details."""
    job, plan = stage.job, stage.plan
    yard = partial(Yard, None if plan.forest_in_memory else scratch, min(plan.bucket_rows, job.bag_rows))
    if not (plan.trunk and job.cut.is_needed):  # a task that grows a whole tree also cuts it
        return _grow(stage, trees, encoding, yard(), scratch)
    uncut = _grow(stage, trees, encoding, yard("uncut"), scratch)
    finished = cut_back(*uncut, job.cut, stage.recipe.rules, stage.runner, yard(), plan.bucket_rows)
    if not plan.forest_in_memory:
        (scratch.folder / "uncut").remove()
    return finished


def _grow(stage: Stage, trees: range, encoding: Encoding, yard: Yard, scratch: Scratch) -> tuple[Trees, Rows]:
    grown = _grow_parts(stage, trees, yard, scratch)
    bounds = np.cumsum([0, *(sum(part.length for part in tree.parts) for tree in grown)])
    nodes, details = yard.join([part for tree in grown for part in tree.parts])
    return Trees(encoding, nodes, bounds, np.stack([tree.ranks for tree in grown])), details


def _grow_parts(stage: Stage, trees: range, yard: Yard, scratch: Scratch) -> list[Grown]:
    if not stage.plan.trunk:
        return grow_trees(stage, trees, yard)
    trunks = grow_trunks(stage, trees)
    if stage.plan.table_in_memory:
        return grow_branches(stage, trunks, None, yard, "Growing branches")
    grown, waves = [], spans(range(len(trunks)), stage.plan.wave_trees)
    for number, wave in enumerate(waves, 1):
        folder, some = scratch.folder / f"buckets-{number}", trunks[wave.start : wave.stop]
        buckets = deal(stage, some, folder, f"Dealing, {number} of {len(waves)}")
        grown += grow_branches(stage, some, buckets, yard, f"Branches, {number} of {len(waves)}")
        folder.remove()
    return grown
