"""Everything that decides a forest's trees, apart from the binned rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.category_order import empty_category_sums, order_categories, sum_by_category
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

_BALANCED_CLASS_WEIGHT = 2.0**44  # what each class of a bag weighs under "balanced_subsample"


class TreeSetup(NamedTuple):
    """What a tree learns from its whole bag before it grows."""

    tree: int
    class_factors: Array = np.empty(0)
    category_order: Array = np.empty(0, np.uint16)


class SetupStep(NamedTuple):
    """A step toward a `TreeSetup`. Its sums are integers, so that those of chunks add up to those of the table."""

    name: str
    sum_rows: Callable[[ForestSpec, TreeSetup, BinnedChunk, Array], Array]  # from a chunk's in-bag ROWs
    apply: Callable[[ForestSpec, TreeSetup, Array], TreeSetup]  # to the sums of the whole bag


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
        return int(self.category_bounds[-1]) if _ORDER_CATEGORIES in self.setup_steps else 0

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


def _sum_by_class(spec: ForestSpec, setup: TreeSetup, chunk: BinnedChunk, rows: Array) -> Array:
    totals = np.zeros(spec.tree_params.target.n_statistics, np.int64)
    np.add.at(totals, rows["payload"], rows["weight"].astype(np.int64))
    return totals


def _balance_classes(spec: ForestSpec, setup: TreeSetup, totals: Array) -> TreeSetup:
    return setup._replace(class_factors=_BALANCED_CLASS_WEIGHT / totals.clip(min=1))


def _sum_by_category(spec: ForestSpec, setup: TreeSetup, chunk: BinnedChunk, rows: Array) -> Array:
    sums = empty_category_sums(spec.category_bounds[-1], spec.tree_params.target)
    sum_by_category(chunk.bins, rows, spec.features_of(setup.tree), spec.tree_params.target, sums)
    return sums


def _order_categories(spec: ForestSpec, setup: TreeSetup, sums: Array) -> TreeSetup:
    return setup._replace(category_order=order_categories(sums.copy(), spec.category_bounds, spec.tree_params.target))


_BALANCE_CLASSES = SetupStep("class-totals", _sum_by_class, _balance_classes)
_ORDER_CATEGORIES = SetupStep("category-sums", _sum_by_category, _order_categories)


def make_spec(params: ForestParams, table: Table, binned: Binned, stats: TableStats) -> ForestSpec:
    bin_mapper, totals = binned.bin_mapper, binned.totals
    n_rows, n_features = table.n_rows, table.schema.n_features
    by_class = class_weights(params, bin_mapper.target.classes, totals.weights)
    sampler = Sampler(
        seed=params.seed,
        sampling=sampling_for(params, table, by_class, totals, stats.target.class_rows),
        features_per_tree=params.tree_features(n_features),
        weight_exponent=totals.weight_exponent,
        subsamples=params.sampling == "balanced" and table.has("groups"),
    )
    target = _compiled_target(params, sampler.sampling, totals, stats)

    setup_steps = []
    if params.class_weight == "balanced_subsample" and params.bootstrap:
        setup_steps.append(_BALANCE_CLASSES)
    if table.schema.categorical and not params.one_vs_rest:
        setup_steps.append(_ORDER_CATEGORIES)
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
    # No row counts for more than its weight in these units, plus 1, times the most draws.
    unit = (sampling.factors if len(sampling.factors) else sampling.rates).max()
    largest_sum = (totals.magnitude + unit * totals.weighted_magnitude) * MAX_DRAWS
    usual_count = max(unit * totals.weights.sum() / stats.target.class_rows.sum(), 1.0)
    return stats.target.compiled(params.criterion_number, largest_sum, usual_count)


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
