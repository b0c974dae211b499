"""A plan says where the work of a fit runs. It never changes what the work returns."""

import math
from dataclasses import dataclass

from dask_frf.kernels.growing.histogram import MAX_CELLS
from dask_frf.kernels.growing.histogram_batch import MAX_BATCH_FEATURES
from dask_frf.kernels.layouts import ROW
from dask_frf.kernels.nodes import NODE
from dask_frf.runtime.budget import BudgetError, Resources
from dask_frf.runtime.tasks import FAN_IN
from dask_frf.training.binning.summarize import SORTED_AT_ONCE, sample_size
from dask_frf.training.planning.problem_shape import ProblemShape
from dask_frf.versioning.pickling import SavedResult, public_in

USABLE = 0.85  # of a budget; the rest is for the allocator and for transfers
_AMPLE_BUDGET, _MOST_HELD = 1 << 30, 256 << 20  # bytes
_FEWEST_ROWS = MAX_CELLS  # in a bucket: smaller nodes use fewer cells, which only branches do
_MOST_ROWS = 2**30  # in a bucket, so that its records' links fit
_MOST_DEALT_ROWS = 8_000_000  # with larger buckets, a wave that keeps every core busy needs too much scratch space
_CHUNK_BYTES = 16 << 20
_WORTH_A_TASK = 400_000  # rows x features tried
_WORTH_A_CORE = 1_000  # the same, in one tree. Smaller ones take longer in Python, where threads only hinder each other
_WORTH_A_TRUNK = 100_000  # rows
_SCRATCH_TABLES = 3  # a wave's buckets take this many times the binned table, or enough for two on each core


@public_in("dask_frf")
@dataclass(frozen=True)
class Plan(SavedResult):
    table_in_memory: bool  # else it is binned to Zarr, and buckets are dealt to files
    forest_in_memory: bool  # else branches write to Zarr
    kept_records: int  # a whole tree of up to this many stays in memory even so: most are far below their bound
    trunk: bool  # else each tree is one branch
    bucket_rows: int  # a node of up to this many rows is grown by one task
    chunk_rows: int  # read at once by a histogram task
    shuffle_rows: int  # read at once by a deal task
    partial_bytes: int  # of histograms, in one task of one pass
    wave_trees: int  # dealt at once
    task_trees: int  # grown by one task, where there is no trunk
    cores: int

    @property
    def needs_scratch(self) -> bool:
        return not (self.table_in_memory and self.forest_in_memory)


def room_to_hold(resources: Resources) -> int:
    """For a lazy table's blocks until they are binned. It comes out of what plans leave spare, if that is ample."""
    return min(resources.budget // 16, _MOST_HELD) if resources.budget >= _AMPLE_BUDGET else 0


def _guide_bytes(shape: ProblemShape) -> int:
    """What speeds up binning, and is held from then on."""
    return shape.n_edges * (5 if shape.source_row_bytes <= 4 * shape.n_features else 10) + 128 * shape.n_features


def held_bytes(shape: ProblemShape) -> int:
    """What every process holds after the survey: cuts, features, categories and ranks."""
    categories = shape.category_bytes + 2 * shape.n_category_bins * shape.n_trees
    return 8 * shape.n_edges + _guide_bytes(shape) + 64 * shape.n_features + categories


def sample_bytes(shape: ProblemShape, resources: Resources) -> int:
    """What finding the cuts takes beyond `held_bytes`, which counts a guide that does not exist yet."""
    sampled = sample_size(shape.n_rows, shape.n_features)
    sorting = 16 * (sampled + max(sampled, min(sampled * shape.n_features, SORTED_AT_ONCE)))
    return math.ceil(sampled * shape.source_row_bytes / USABLE) + resources.threads * sorting - _guide_bytes(shape)


def _least_bytes(shape: ProblemShape, resources: Resources) -> tuple[int, bool]:
    """The smallest budget that can work, and whether the source's chunks are what sets it."""
    reading = shape.block_rows * (4 * shape.source_row_bytes + 2 * shape.binned_row_bytes)
    sampling = sample_bytes(shape, resources)
    growing = 2 * _FEWEST_ROWS * (shape.growing_bytes + 2 * shape.binned_row_bytes)
    combining = 4 * (FAN_IN + 1) * max(shape.histogram_bytes, shape.category_sum_bytes)
    working = math.ceil(resources.threads * max(growing, combining) / USABLE)
    reading *= resources.threads
    return held_bytes(shape) + max(working, sampling, reading), reading > max(working, sampling)


def check_budget(shape: ProblemShape, resources: Resources) -> None:
    """Refuse a budget under which no plan could work."""
    needed, by_chunks = _least_bytes(shape, resources)
    if needed > resources.budget:
        remedy = f"give X smaller chunks than {shape.block_rows:,} rows" if by_chunks else ""
        what = f"{shape.n_rows:,} rows of {shape.n_features:,} features on {resources.threads} thread(s)"
        raise BudgetError.needing(needed, resources.budget, what, remedy)


def _task_trees(shape: ProblemShape, resources: Resources) -> int:
    work = shape.bag_rows * shape.tree_params.max_features
    sharing = resources.cores if work >= _WORTH_A_CORE else 1
    return min(math.ceil(_WORTH_A_TASK / work), math.ceil(shape.n_trees / sharing))


def make_plan(shape: ProblemShape, resources: Resources) -> Plan:
    check_budget(shape, resources)
    room, threads = (resources.budget - held_bytes(shape)) * USABLE, resources.threads
    table_bytes = shape.table_bytes
    # Joining the blocks takes the table's size again. A branch of a table in memory scans all of it
    # for its rows, which pays only while a tree has few branches.
    table_in_memory = table_bytes + max(table_bytes, threads * shape.growing_bytes * shape.bag_rows / 4) <= room
    room -= table_bytes if table_in_memory else 0
    # Its nodes are there twice while they are joined.
    forest_bytes = shape.n_trees * shape.tree_records * (shape.record_bytes + NODE.itemsize)
    forest_in_memory = forest_bytes <= room / 2
    per_task = (room - (forest_bytes if forest_in_memory else 0)) / threads

    routing_bytes = (
        2 * shape.binned_row_bytes + 2 * ROW.itemsize + 2 * min(shape.tree_params.max_features, MAX_BATCH_FEATURES) + 20
    )
    routing_room = per_task / (8 if table_in_memory else 2)
    chunk_rows = max(int(min(routing_room / routing_bytes, _CHUNK_BYTES / shape.binned_row_bytes)), 1)
    if table_in_memory:  # a branch routes chunks to find its rows, while it holds the room to grow them
        bucket_rows = (per_task - min(chunk_rows, shape.n_rows) * routing_bytes) / shape.growing_bytes
    else:
        bucket_rows = per_task / (shape.growing_bytes + shape.binned_row_bytes)
    if shape.n_trees < resources.cores and shape.bag_rows > _WORTH_A_TRUNK:
        bucket_rows = min(bucket_rows, max(shape.bag_rows * shape.n_trees / (2 * resources.cores), _WORTH_A_TRUNK / 2))
    bucket_rows = int(min(max(bucket_rows, _FEWEST_ROWS), _MOST_ROWS if table_in_memory else _MOST_DEALT_ROWS))
    spare = min((per_task - shape.bag_rows * shape.growing_bytes) * threads / 2, resources.budget / 4)
    return Plan(
        table_in_memory=table_in_memory,
        forest_in_memory=forest_in_memory,
        kept_records=max(int(spare / (shape.n_trees * shape.record_bytes)), 0),
        trunk=bucket_rows < shape.bag_rows or not table_in_memory,
        bucket_rows=bucket_rows,
        chunk_rows=chunk_rows,
        shuffle_rows=max(int(min(per_task / routing_bytes, shape.n_rows / resources.cores, _MOST_ROWS)), 1),
        partial_bytes=int(min(per_task / (4 * (FAN_IN + 1)), 64 << 20)),
        wave_trees=max(
            _SCRATCH_TABLES * shape.n_rows // shape.bag_rows,
            math.ceil(2 * resources.cores * bucket_rows / shape.bag_rows),
        ),
        task_trees=_task_trees(shape, resources),
        cores=resources.cores,
    )
