"""The pipeline on one page: summarize, plan, bin, grow, prune and score."""

import time
from typing import NamedTuple

from dask_frf.evaluation.out_of_bag import OutOfBag, keeps_votes, score_out_of_bag
from dask_frf.model.forest import Forest
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.table.containers import no_rows
from dask_frf.table.table import Table
from dask_frf.training.binning.bin_table import bin_in_memory, bin_to_zarr
from dask_frf.training.binning.choose_bins import summarize_and_choose_bins
from dask_frf.training.context import FitContext
from dask_frf.training.growing.grow_forest import grow_forest
from dask_frf.training.make_spec import make_spec
from dask_frf.training.params import ForestParams
from dask_frf.training.planning.least_memory import check_budget
from dask_frf.training.planning.plan import Planner, temporary_file_bytes
from dask_frf.training.planning.problem_shape import problem_shape
from dask_frf.training.report import Report
from dask_frf.training.scratch.tree_store import loaded_if_small
from dask_frf.training.scratch.work_dir import open_work_dir
from dask_frf.training.warm_start import check_same_fit, with_earlier_bins


class Fit(NamedTuple):
    forest: Forest
    table: Table  # with its rows counted
    fingerprints: list[int]  # of its blocks
    out_of_bag: OutOfBag | None
    report: Report


def fit_forest(
    table: Table, params: ForestParams, runner: Runner, resources: Resources, planner: Planner, earlier: Forest | None
) -> Fit:
    """Grow a forest, or the trees that an `earlier` one lacks."""
    start = time.perf_counter()

    # Check. A small lazy table is cached as it is first read. That waits for the checks, unless they need its length.
    is_counted = table.lengths is not None
    if not is_counted:
        table = table.counted_and_cached(planner.cache_bytes(resources))
    if table.n_rows == 0:
        raise no_rows(table.schema)
    check_budget(problem_shape(table, params, params.target_type.smallest()), resources)

    with open_work_dir(params, table, runner) as work_dir:
        params = work_dir.params
        if is_counted:
            table = table.counted_and_cached(planner.cache_bytes(resources))

        # Summarize: a pass over the data. Text that holds dates, or is very long, takes one more.
        table, bin_mapper, stats = summarize_and_choose_bins(table, params, runner, resources.budget)
        if earlier:
            bin_mapper = with_earlier_bins(bin_mapper, earlier.bin_mapper)

        # Plan.
        shape = problem_shape(table, params, bin_mapper.target, bin_mapper, stats)
        plan = planner.plan(shape, resources)
        if plan.needs_scratch:
            work_dir.ensure_scratch(temporary_file_bytes(shape, plan))

        # Bin: the last pass over the data.
        if plan.table_in_memory:
            binned = bin_in_memory(table, stats, bin_mapper, runner)
        else:
            binned = bin_to_zarr(table, stats, bin_mapper, runner, work_dir.bins, plan.chunk_rows)
        table.held.clear()
        spec = make_spec(params, table, binned, stats)
        if earlier:
            check_same_fit(earlier, binned, spec)

        # Grow and prune.
        context = FitContext(params, table, binned, spec, shape, plan, runner, work_dir)
        forest, n_resumed = grow_forest(context, earlier)
        forest = loaded_if_small(forest, resources)

        # Score.
        out_of_bag = None
        if params.oob_score:
            held_bytes = shape.table_bytes if plan.table_in_memory else 0
            rest = resources._replace(budget=resources.budget - held_bytes)
            out_of_bag = score_out_of_bag(forest, binned.table, runner, rest, keeps_votes(params.oob_score, table))
        if not plan.table_in_memory:
            work_dir.bins.remove()

    if work_dir.scratch and forest.trees.in_memory:  # A reference cycle could keep the folder for a long time.
        work_dir.scratch.remove()
    report = Report(runner.seconds, time.perf_counter() - start, plan, n_resumed)
    return Fit(forest, table, binned.totals.fingerprints, out_of_bag, report)
