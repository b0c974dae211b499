"""Define a trained forest, and the part of it that prediction needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import NODE, is_split
from dask_frf.kernels.predicting.traverse import Window
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.leaf_samples import SampledLeafNodes
from dask_frf.model.node_arrays import NodeArrays, fields
from dask_frf.model.sampler import Sampler
from dask_frf.storage.chunked_array import ConcatArray, Rows
from dask_frf.table.block import Block
from dask_frf.targets.target import Target

BUDGET_PER_FOREST_BYTE = 4  # A forest is held in memory only if the budget is so many times its size.
_PAGE = 1 << 19  # records


class Trees(NamedTuple):
    """The part of a forest that prediction reads."""

    bin_mapper: BinMapper
    nodes: Rows  # [record, word]: the trees' records, end to end
    bounds: Array  # Tree t is `nodes[bounds[t]:bounds[t + 1]]`.
    category_order: Array  # [tree, bin]: each tree's own bin for each bin of the categorical features
    majority: bool = False  # whether a tree votes for its likeliest class alone

    @property
    def n_trees(self) -> int:
        return len(self.bounds) - 1

    @property
    def target(self) -> Target:
        return self.bin_mapper.target

    @property
    def vote_width(self) -> int:
        return self.target.vote_width

    @property
    def in_memory(self) -> bool:
        return not isinstance(self.nodes, ConcatArray)

    @property
    def owner(self) -> Any:
        """What keeps the nodes' temporary files alive. A lazy graph must hold it, as a cluster gets only copies."""
        return getattr(self.nodes, "owner", None)

    def bins(self, block: Block) -> Array:
        """Return a block's bins in the order that is fastest to traverse. Top splits need whole trees, and columns."""
        return self.bin_mapper.bins(block, by_column=self.in_memory)

    def windows(self, trees: range, size: int) -> Iterator[Window]:
        """Yield the records of some trees, with at most `size` read from storage at a time."""
        first, end = int(self.bounds[trees.start]), int(self.bounds[trees.stop])
        size = end - first if self.in_memory else size
        for start in range(first, end, size):
            stop = min(start + size, end)
            touched = slice(np.searchsorted(self.bounds, start, "right") - 1, np.searchsorted(self.bounds, stop))
            nodes = fields(self.nodes[start:stop], NODE)
            whole = stop - start == end - first
            yield Window(
                nodes, start, self.bounds[touched], self.category_order[touched], self.bin_mapper.category_starts, whole
            )


@dataclass(frozen=True, eq=False)
class Forest:
    """All that is saved of a fit."""

    trees: Trees
    details: Rows  # [record, word], beside `trees.nodes`
    sampler: Sampler
    tree_params: TreeParams
    n_rows: int  # of the training table
    fingerprint: int  # of its binned rows
    extras: dict[str, str | None]  # which of sample_weight and groups it had, with their column names if any
    target_name: str | None  # the name of the column that y was, if it was one

    @property
    def bin_mapper(self) -> BinMapper:
        return self.trees.bin_mapper

    @property
    def target(self) -> Target:
        return self.trees.target

    @property
    def sampler_needs_rows(self) -> bool:
        """Whether the sampling index depends on more than the rows' numbers."""
        sampling = self.sampler.sampling
        return bool(self.extras) or len(sampling.rates) > 1 or len(sampling.factors) > 1

    @property
    def nbytes(self) -> int:
        return self.trees.nodes.nbytes + self.details.nbytes

    def tree(self, tree: int) -> NodeArrays:
        records = slice(*self.trees.bounds[tree : tree + 2])
        return NodeArrays(self.trees.nodes[records], self.details[records])

    @cached_property
    def impurity_importances(self) -> Array:
        """Each feature's share of a tree's gain, as a mean over the trees that split (mean decrease in impurity)."""
        n_features = self.bin_mapper.schema.n_features
        shares = np.zeros(n_features)
        for first, end in pairwise(self.trees.bounds.tolist()):
            gains = np.zeros(n_features)
            for start in range(first, end, _PAGE):
                page = slice(start, min(start + _PAGE, end))
                nodes, details = NodeArrays(self.trees.nodes[page], self.details[page]).fields()
                splits = is_split(nodes)
                gains += np.bincount(nodes["feature"][splits], details["gain"][splits], n_features)
            shares += gains / (gains.sum() or 1.0)
        return shares / (shares.sum() or 1.0)

    @cached_property
    def sampled_leaf_trees(self) -> Trees:
        """A regressor's trees, with leaves that give their leaf sample. They are stored if the others are."""
        nodes = SampledLeafNodes(self.trees.nodes, self.details)
        return self.trees._replace(nodes=nodes[:] if self.trees.in_memory else nodes)

    def loaded(self) -> Forest:
        """Return the same forest, all in memory."""
        return replace(self, trees=self.trees._replace(nodes=self.trees.nodes[:]), details=self.details[:])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.loaded())  # A pickle may outlive the files of a stored forest.
