"""The pipeline on one page."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dask_frf.model.binned import spans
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
from dask_frf.training.plan import Job, bag_rows, check_budget, make_plan
from dask_frf.training.recipe import make_recipe
from dask_frf.training.settings import Settings
from dask_frf.training.stage import Stage
from dask_frf.training.survey import choose_bins, survey
from dask_frf.training.trunk import grow_trunks
from dask_frf.training.yard import Yard


def fit_forest(
    table: Table, settings: Settings, runner: Runner, resources: Resources
) -> tuple[Forest, OutOfBag | None]:
    table = table.counted()
    if table.n_rows == 0:
        raise no_rows(table.schema)
    check_budget(_job(table, settings), resources)

    found = survey(table, settings.seed)
    encoding = choose_bins(found, table.schema, settings.numeric_bins, runner.local)
    outline = found.outline()
    del found  # the sample is not small
    job = _job(table, settings, encoding)
    plan = make_plan(job, resources)

    with _scratch(settings, runner, plan.needs_scratch) as scratch:
        if scratch and not plan.table_in_memory:
            binned, totals = bin_to_zarr(table, outline, encoding, runner, scratch.folder / "bins", plan.chunk_rows)
        else:
            binned, totals = bin_in_memory(table, outline, encoding, runner)
        recipe = make_recipe(settings, encoding, totals, table.n_rows, table.weighted)
        stage = Stage(runner, job, plan, recipe, (binned, runner.share("recipe", recipe)))

        yard = Yard(None if plan.forest_in_memory else scratch, min(plan.bucket_rows, job.bag_rows))
        trees, details = _assemble(_grow(stage, range(settings.n_estimators), yard, scratch), yard, encoding)
        forest = Forest(trees, details, recipe.draws, recipe.rules, table.n_rows, totals.fingerprint)
        if not trees.in_memory and forest.nbytes <= resources.budget // 4:  # the plan assumed the largest trees
            forest = forest.loaded()

        held = table.n_rows * job.binned_row_bytes if plan.table_in_memory else 0
        left = resources._replace(budget=resources.budget - held)
        return forest, score_out_of_bag(forest, binned, runner, left) if settings.oob_score else None


def _job(table: Table, settings: Settings, encoding: Encoding | None = None) -> Job:
    """Before the survey there is no encoding, and we assume two classes and two bytes for a bin."""
    n_rows, n_features = table.n_rows, table.schema.n_features
    n_classes = encoding.n_classes if encoding else 2 * table.reader.classifies
    by_weight = table.weighted and isinstance(settings.max_samples, float)  # the total is not known yet
    draws = (n_rows if by_weight else settings.draws(n_rows, n_rows)) if settings.bootstrap else None
    bin_bytes = encoding.dtype.itemsize if encoding else 2
    job = Job(
        n_rows=n_rows,
        n_features=n_features,
        n_trees=settings.n_estimators,
        rules=settings.rules(n_rows, n_features, n_classes),
        bag_rows=bag_rows(n_rows, draws),
        block_rows=max(table.lengths or ()) if table.lazy else 1,
        source_row_bytes=table.row_bytes,
        binned_row_bytes=n_features * bin_bytes + (2 if n_classes else 8) + 8 * table.weighted,
    )
    return replace(job, n_ranks=int(encoding.level_bounds[-1])) if encoding else job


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
    ranks, parts = np.stack([tree.ranks for tree in grown]), [part for tree in grown for part in tree.parts]
    nodes, details = yard.join(parts)
    return Trees(encoding, nodes, bounds, ranks, majority=False), details
