"""Everything that decides a forest's trees, apart from the binned rows."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import TreeInputs
from dask_frf.kernels.layouts import FEATURE, NUMERIC, Array, BinnedChunk
from dask_frf.kernels.sampling import MAX_DRAWS, Sampling, fill_bag
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.kernels.targets.leaf_sample import LeafSampler
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.sampler import Sampler
from dask_frf.table.table import Table
from dask_frf.training.binning.bin_table import Binned
from dask_frf.training.binning.summarize import TableStats
from dask_frf.training.binning.totals import TableTotals
from dask_frf.training.params import ForestParams
from dask_frf.training.sampling.rates import class_weights, sampling_for
from dask_frf.training.tree_setup import BALANCE_CLASSES, ORDER_CATEGORIES, SetupStep, TreeSetup


class ForestSpec(NamedTuple):
    """The parameters, resolved for one table. Every growing task has this."""

    sampler: Sampler
    tree_params: TreeParams
    features: Array  # FEATURE
    feature_subsets: list[Array] | None  # each tree's features, unless all trees have all
    last_bins: Array  # [feature]
    category_bounds: Array  # See `BinMapper.category_bounds`.
    setup_steps: tuple[SetupStep, ...]

    @property
    def n_category_bins(self) -> int:
        """The length of a tree's category order."""
        return int(self.category_bounds[-1]) if ORDER_CATEGORIES in self.setup_steps else 0

    @property
    def identity(self) -> tuple[object, ...]:
        """All of the spec that decides a tree, as arrays and plain values that can be hashed."""
        return (
            self.sampler.seed,
            self.sampler.features_per_tree,
            *self.sampler.sampling,
            self.tree_params,
            *(self.features[name] for name in ("category_start", "one_vs_rest", "redundancy")),
            self.last_bins,
            [step.name for step in self.setup_steps],
        )

    def features_of(self, tree: int) -> Array:
        return self.features if self.feature_subsets is None else self.features[self.feature_subsets[tree]]

    def tree_inputs(self, setup: TreeSetup, chunk: BinnedChunk) -> TreeInputs:
        leaf_sampler = LeafSampler(self.sampler.root_key(setup.tree), chunk.first)
        return TreeInputs(chunk.bins, chunk.y, self.features_of(setup.tree), setup.category_order, leaf_sampler)

    def fill_bag(self, setup: TreeSetup, chunk: BinnedChunk, counts: Array, out: Array) -> Array:
        """Write a ROW for each of the chunk's rows that has a count, and return that part of `out`."""
        return out[: fill_bag(chunk, counts, setup.class_factors, self.tree_params.target, out)]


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
