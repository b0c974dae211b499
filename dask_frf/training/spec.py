"""Everything that decides a forest's trees, apart from the binned rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import TreeInputs
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.kernels.sampling import fill_bag
from dask_frf.kernels.targets.leaf_sample import LeafSampler
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.sampler import Sampler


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
    n_category_bins: int  # the length of a tree's category order
    setup_steps: tuple[SetupStep, ...]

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
