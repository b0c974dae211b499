"""The pipeline on one page."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dask_frf.model.binned import combined, spans
from dask_frf.model.encoding import Encoding
from dask_frf.model.forest import Forest, Trees
from dask_frf.prediction.out_of_bag import OutOfBag, score_out_of_bag
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.store import Folder, Scratch
from dask_frf.table.containers import no_rows
from dask_frf.table.table import Table
from dask_frf.training.binning import bin_in_memory, bin_to_zarr
from dask_frf.training.branches import Grown, grow_branches, grow_trees
from dask_frf.training.deal import deal
from dask_frf.training.job import job_for
from dask_frf.training.plan import check_budget, make_plan
from dask_frf.training.recipe import make_recipe
from dask_frf.training.settings import Settings
from dask_frf.training.stage import Stage
from dask_frf.training.survey import Outline, choose_bins, feature_redundancy, survey
from dask_frf.training.trunk import grow_trunks
from dask_frf.training.warm_start import check_same_fit, joined
from dask_frf.training.yard import Yard


class Fit(NamedTuple):
    forest: Forest
    table: Table  # with its rows counted
    fingerprints: list[int]  # of its blocks
    out_of_bag: OutOfBag | None


def fit_forest(table: Table, settings: Settings, runner: Runner, resources: Resources, earlier: Forest | None) -> Fit:
    """Grow a forest, or the trees that an `earlier` one lacks."""
    table = table.counted()
    if table.n_rows == 0:
        raise no_rows(table.schema)
    check_budget(job_for(table, settings), resources)
    encoding, outline, redundancy = _survey(table, settings, runner)
    job = job_for(table, settings, encoding, outline)
    plan = make_plan(job, resources)

    with _scratch(settings, runner, plan.needs_scratch) as scratch:
        if plan.table_in_memory:
            binned, totals = bin_in_memory(table, outline, encoding, runner)
        else:
            binned, totals = bin_to_zarr(table, outline, encoding, runner, scratch.folder / "bins", plan.chunk_rows)
        recipe = make_recipe(settings, table, encoding, totals, outline.class_rows, redundancy)
        fingerprint = combined(totals.fingerprints)
        if earlier:
            check_same_fit(earlier, encoding, recipe, fingerprint)

        stage = Stage(runner, job, plan, recipe, (binned, runner.share("recipe", recipe)))
        yard = Yard(None if plan.forest_in_memory else scratch, min(plan.bucket_rows, job.bag_rows))
        forest = earlier
        if wanted := range(earlier.trees.n_trees if earlier else 0, settings.n_estimators):
            trees, details = _assemble(_grow(stage, wanted, yard, scratch), yard, encoding)
            extras = {role: table.reader.named.get(role) for role in ("sample_weight", "groups") if table.has(role)}
            forest = Forest(trees, details, recipe.draws, recipe.rules, table.n_rows, fingerprint, extras)
            forest = joined(earlier, forest) if earlier else forest
        assert forest is not None
        forest = replace(forest, trees=forest.trees._replace(majority=settings.voting == "majority"))
        if not forest.trees.in_memory and forest.nbytes <= resources.budget // 4:  # the plan assumed the worst
            forest = forest.loaded()

        out_of_bag = None
        if settings.oob_score:
            held = table.n_rows * job.binned_row_bytes if plan.table_in_memory else 0
            left = resources._replace(budget=resources.budget - held)
            out_of_bag = score_out_of_bag(forest, binned, runner, left, not table.lazy or callable(settings.oob_score))
        return Fit(forest, table, totals.fingerprints, out_of_bag)


def _survey(table: Table, settings: Settings, runner: Runner) -> tuple[Encoding, Outline, Any]:
    """All that comes from the sample, which is not small and goes when this returns."""
    found = survey(table, settings.seed)
    outline = found.outline()
    if settings.criterion == "poisson":
        if outline.lowest < 0:
            raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
        if outline.highest == 0:
            raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")
        outline = outline._replace(centre=0.0)
    encoding = choose_bins(found, table.schema, settings.bins, settings.most_levels, runner.local)
    redundancy = feature_redundancy(found, table.schema, settings.seed, runner.local) if settings.redundancy else 0.0
    return encoding, outline, redundancy


@contextmanager
def _scratch(settings: Settings, runner: Runner, needed: bool) -> Iterator[Any]:
    """Scratch space. Its trees last as long as a forest reads them; all else goes when the fit ends."""
    if not needed:
        yield None
        return
    scratch = Scratch(None if settings.work_dir is None else Folder.at(settings.work_dir, settings.storage_options))
    try:
        scratch.check_reach(runner)
        yield scratch
    except BaseException:
        scratch.remove()
        raise
    (scratch.folder / "bins").remove()


def _grow(stage: Stage, trees: range, yard: Yard, scratch: Scratch) -> list[Grown]:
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


def _assemble(grown: list[Grown], yard: Yard, encoding: Encoding) -> tuple[Trees, Any]:
    bounds = np.cumsum([0, *(sum(part.length for part in tree.parts) for tree in grown)])
    nodes, details = yard.join([part for tree in grown for part in tree.parts])
    return Trees(encoding, nodes, bounds, np.stack([tree.ranks for tree in grown])), details
