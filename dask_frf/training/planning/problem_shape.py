"""The sizes of a fit, which are all that its plan depends on besides the resources."""

import math
from dataclasses import dataclass

import numpy as np

from dask_frf.kernels.growing.category_order import category_sum_bytes
from dask_frf.kernels.growing.trunk import request_bytes
from dask_frf.kernels.growing.workspace import workspace_row_bytes
from dask_frf.kernels.nodes import NODE, most_records
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.node_arrays import record_bytes
from dask_frf.table.table import Table
from dask_frf.targets.target import Target
from dask_frf.training.binning.summarize import TableStats, sample_size
from dask_frf.training.params import ForestParams
from dask_frf.training.pruning.prune_subtree import PRUNING_BYTES, PruneParams
from dask_frf.training.sampling.rates import expected_draws

_WIDEST_BIN = np.dtype(np.uint16)
_EXTRA_BYTES = 8  # of a weight or a group
_INDEX_BYTES = 16  # for a row's count in the sampling index, its number, and their temporaries
_MARGIN = 6  # standard deviations of a bag's size


@dataclass(frozen=True)
class ProblemShape:
    n_rows: int
    n_features: int
    n_trees: int
    tree_params: TreeParams
    vote_width: int
    bag_rows: int  # the most distinct rows that a tree's bag is likely to have
    block_rows: int  # in the source's largest block
    source_row_bytes: int
    text_row_bytes: int  # on average, which `source_row_bytes` does not include
    binned_row_bytes: int
    n_edges: int  # at most
    n_category_bins: int
    category_bytes: int  # of their names
    pruning: PruneParams
    is_resumable: bool  # whether finished trees must go to storage, to outlive this process
    pruned_as_grown: bool = True  # Otherwise a tree is held unpruned until all of its subtrees are grown.

    @property
    def table_bytes(self) -> int:
        """The size of the binned table."""
        return self.n_rows * self.binned_row_bytes

    @property
    def record_bytes(self) -> int:
        return record_bytes(self.tree_params.target)

    @property
    def joined_record_bytes(self) -> int:
        """The size of a record while the trees are joined, when its node is held twice."""
        return self.record_bytes + NODE.itemsize

    @property
    def growing_row_bytes(self) -> int:
        """What growing a subtree takes for each of its rows, with the records that the row may end in."""
        per_record = self.record_bytes + (PRUNING_BYTES if self.pruning.is_needed else 0)
        return workspace_row_bytes(self.tree_params) + _INDEX_BYTES + most_records(1) * per_record

    @property
    def routing_row_bytes(self) -> int:
        """What taking a chunk down a trunk takes for each row. Its bins are held as read and as copied."""
        return workspace_row_bytes(self.tree_params) + _INDEX_BYTES + 2 * self.binned_row_bytes

    @property
    def histogram_bytes(self) -> int:
        """The size of one of a trunk's histograms."""
        return request_bytes(self.tree_params.target)

    @property
    def category_sum_bytes(self) -> int:
        """The size of the sums from which one tree orders its categories."""
        return category_sum_bytes(self.n_category_bins, self.tree_params.target)

    @property
    def tree_records(self) -> int:
        """The most records that a tree can have."""
        by_rows = self.bag_rows // self.tree_params.min_samples_leaf + 1
        by_depth = 2 ** min(self.tree_params.max_depth, 62)
        n_leaves = min(by_rows, by_depth)
        if self.pruned_as_grown and self.pruning.max_splits is not None:
            n_leaves = min(n_leaves, self.pruning.max_splits + 1)
        leaf_records = min(self.bag_rows, n_leaves * self.vote_width)
        return n_leaves + leaf_records  # There are fewer splits than leaves.


def problem_shape(
    table: Table,
    params: ForestParams,
    target: Target,
    bin_mapper: BinMapper | None = None,
    stats: TableStats | None = None,
) -> ProblemShape:
    """Measure a fit. Before the first pass there is no `bin_mapper`, and bins are taken to be as wide as they get."""
    n_rows, n_features = table.n_rows, table.schema.n_features
    bin_dtype = bin_mapper.dtype if bin_mapper else _WIDEST_BIN
    n_extras = sum(map(table.has, ("sample_weight", "groups")))
    return ProblemShape(
        n_rows=n_rows,
        n_features=n_features,
        n_trees=params.n_estimators,
        tree_params=params.tree_params(n_rows, n_features, target.compiled(params.criterion_number)),
        vote_width=target.vote_width,
        bag_rows=_bag_rows(table, params, stats),
        block_rows=max(table.lengths or ()) if table.lazy else 1,
        source_row_bytes=table.row_bytes,
        text_row_bytes=max(stats.text_row_bytes if stats else 0, table.text_row_bytes),
        binned_row_bytes=n_features * bin_dtype.itemsize + target.dtype.itemsize + n_extras * _EXTRA_BYTES,
        n_edges=n_features * min(sample_size(n_rows, n_features), params.bin_count(n_features).most),
        n_category_bins=int(bin_mapper.category_bounds[-1]) if bin_mapper else 0,
        category_bytes=bin_mapper.category_bytes if bin_mapper else 0,
        pruning=params.pruning,
        is_resumable=params.work_dir is not None,
    )


def _bag_rows(table: Table, params: ForestParams, stats: TableStats | None) -> int:
    n_rows = table.n_rows
    if not params.bootstrap or table.has("groups"):
        return n_rows
    if isinstance(params.max_samples, float) and (table.has("sample_weight") or params.class_weight):
        draws = float(n_rows)  # A share of the total weight, which is not known yet, may be any number of draws.
    else:
        class_rows = stats.y.class_rows if stats else np.array([n_rows])
        draws = expected_draws(params, n_rows, class_rows, n_rows)
    expected = -n_rows * math.expm1(-min(draws / n_rows, 1))  # Equal weights give the most distinct rows.
    return min(n_rows, math.ceil(expected + _MARGIN * math.sqrt(expected)) + _MARGIN)
