"""A plan says where the work of a fit runs. It never changes what the work returns."""

import math
from dataclasses import dataclass
from typing import ClassVar

from dask_frf.kernels.histogram import CELLS
from dask_frf.kernels.records import NODE, ROW
from dask_frf.kernels.sheet import BATCH
from dask_frf.model.pickling import SavedResult, public_in
from dask_frf.runtime.budget import BudgetError, Resources
from dask_frf.runtime.tasks import FAN_IN
from dask_frf.training.job import Job
from dask_frf.training.survey import SORTED_AT_ONCE, sample_size

USABLE = 0.85  # of a budget; the rest is for the allocator and for transfers
_AMPLE_BUDGET, _MOST_HELD = 1 << 30, 256 << 20  # bytes
_FEWEST_ROWS = CELLS  # in a bucket: smaller nodes use fewer cells, which only branches do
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
    deal_rows: int  # read at once by a deal task
    partial_bytes: int  # of histograms, in one task of one pass
    wave_trees: int  # dealt at once
    task_trees: int  # grown by one task, where there is no trunk
    cores: int

    _attributes_by_key: ClassVar[dict[str, str]] = {
        "table_in_memory": "table_in_memory",
        "forest_in_memory": "forest_in_memory",
        "kept_records": "kept_records",
        "trunk": "trunk",
        "bucket_rows": "bucket_rows",
        "chunk_rows": "chunk_rows",
        "deal_rows": "deal_rows",
        "partial_bytes": "partial_bytes",
        "wave_trees": "wave_trees",
        "task_trees": "task_trees",
        "cores": "cores",
    }

    @property
    def needs_scratch(self) -> bool:
        return not (self.table_in_memory and self.forest_in_memory)


def room_to_hold(resources: Resources) -> int:
    """For a lazy table's blocks until they are binned. It comes out of what plans leave spare, if that is ample."""
    return min(resources.budget // 16, _MOST_HELD) if resources.budget >= _AMPLE_BUDGET else 0


def _guide_bytes(job: Job) -> int:
    """What speeds up binning, and is held from then on."""
    return job.n_cuts * (5 if job.source_row_bytes <= 4 * job.n_features else 10) + 128 * job.n_features


def held_bytes(job: Job) -> int:
    """What every process holds after the survey: cuts, features, categories and ranks."""
    categories = job.category_bytes + 2 * job.n_ranks * job.n_trees
    return 8 * job.n_cuts + _guide_bytes(job) + 64 * job.n_features + categories


def sample_bytes(job: Job, resources: Resources) -> int:
    """What finding the cuts takes beyond `held_bytes`, which counts a guide that does not exist yet."""
    sampled = sample_size(job.n_rows, job.n_features)
    sorting = 16 * (sampled + max(sampled, min(sampled * job.n_features, SORTED_AT_ONCE)))
    return math.ceil(sampled * job.source_row_bytes / USABLE) + resources.threads * sorting - _guide_bytes(job)


def _least_bytes(job: Job, resources: Resources) -> tuple[int, bool]:
    """The smallest budget that can work, and whether the source's chunks are what sets it."""
    reading = job.block_rows * (4 * job.source_row_bytes + 2 * job.binned_row_bytes)
    sampling = sample_bytes(job, resources)
    growing = 2 * _FEWEST_ROWS * (job.growing_bytes + 2 * job.binned_row_bytes)
    combining = 4 * (FAN_IN + 1) * max(job.histogram_bytes, job.level_bytes)
    working = math.ceil(resources.threads * max(growing, combining) / USABLE)
    reading *= resources.threads
    return held_bytes(job) + max(working, sampling, reading), reading > max(working, sampling)


def check_budget(job: Job, resources: Resources) -> None:
    """Refuse a budget under which no plan could work."""
    needed, by_chunks = _least_bytes(job, resources)
    if needed > resources.budget:
        remedy = f"give X smaller chunks than {job.block_rows:,} rows" if by_chunks else ""
        what = f"{job.n_rows:,} rows of {job.n_features:,} features on {resources.threads} thread(s)"
        raise BudgetError.needing(needed, resources.budget, what, remedy)


def _task_trees(job: Job, resources: Resources) -> int:
    work = job.bag_rows * job.rules.max_features
    sharing = resources.cores if work >= _WORTH_A_CORE else 1
    return min(math.ceil(_WORTH_A_TASK / work), math.ceil(job.n_trees / sharing))


def make_plan(job: Job, resources: Resources) -> Plan:
    check_budget(job, resources)
    room, threads = (resources.budget - held_bytes(job)) * USABLE, resources.threads
    table_bytes = job.table_bytes
    # Joining the blocks takes the table's size again. A branch of a table in memory scans all of it
    # for its rows, which pays only while a tree has few branches.
    table_in_memory = table_bytes + max(table_bytes, threads * job.growing_bytes * job.bag_rows / 4) <= room
    room -= table_bytes if table_in_memory else 0
    # Its nodes are there twice while they are joined.
    forest_bytes = job.n_trees * job.tree_records * (job.record_bytes + NODE.itemsize)
    forest_in_memory = forest_bytes <= room / 2
    per_task = (room - (forest_bytes if forest_in_memory else 0)) / threads

    routing_bytes = 2 * job.binned_row_bytes + 2 * ROW.itemsize + 2 * min(job.rules.max_features, BATCH) + 20
    routing_room = per_task / (8 if table_in_memory else 2)
    chunk_rows = max(int(min(routing_room / routing_bytes, _CHUNK_BYTES / job.binned_row_bytes)), 1)
    if table_in_memory:  # a branch routes chunks to find its rows, while it holds the room to grow them
        bucket_rows = (per_task - min(chunk_rows, job.n_rows) * routing_bytes) / job.growing_bytes
    else:
        bucket_rows = per_task / (job.growing_bytes + job.binned_row_bytes)
    if job.n_trees < resources.cores and job.bag_rows > _WORTH_A_TRUNK:
        bucket_rows = min(bucket_rows, max(job.bag_rows * job.n_trees / (2 * resources.cores), _WORTH_A_TRUNK / 2))
    bucket_rows = int(min(max(bucket_rows, _FEWEST_ROWS), _MOST_ROWS if table_in_memory else _MOST_DEALT_ROWS))
    spare = min((per_task - job.bag_rows * job.growing_bytes) * threads / 2, resources.budget / 4)
    return Plan(
        table_in_memory=table_in_memory,
        forest_in_memory=forest_in_memory,
        kept_records=max(int(spare / (job.n_trees * job.record_bytes)), 0),
        trunk=bucket_rows < job.bag_rows or not table_in_memory,
        bucket_rows=bucket_rows,
        chunk_rows=chunk_rows,
        deal_rows=max(int(min(per_task / routing_bytes, job.n_rows / resources.cores, _MOST_ROWS)), 1),
        partial_bytes=int(min(per_task / (4 * (FAN_IN + 1)), 64 << 20)),
        wave_trees=max(
            _SCRATCH_TABLES * job.n_rows // job.bag_rows, math.ceil(2 * resources.cores * bucket_rows / job.bag_rows)
        ),
        task_trees=_task_trees(job, resources),
        cores=resources.cores,
    )
