"""Choose each column's bins from the table's summary: equal-frequency bin edges, or its commonest categories."""

from typing import Any

import numpy as np

from dask_frf.kernels.binning.bin_edges import BinCount, find_bin_edges
from dask_frf.kernels.binning.extremes import extreme_rows
from dask_frf.kernels.binning.redundancy import redundancies
from dask_frf.kernels.layouts import RARE, Array
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.categories import without_repeats
from dask_frf.model.random_streams import redundancy_partners
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.table.block import is_sparse
from dask_frf.table.schema import Schema
from dask_frf.table.table import Table
from dask_frf.targets.target import Target
from dask_frf.training.binning.category_counts import commonest_names
from dask_frf.training.binning.summarize import DataSummary, TableStats, summarize
from dask_frf.training.params import ForestParams

SORTED_AT_ONCE = 2**18  # values of the sample, by one thread
_REDUNDANCY_BINS = BinCount(32, square_root=True)  # Joint counts need coarse bins.
_MAX_PARTNERS = 32  # With a limit, redundancy takes linear time in the features.


def summarize_and_choose_bins(
    table: Table, params: ForestParams, runner: Runner, budget: int
) -> tuple[Table, BinMapper, TableStats]:
    """Summarize a table, and keep only what comes of its sample, which is large.

    The table is returned too, as some of its text may have turned out to be dates.
    """
    summary = summarize(table, params.target_type, params.seed, budget)
    if text_dates := summary.text_dates(table):
        del summary
        return summarize_and_choose_bins(table.with_text_dates(text_dates), params, runner, budget)
    schema = table.schema
    stats = summary.stats(table.n_rows, params.criterion_number)
    target = stats.y.target
    names = commonest_names(table, summary.categories, params.max_categories, budget)
    bin_mapper = _bin_mapper(summary, schema, target, params.bin_count(schema.n_features), names, runner.local)
    if params.redundancy:
        stats = stats._replace(redundancy=feature_redundancy(summary, schema, target, params.seed, runner.local))
    return table, bin_mapper, stats


def _bin_mapper(
    summary: DataSummary, schema: Schema, target: Target, bins: BinCount, names: dict[int, list[str]], runner: Runner
) -> BinMapper:
    """Find the numeric columns' bin edges. The categorical columns get a bin for each of their `names`."""
    is_numeric = np.isin(np.arange(schema.n_features), schema.categorical, invert=True)
    step = max(SORTED_AT_ONCE // summary.n_sampled, 1)
    tasks = [
        task("find-bin-edges", _find_edges, summary=summary, columns=columns, is_numeric=is_numeric[columns], bins=bins)
        for columns in (slice(first, first + step) for first in range(0, schema.n_features, step))
    ]
    edges, n_edges = zip(*runner.compute(tasks), strict=True)
    kinds = summary.kinds
    return BinMapper(
        schema=schema,
        edges=np.concatenate(edges),
        edge_bounds=np.cumsum(np.concatenate([[0], *n_edges])),
        category_names={column: without_repeats(each, kinds[column]) for column, each in names.items()},
        target=target,
        kinds=kinds,
    )


def _find_edges(summary: DataSummary, columns: slice, is_numeric: Array, bins: BinCount) -> tuple[Array, Array]:
    parts = [block.values[:, columns] for block in summary.sample]
    parts = [part.toarray() if is_sparse(part) else part for part in parts]
    dtype = np.result_type(np.float32, *{part.dtype for part in parts})
    values = np.concatenate([*parts, extreme_rows(summary.extremes[:, columns]).astype(dtype)], dtype=dtype)
    values[:, ~is_numeric] = np.nan
    return find_bin_edges(values, bins)


def feature_redundancy(summary: DataSummary, schema: Schema, target: Target, seed: int, runner: Runner) -> Array:
    """Return the paper's redundancy R(a) of each feature, measured on the sample."""
    commonest = {
        column: counts.hashes[counts.commonest(_REDUNDANCY_BINS.most - RARE)]
        for column, counts in summary.categories.items()
    }
    # Which category is which does not matter here, so their hashes serve as their names.
    coarse = _bin_mapper(summary, schema, target, _REDUNDANCY_BINS, _as_names(commonest), runner)
    blocks = (block._replace(category_names=_as_names(block.category_names)) for block in summary.sample)
    bins = np.concatenate([coarse.bins(block) for block in blocks])
    return redundancies(bins, redundancy_partners(seed, schema.n_features, _MAX_PARTNERS))


def _as_names(hashes: dict[int, Any]) -> dict[int, list[str]]:
    return {column: [f"#{each}" for each in some.tolist()] for column, some in hashes.items()}
