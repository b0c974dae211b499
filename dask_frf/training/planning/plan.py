"""A plan says where the work of a fit runs. It never changes what the work returns."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dask_frf.runtime.budget import Resources
from dask_frf.training.planning.least_memory import (
    COMBINER_SHARE,
    MERGED_AT_ONCE,
    MIN_BUCKET_ROWS,
    USABLE_SHARE,
    check_budget,
    held_bytes,
)
from dask_frf.training.planning.problem_shape import ProblemShape
from dask_frf.versioning.saved_state import SavedResult, public_in

_AMPLE_BUDGET = 1 << 30
_MAX_HELD_BYTES, _HELD_SHARE = 256 << 20, 1 / 16  # of a lazy table's blocks, and their share of an ample budget
_MAX_BUCKET_ROWS = 2**30  # The links of a larger subtree might not fit their field.
_MAX_STORED_BUCKET_ROWS = 8_000_000  # With more, a wave that keeps every core busy needs too much scratch space.
_MAX_CHUNK_BYTES = 16 << 20
_MAX_PARTIAL_BYTES = 64 << 20
_MAX_SUBTREES_IN_MEMORY = 4  # Each subtree of a table in memory scans all of the table for its rows.
_WAVE_TABLES = 3  # A wave's buckets take so many times the binned table, or enough for two on each core.
_COUNT_BYTES = np.dtype(np.float32).itemsize  # A bucket has this beside each row.

# The work in a tree is taken to be its rows times the features that a node tries.
_WORTH_A_TASK = 400_000
_WORTH_A_CORE = 1_000  # Smaller trees spend their time in Python, where threads only hinder each other.
_WORTH_A_TRUNK = 100_000  # rows


@public_in("dask_frf")
@dataclass(frozen=True)
class Plan(SavedResult):
    """Where the work of a fit runs. A fitted forest has its own as `report_.plan`.

    Attributes
    ----------
    table_in_memory : bool
        Whether the binned table is held in memory. Otherwise it goes to Zarr, and its rows are shuffled through files.
    forest_in_memory : bool
        Whether tasks return their trees. Otherwise they write them to Zarr.
    kept_records : int
        Where trees are written to Zarr because they might be large, one of up to so many records stays in memory.
    trunk : bool
        Whether the top of each tree is split across chunks. Otherwise one task grows the whole tree.
    bucket_rows : int
        A node of up to so many rows is grown by one task.
    chunk_rows : int
        The rows that a histogram task reads at once.
    shuffle_rows : int
        The rows that a shuffle task reads at once.
    partial_bytes : int
        The most bytes of histograms that one task builds in one pass.
    wave_trees : int
        The trees whose rows are shuffled at once.
    task_trees : int
        The trees that one task grows, where there is no trunk.
    cores : int
        The tasks that may run at once.
    """

    table_in_memory: bool
    forest_in_memory: bool
    kept_records: int
    trunk: bool
    bucket_rows: int
    chunk_rows: int
    shuffle_rows: int
    partial_bytes: int
    wave_trees: int
    task_trees: int
    cores: int

    @property
    def needs_scratch(self) -> bool:
        """Whether the fit writes any files."""
        return not (self.table_in_memory and self.forest_in_memory)


class Planner:
    """Makes every decision of a fit that depends on the budget. A subclass can force any plan on a small table."""

    def cache_bytes(self, resources: Resources) -> int:
        """Return how much of a lazy table may stay in memory between its two passes. Plans leave this much spare."""
        if resources.budget < _AMPLE_BUDGET:
            return 0
        return min(int(resources.budget * _HELD_SHARE), _MAX_HELD_BYTES)

    def plan(self, shape: ProblemShape, resources: Resources) -> Plan:
        check_budget(shape, resources)
        plan = _make_plan(shape, resources)
        if plan.trunk and shape.pruning.max_splits:
            # Each subtree below a trunk may keep `max_splits` splits until the whole tree is pruned.
            plan = _make_plan(replace(shape, pruned_as_grown=False), resources)
        if shape.is_resumable:
            plan = replace(plan, forest_in_memory=False, kept_records=0)
        return plan


def temporary_file_bytes(shape: ProblemShape, plan: Plan) -> int:
    """Return the scratch space that the binned table and one wave's buckets take."""
    if plan.table_in_memory:
        return 0
    wave_rows = min(plan.wave_trees, shape.n_trees) * shape.bag_rows
    return shape.table_bytes + wave_rows * (shape.binned_row_bytes + _COUNT_BYTES)


def _make_plan(shape: ProblemShape, resources: Resources) -> Plan:
    """Give the budget first to the table, then to the forest, and share the rest among the tasks."""
    threads, cores = resources.threads, resources.cores
    free_bytes = (resources.budget - held_bytes(shape)) * USABLE_SHARE
    tree_bytes = shape.bag_rows * shape.growing_row_bytes

    # Beside the table there is first its copy, while its blocks are joined, and then the growing tasks.
    beside_table = max(shape.table_bytes, threads * tree_bytes / _MAX_SUBTREES_IN_MEMORY)
    table_in_memory = shape.table_bytes + beside_table <= free_bytes
    if table_in_memory:
        free_bytes -= shape.table_bytes

    forest_bytes = shape.n_trees * shape.tree_records * shape.joined_record_bytes
    forest_in_memory = forest_bytes <= free_bytes / 2
    if forest_in_memory:
        free_bytes -= forest_bytes

    task_bytes = free_bytes / threads
    chunk_rows = _chunk_rows(shape, task_bytes, table_in_memory)
    bucket_rows = _bucket_rows(shape, task_bytes, table_in_memory, chunk_rows, cores)
    spare_bytes = min((task_bytes - tree_bytes) * threads / 2, resources.budget / 4)
    shuffle_rows = min(task_bytes / shape.routing_row_bytes, shape.n_rows / cores, _MAX_BUCKET_ROWS)
    return Plan(
        table_in_memory=table_in_memory,
        forest_in_memory=forest_in_memory,
        kept_records=max(int(spare_bytes / (shape.n_trees * shape.record_bytes)), 0),
        trunk=bucket_rows < shape.bag_rows or not table_in_memory,
        bucket_rows=bucket_rows,
        chunk_rows=chunk_rows,
        shuffle_rows=max(int(shuffle_rows), 1),
        partial_bytes=int(min(task_bytes * COMBINER_SHARE / MERGED_AT_ONCE, _MAX_PARTIAL_BYTES)),
        wave_trees=max(
            _WAVE_TABLES * shape.n_rows // shape.bag_rows, math.ceil(2 * cores * bucket_rows / shape.bag_rows)
        ),
        task_trees=_task_trees(shape, cores),
        cores=cores,
    )


def _chunk_rows(shape: ProblemShape, task_bytes: float, table_in_memory: bool) -> int:
    # With the table in memory, a task routes chunks while it also holds the workspace of its subtree.
    routing_share = 1 / 8 if table_in_memory else 1 / 2
    rows = min(task_bytes * routing_share / shape.routing_row_bytes, _MAX_CHUNK_BYTES / shape.binned_row_bytes)
    return max(int(rows), 1)


def _bucket_rows(shape: ProblemShape, task_bytes: float, table_in_memory: bool, chunk_rows: int, cores: int) -> int:
    if table_in_memory:
        routing_bytes = min(chunk_rows, shape.n_rows) * shape.routing_row_bytes
        rows, most = (task_bytes - routing_bytes) / shape.growing_row_bytes, _MAX_BUCKET_ROWS
    else:
        rows, most = task_bytes / (shape.growing_row_bytes + shape.binned_row_bytes), _MAX_STORED_BUCKET_ROWS
    if shape.n_trees < cores and shape.bag_rows > _WORTH_A_TRUNK:  # A short trunk gives each core two subtrees.
        rows = min(rows, max(shape.bag_rows * shape.n_trees / (2 * cores), _WORTH_A_TRUNK / 2))
    return int(min(max(rows, MIN_BUCKET_ROWS), most))


def _task_trees(shape: ProblemShape, cores: int) -> int:
    work = shape.bag_rows * shape.tree_params.max_features
    busy_cores = cores if work >= _WORTH_A_CORE else 1
    return min(math.ceil(_WORTH_A_TASK / work), math.ceil(shape.n_trees / busy_cores))
