"""Resolve the user's parameters against a binned table."""

import numpy as np

from dask_frf.kernels.layouts import FEATURE, NUMERIC, Array
from dask_frf.kernels.sampling import MAX_DRAWS, Sampling
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.sampler import Sampler
from dask_frf.table.table import Table
from dask_frf.training.binning.bin_table import Binned
from dask_frf.training.binning.summarize import TableStats
from dask_frf.training.binning.totals import TableTotals
from dask_frf.training.params import ForestParams
from dask_frf.training.sampling.rates import class_weights, sampling_for
from dask_frf.training.setup_steps import BALANCE_CLASSES, ORDER_CATEGORIES
from dask_frf.training.spec import ForestSpec


def make_spec(params: ForestParams, table: Table, binned: Binned, stats: TableStats) -> ForestSpec:
    bin_mapper, totals = binned.bin_mapper, binned.totals
    n_rows, n_features = table.n_rows, table.schema.n_features
    by_class = class_weights(params, bin_mapper.target.classes, totals.weights)
    sampler = Sampler(
        seed=params.seed,
        sampling=sampling_for(params, table, by_class, totals, stats.y.class_rows),
        features_per_tree=params.tree_features(n_features),
        weight_exponent=totals.weight_exponent,
        subsamples=params.sampling == "balanced" and table.has("groups"),
    )
    target = _compiled_target(params, sampler.sampling, totals, stats)

    setup_steps = []
    if params.class_weight == "balanced_subsample" and params.bootstrap:
        setup_steps.append(BALANCE_CLASSES)
    if table.schema.categorical and not params.one_vs_rest:
        setup_steps.append(ORDER_CATEGORIES)
    return ForestSpec(
        sampler=sampler,
        tree_params=params.tree_params(n_rows, n_features, target),
        features=_features(params, bin_mapper, stats),
        feature_subsets=sampler.tree_features(params.n_estimators, n_features),
        last_bins=bin_mapper.last_bins,
        category_bounds=bin_mapper.category_bounds,
        n_category_bins=int(bin_mapper.category_bounds[-1]) if ORDER_CATEGORIES in setup_steps else 0,
        setup_steps=tuple(setup_steps),
    )


def _compiled_target(
    params: ForestParams, sampling: Sampling, totals: TableTotals, stats: TableStats
) -> CompiledTarget:
    """Tell the target how large a bag's sums can be, so that it can choose its fixed point."""
    # One draw of a row counts for at most `weight * count_per_weight + 1`, where the 1 is for rounding up. A row is
    # drawn at most MAX_DRAWS times, so summing that times its magnitude over the table bounds the sum of any bag.
    count_per_weight = (sampling.factors if len(sampling.factors) else sampling.rates).max()
    largest_sum = (totals.magnitude + count_per_weight * totals.weighted_magnitude) * MAX_DRAWS
    usual_count = max(count_per_weight * totals.weights.sum() / stats.y.class_rows.sum(), 1.0)
    return stats.y.compiled(params.criterion_number, largest_sum, usual_count)


def _features(params: ForestParams, bin_mapper: BinMapper, stats: TableStats) -> Array:
    features = np.zeros(bin_mapper.schema.n_features, FEATURE)
    features["number"] = features["column"] = np.arange(len(features))
    features["redundancy"] = params.redundancy * stats.redundancy
    if params.one_vs_rest:  # which needs no order of the categories
        features["category_start"] = NUMERIC
        features["one_vs_rest"] = bin_mapper.category_starts != NUMERIC
    else:
        features["category_start"] = bin_mapper.category_starts
    return features
