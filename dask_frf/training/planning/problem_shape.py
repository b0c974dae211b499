"""The shapes that decide how much memory a fit needs."""

import math
from dataclasses import dataclass, field

import numpy as np

from dask_frf.kernels.growing.category_order import category_sum_bytes
from dask_frf.kernels.growing.trunk import request_bytes
from dask_frf.kernels.growing.workspace import workspace_row_bytes
from dask_frf.kernels.nodes import most_records
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.node_arrays import record_bytes
from dask_frf.table.table import Table
from dask_frf.targets.target import Target
from dask_frf.training.binning.summarize import TableStats, sample_size
from dask_frf.training.params import ForestParams
from dask_frf.training.pruning.prune_subtree import PRUNING_BYTES, PruneParams
from dask_frf.training.sampling.rates import expected_draws


@dataclass(frozen=True)
class ProblemShape:
    n_rows: int
    n_features: int
    n_trees: int
    tree_params: TreeParams
    vote_width: int
    bag_rows: int  # distinct rows in a tree's bag, at most
    block_rows: int  # in the source's largest block
    source_row_bytes: int
    binned_row_bytes: int
    n_edges: int  # at most
    n_category_bins: int
    category_bytes: int = 0  # of their names
    text_row_bytes: int = 0  # on average, which `source_row_bytes` does not include
    pruning: PruneParams = field(default_factory=PruneParams)
    pruned_as_grown: bool = True  # else a tree is held uncut until all its branches are grown

    @property
    def table_bytes(self) -> int:
        return self.n_rows * self.binned_row_bytes

    @property
    def record_bytes(self) -> int:
        return record_bytes(self.tree_params.target)

    @property
    def growing_bytes(self) -> int:
        """For each in-bag row: two ROWs, its gathered bins, its draws and number, and the records it may end in."""
        per_record = self.record_bytes + PRUNING_BYTES * self.pruning.is_needed
        return workspace_row_bytes(self.tree_params) + 16 + most_records(1) * per_record

    @property
    def histogram_bytes(self) -> int:
        return request_bytes(self.tree_params.target)

    @property
    def category_sum_bytes(self) -> int:
        return category_sum_bytes(self.n_category_bins, self.tree_params.target)

    @property
    def tree_records(self) -> int:
        """At most."""
        leaves = min(self.bag_rows // self.tree_params.min_samples_leaf + 1, 2 ** min(self.tree_params.max_depth, 62))
        if self.pruned_as_grown and self.pruning.max_splits is not None:
            leaves = min(leaves, self.pruning.max_splits + 1)
        return leaves + min(self.bag_rows, leaves * self.vote_width)


def problem_shape(
    table: Table,
    params: ForestParams,
    target: Target,
    bin_mapper: BinMapper | None = None,
    stats: TableStats | None = None,
) -> ProblemShape:
    """Before the survey there is no encoding or outline, and we assume `n_classes` and two bytes for a bin."""
    n_rows, n_features = table.n_rows, table.schema.n_features
    bag_rows = n_rows
    if params.bootstrap and not table.has("groups"):
        # A share of the total weight, which is not known yet, may be any number of draws.
        by_weight = isinstance(params.max_samples, float) and (table.has("sample_weight") or params.class_weight)
        class_rows = stats.target.class_rows if stats else np.array([n_rows])
        draws = n_rows if by_weight else expected_draws(params, n_rows, class_rows, n_rows)
        bag_rows = _distinct_rows(n_rows, draws)
    extra_bytes = target.dtype.itemsize + 8 * table.has("sample_weight") + 8 * table.has("groups")
    return ProblemShape(
        n_rows=n_rows,
        n_features=n_features,
        n_trees=params.n_estimators,
        tree_params=params.tree_params(n_rows, n_features, target.compiled(params.criterion_number)),
        vote_width=target.vote_width,
        bag_rows=bag_rows,
        block_rows=max(table.lengths or ()) if table.lazy else 1,
        source_row_bytes=table.row_bytes,
        binned_row_bytes=n_features * (bin_mapper.dtype.itemsize if bin_mapper else 2) + extra_bytes,
        n_edges=n_features * min(sample_size(n_rows, n_features), params.bins(n_features).most),
        n_category_bins=int(bin_mapper.category_bounds[-1]) if bin_mapper else 0,
        category_bytes=bin_mapper.category_bytes if bin_mapper else 0,
        text_row_bytes=max(stats.text_row_bytes if stats else 0, table.text_row_bytes),
        pruning=params.pruning,
    )


def _distinct_rows(n_rows: int, draws: float) -> int:
    """Equal weights give the most. The margin is six standard deviations."""
    expected = -n_rows * math.expm1(-min(draws / n_rows, 1))
    return min(n_rows, math.ceil(expected + 6 * math.sqrt(expected)) + 6)
