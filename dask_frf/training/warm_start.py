"""Add trees to a forest. The result is the forest that one larger fit would have grown."""

from dataclasses import replace

import numpy as np

from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.forest import Forest
from dask_frf.model.sampler import Sampler
from dask_frf.storage.chunked_array import ConcatArray
from dask_frf.training.binning.bin_table import Binned
from dask_frf.training.spec import ForestSpec

_REMEDY = "Set warm_start=False to start afresh."


def with_earlier_bins(bin_mapper: BinMapper, earlier: BinMapper) -> BinMapper:
    """Keep the earlier bin edges and categories, as another release may have chosen others from the same sample."""
    if bin_mapper.schema != earlier.schema or not np.array_equal(bin_mapper.last_bins, earlier.last_bins):
        return bin_mapper
    return replace(bin_mapper, edges=earlier.edges, category_names=earlier.category_names)


def check_same_fit(earlier: Forest, binned: Binned, spec: ForestSpec) -> None:
    if binned.totals.fingerprint != earlier.fingerprint or not binned.bin_mapper.matches(earlier.bin_mapper):
        raise ValueError(
            "warm_start needs the same rows, in the same order and with the same weights, groups and bins, as the "
            f"forest was trained on, and these differ. {_REMEDY}"
        )
    if (
        not _draw_alike(earlier.sampler, spec.sampler)
        or earlier.tree_params.target.criterion != spec.tree_params.target.criterion
        or earlier.trees.category_order.shape[1] != spec.n_category_bins
    ):
        raise ValueError(
            "warm_start cannot change the criterion, how rows or a tree's features are drawn, or how categories "
            f"split. {_REMEDY}"
        )


def _draw_alike(old: Sampler, new: Sampler) -> bool:
    return (
        old.sampling.bootstrap == new.sampling.bootstrap
        and np.array_equal(old.sampling.rates, new.sampling.rates)
        and np.array_equal(old.sampling.factors, new.sampling.factors)
        and old.features_per_tree == new.features_per_tree
        and old.subsamples == new.subsamples
    )


def join_forests(first: Forest, second: Forest) -> Forest:
    """Return a forest with the trees of both, and the parameters of the second."""
    nodes = ConcatArray.join([first.trees.nodes, second.trees.nodes])
    trees = second.trees._replace(
        nodes=nodes[:] if first.trees.in_memory and second.trees.in_memory else nodes,
        bounds=np.append(first.trees.bounds, first.trees.bounds[-1] + second.trees.bounds[1:]),
        category_order=np.concatenate([first.trees.category_order, second.trees.category_order]),
    )
    sampler = second.sampler._replace(fallbacks={**first.sampler.fallbacks, **second.sampler.fallbacks})
    return replace(second, trees=trees, sampler=sampler, details=ConcatArray.join([first.details, second.details]))
