"""Everything that decides a forest's trees, apart from the binned rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.growing.category_order import empty_category_sums, order_categories, sum_by_category
from dask_frf.kernels.growing.gather import TreeInputs
from dask_frf.kernels.layouts import FEATURE, NUMERIC, Array, BinnedChunk
from dask_frf.kernels.sampling import MAX_DRAWS, fill_bag
from dask_frf.kernels.targets.leaf_sample import LeafSampler
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.sampler import Sampler
from dask_frf.table.table import Table
from dask_frf.training.binning.bin_table import TableTotals
from dask_frf.training.binning.summarize import TableStats
from dask_frf.training.params import ForestParams
from dask_frf.training.sampling.rates import class_weights, sampling_for

_BALANCED_CLASS = 2.0**44  # a class's weight in a bag, under "balanced_subsample"


class TreeSetup(NamedTuple):
    """What a tree learns from its whole bag before it grows."""

    tree: int
    class_factors: Array = np.empty(0)
    category_order: Array = np.empty(0, np.uint16)


class Preparation(NamedTuple):
    """A step toward a `TreeSetup`: integer sums over its bag, which chunks can add up, and what follows from them."""

    name: str
    tally: Callable[["ForestSpec", TreeSetup, BinnedChunk, Array], Array]
    apply: Callable[["ForestSpec", TreeSetup, Array], TreeSetup]


class ForestSpec(NamedTuple):
    sampler: Sampler
    tree_params: TreeParams
    features: Array  # FEATURE
    feature_subsets: list[Array] | None  # each tree's features, unless all have all
    last_bins: Array
    category_bounds: Array  # of a tree's ranks
    preparations: tuple[Preparation, ...]

    @property
    def n_category_bins(self) -> int:
        return int(self.category_bounds[-1]) if any(step.apply is _rank for step in self.preparations) else 0

    @property
    def shaping(self) -> tuple[Any, ...]:
        """All of it that decides a tree, as arrays and plain values."""
        sampler, steps = self.sampler, [step.name for step in self.preparations]
        features = (self.features[name] for name in ("category_start", "one_vs_rest", "redundancy"))
        return (
            sampler.seed,
            sampler.features_per_tree,
            *sampler.sampling,
            self.tree_params,
            *features,
            self.last_bins,
            steps,
        )

    def features_of(self, tree: int) -> Array:
        return self.features if self.feature_subsets is None else self.features[self.feature_subsets[tree]]

    def bag(self, setup: TreeSetup, chunk: BinnedChunk) -> TreeInputs:
        leaf_sampler = LeafSampler(self.sampler.root_key(setup.tree), chunk.first)
        return TreeInputs(chunk.bins, chunk.y, self.features_of(setup.tree), setup.category_order, leaf_sampler)

    def fill_bag(self, setup: TreeSetup, chunk: BinnedChunk, counts: Array, out: Array) -> Array:
        """The ROWs of a chunk that have a count, at the front of `out`."""
        return out[: fill_bag(chunk, counts, setup.class_factors, self.tree_params.target, out)]


def _class_totals(spec: ForestSpec, setup: TreeSetup, chunk: BinnedChunk, rows: Array) -> Array:
    totals = np.zeros(spec.tree_params.target.n_statistics, np.int64)
    np.add.at(totals, rows["payload"], rows["weight"].astype(np.int64))
    return totals


def _balance(spec: ForestSpec, setup: TreeSetup, totals: Array) -> TreeSetup:
    return setup._replace(class_factors=_BALANCED_CLASS / totals.clip(min=1))


def _level_sums(spec: ForestSpec, setup: TreeSetup, chunk: BinnedChunk, rows: Array) -> Array:
    sums = empty_category_sums(spec.category_bounds[-1], spec.tree_params.target)
    sum_by_category(chunk.bins, rows, spec.features_of(setup.tree), spec.tree_params.target, sums)
    return sums


def _rank(spec: ForestSpec, setup: TreeSetup, sums: Array) -> TreeSetup:
    return setup._replace(category_order=order_categories(sums.copy(), spec.category_bounds, spec.tree_params.target))


def make_spec(
    params: ForestParams,
    table: Table,
    bin_mapper: BinMapper,
    totals: TableTotals,
    stats: TableStats,
    redundancy: Array | float,
) -> ForestSpec:
    n_rows, n_features = table.n_rows, table.schema.n_features
    by_class = class_weights(params, bin_mapper.target.classes, totals.weights)
    extras = table.has("sample_weight"), table.has("groups")
    sampling = sampling_for(params, by_class, totals, n_rows, stats.target.class_rows, *extras)
    subsamples = params.sampling == "balanced" and table.has("groups")
    tree_features = params.tree_features(n_features)
    sampler = Sampler(params.seed, sampling, tree_features, totals.weight_exponent, subsamples=subsamples)

    # No row counts for more than its weight in these units, plus 1, times the most draws.
    unit = (sampling.factors if len(sampling.factors) else sampling.rates).max()
    largest_sum = (totals.magnitude + unit * totals.weighted_magnitude) * MAX_DRAWS
    usual_count = max(unit * totals.weights.sum() / stats.target.class_rows.sum(), 1.0)
    target = stats.target.compiled(params.criterion_number, largest_sum, usual_count)
    tree_params = params.tree_params(n_rows, n_features, target)
    if params.min_impurity_decrease:
        tree_params = tree_params._replace(min_gain=float(params.min_impurity_decrease) * target.gain_scale)

    features = np.zeros(n_features, FEATURE)
    features["number"] = features["column"] = np.arange(n_features)
    features["category_start"] = NUMERIC if params.one_vs_rest else bin_mapper.category_starts
    features["one_vs_rest"] = params.one_vs_rest & (bin_mapper.category_starts != NUMERIC)
    features["redundancy"] = params.redundancy * redundancy

    preparations = []
    if params.class_weight == "balanced_subsample" and params.bootstrap:
        preparations.append(Preparation("class-totals", _class_totals, _balance))
    if table.schema.categorical and not params.one_vs_rest:
        preparations.append(Preparation("level-sums", _level_sums, _rank))
    feature_subsets = sampler.tree_features(params.n_estimators, n_features)
    return ForestSpec(
        sampler,
        tree_params,
        features,
        feature_subsets,
        bin_mapper.last_bins,
        bin_mapper.category_bounds,
        tuple(preparations),
    )
