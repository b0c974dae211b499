"""The pipeline on one page."""

import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from dask_frf.evaluation.out_of_bag import OutOfBag, keeps_votes, score_out_of_bag
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.binned_table import combined
from dask_frf.model.forest import Forest
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.table.containers import no_rows
from dask_frf.table.table import Table
from dask_frf.training.binning.bin_table import bin_in_memory, bin_to_zarr
from dask_frf.training.binning.category_counts import chosen_names
from dask_frf.training.binning.summarize import TableStats, choose_bins, count_classes, feature_redundancy, summarize
from dask_frf.training.context import FitContext
from dask_frf.training.growing.grow_trees import Resumption, new_trees
from dask_frf.training.params import ForestParams
from dask_frf.training.planning.cost_estimate import CostEstimate, Report, forecast, passing_bytes
from dask_frf.training.planning.peak_memory import peak_bytes
from dask_frf.training.planning.plan import Plan, check_budget, make_plan, room_to_hold
from dask_frf.training.planning.problem_shape import ProblemShape, problem_shape
from dask_frf.training.sampling.empty_bags import fallbacks_for, may_be_empty
from dask_frf.training.scratch.checkpoints import digest_of
from dask_frf.training.scratch.tree_store import loaded_if_small
from dask_frf.training.scratch.work_dir import explaining_a_full_disk, scratch_space, workplace
from dask_frf.training.spec import make_spec
from dask_frf.training.warm_start import check_same_fit, joined, with_earlier_bins


class Fit(NamedTuple):
    forest: Forest
    table: Table  # with its rows counted
    fingerprints: list[int]  # of its blocks
    out_of_bag: OutOfBag | None
    report: Report


def fit_forest(table: Table, params: ForestParams, runner: Runner, resources: Resources, earlier: Forest | None) -> Fit:
    """Grow a forest, or the trees that an `earlier` one lacks."""
    start, room, is_counted = time.perf_counter(), room_to_hold(resources), table.lengths is not None
    table = _with_rows(table if is_counted else table.holding(room))  # nothing is read before the checks, if avoidable
    check_budget(problem_shape(table, params, params.target_type.smallest()), resources)
    with ExitStack() as stack:
        params, own_scratch, previous_runs = stack.enter_context(workplace(params, table, runner))
        table = table.holding(room) if is_counted else table

        table, bin_mapper, stats, redundancy = _survey(table, params, runner, resources)
        bin_mapper = with_earlier_bins(bin_mapper, earlier.bin_mapper) if earlier else bin_mapper
        shape = problem_shape(table, params, bin_mapper.target, bin_mapper, stats)
        plan = _plan(shape, resources, params)
        scratch = own_scratch or stack.enter_context(scratch_space(None, runner, plan.needs_scratch))
        if scratch:
            scratch.check_room(passing_bytes(shape, plan))
            stack.enter_context(explaining_a_full_disk(scratch.folder))

        if plan.table_in_memory:
            binned, totals = bin_in_memory(table, stats, bin_mapper, runner)
        else:
            binned, totals = bin_to_zarr(table, stats, bin_mapper, runner, scratch.folder / "bins", plan.chunk_rows)
        table.held.clear()
        bin_mapper = bin_mapper.with_nearest(stats.well_populated - totals.with_rare)
        spec = make_spec(params, table, bin_mapper, totals, stats, redundancy)
        fingerprint = combined(totals.fingerprints)
        if earlier:
            check_same_fit(earlier, bin_mapper, spec, fingerprint)

        forest, n_resumed = earlier, 0
        if wanted := range(earlier.trees.n_trees if earlier else 0, params.n_estimators):
            if may_be_empty(spec.sampler, totals, stats.heaviest):
                fallbacks = fallbacks_for(spec.sampler, wanted, binned, table.n_rows, plan, runner)
                spec = spec._replace(sampler=spec.sampler._replace(fallbacks=fallbacks))
            context = FitContext(runner, shape, plan, spec, (binned, runner.share("recipe", spec)))
            resumption = (
                Resumption(digest_of(fingerprint, shape.pruning, *spec.shaping), previous_runs) if own_scratch else None
            )
            trees, details, n_resumed = new_trees(context, wanted, bin_mapper, scratch, resumption)
            forest = Forest(trees, details, spec.sampler, spec.tree_params, table.n_rows, fingerprint, *_roles(table))
            forest = joined(earlier, forest) if earlier else forest
        assert forest is not None
        forest = replace(forest, trees=forest.trees._replace(majority=params.voting == "majority"))
        forest = loaded_if_small(forest, resources)

        out_of_bag = None
        if params.oob_score:
            left = resources._replace(budget=resources.budget - plan.table_in_memory * shape.table_bytes)
            out_of_bag = score_out_of_bag(forest, binned, runner, left, keeps_votes(params.oob_score, table))
        if not plan.table_in_memory:
            (scratch.folder / "bins").remove()
    report = Report(runner.seconds, time.perf_counter() - start, plan, n_resumed)
    return Fit(forest, table, totals.fingerprints, out_of_bag, report)


def estimate_cost(table: Table, params: ForestParams, resources: Resources) -> CostEstimate:
    """Read as little as tells the job's sizes: the labels, and for a table with categories the survey's sample."""
    source_passes = 2 + (table.lengths is None)
    if table.schema.categorical:
        table = _with_rows(table.counted())
        table, bin_mapper, stats, _ = _survey(table, params, table.runner, resources)
        shape = problem_shape(table, params, bin_mapper.target, bin_mapper, stats)
    else:
        table, target = (
            count_classes(table) if params.target_type.has_classes else (table, params.target_type.smallest())
        )
        shape = problem_shape(_with_rows(table.counted()), params, target)
    plan = _plan(shape, resources, params)
    peak = peak_bytes(shape, plan, resources, table, params.oob_score)
    return forecast(shape, plan, resources, peak, source_passes, params)


def _with_rows(table: Table) -> Table:
    if table.n_rows == 0:
        raise no_rows(table.schema)
    return table


def _roles(table: Table) -> tuple[dict[str, str | None], str | None]:
    """A forest's `extras` and `target`."""
    names = table.column_names
    return {role: names.get(role) for role in ("sample_weight", "groups") if table.has(role)}, names.get("y")


def _survey(
    table: Table, params: ForestParams, runner: Runner, resources: Resources
) -> tuple[Table, BinMapper, TableStats, Any]:
    """All that comes from the sample, which is not small and goes when this returns."""
    found = summarize(table, params.target_type, params.seed, resources.budget)
    if text_dates := found.text_dates(table):
        del found
        return _survey(table.with_text_dates(text_dates), params, runner, resources)
    stats = found.stats(table.n_rows, params.criterion_number)
    target = stats.target.target
    bins = params.bins(table.schema.n_features)
    names = chosen_names(table, found.categories, params.max_categories, resources.budget)
    bin_mapper = choose_bins(found, table.schema, target, bins, names, runner.local)
    redundancy = (
        feature_redundancy(found, table.schema, target, params.seed, runner.local) if params.redundancy else 0.0
    )
    return table, bin_mapper, stats, redundancy


def _plan(shape: ProblemShape, resources: Resources, params: ForestParams) -> Plan:
    plan = make_plan(shape, resources)
    if plan.trunk and shape.pruning.max_splits:  # which bounds the trees only if no trunk divides them among tasks
        plan = make_plan(replace(shape, pruned_as_grown=False), resources)
    if params.work_dir is not None:  # so that the trees outlive us
        plan = replace(plan, forest_in_memory=False, kept_records=0)
    return plan
