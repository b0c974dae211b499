"""Add trees to a forest. The result is the forest that one larger fit would have grown."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.forest import Forest
from dask_frf.storage.chunked_array import ConcatArray
from dask_frf.training.spec import ForestSpec

_REMEDY = "Set warm_start=False to start afresh."


def with_earlier_bins(bin_mapper: BinMapper, earlier: BinMapper) -> BinMapper:
    """Keep the earlier cuts and levels, as another release may have chosen others from the same sample."""
    same_shape = bin_mapper.schema == earlier.schema and np.array_equal(bin_mapper.last_bins, earlier.last_bins)
    return replace(bin_mapper, edges=earlier.edges, category_names=earlier.category_names) if same_shape else bin_mapper


def check_same_fit(earlier: Forest, bin_mapper: BinMapper, spec: ForestSpec, fingerprint: int) -> None:
    if fingerprint != earlier.fingerprint or not bin_mapper.matches(earlier.bin_mapper):
        raise ValueError(
            "warm_start needs the same rows, in the same order and with the same weights, groups and bins, as the "
            f"forest was trained on, and these differ. {_REMEDY}"
        )
    old, new = earlier.sampler, spec.sampler
    pairs: Iterable[Any] = zip(old.sampling, new.sampling, strict=True)
    same_draws = all(np.array_equal(*pair) for pair in pairs) and old.features_per_tree == new.features_per_tree
    same_draws &= old.subsamples == new.subsamples
    same_kind = (
        earlier.tree_params.target.criterion == spec.tree_params.target.criterion
        and earlier.trees.category_order.shape[1] == spec.n_category_bins
    )
    if not (same_draws and same_kind):
        raise ValueError(
            "warm_start cannot change the criterion, how rows or a tree's features are drawn, or how categories "
            f"split. {_REMEDY}"
        )


def joined(first: Forest, second: Forest) -> Forest:
    nodes = ConcatArray.join([first.trees.nodes, second.trees.nodes])
    trees = second.trees._replace(
        nodes=nodes[:] if first.trees.in_memory and second.trees.in_memory else nodes,
        bounds=np.append(first.trees.bounds, first.trees.bounds[-1] + second.trees.bounds[1:]),
        category_order=np.concatenate([first.trees.category_order, second.trees.category_order]),
    )
    sampler = second.sampler._replace(fallbacks={**first.sampler.fallbacks, **second.sampler.fallbacks})
    return replace(second, trees=trees, sampler=sampler, details=ConcatArray.join([first.details, second.details]))
