"""The most memory that a fit will hold at once in one process."""

from dask_frf.evaluation.out_of_bag import keeps_votes
from dask_frf.kernels.growing.histogram_batch import SHEET_CELLS
from dask_frf.kernels.layouts import NODE
from dask_frf.kernels.targets.criteria import channel_count
from dask_frf.model.categories import NAME_BYTES
from dask_frf.prediction.votes import voting_bytes
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.tasks import FAN_IN
from dask_frf.table.table import Table
from dask_frf.training.planning.plan import USABLE, Plan, held_bytes, room_to_hold, sample_bytes
from dask_frf.training.planning.problem_shape import Job

_READ_COPIES = 3  # of a block: the source's, one in the making, and the one that is binned


def peak_bytes(job: Job, plan: Plan, resources: Resources, table: Table, oob_score: object) -> int:
    """Return a bound that is within the budget, but for the out-of-bag votes that a forest keeps for each row."""
    votes = keeps_votes(oob_score, table) * job.n_rows * 8 * ((job.rules.n_classes or 1) + 1)
    if not plan.table_in_memory:
        return resources.budget + votes  # buckets are as large as it allows
    records = job.tree_records if plan.forest_in_memory else plan.kept_records * (not plan.trunk)
    forest = job.n_trees * records * (job.record_bytes + NODE.itemsize)
    working = max(_growing_bytes(job, plan, resources), bool(oob_score) * _scoring_bytes(job))
    reading = _reading_bytes(job, resources, table) + max(sample_bytes(job, resources), job.table_bytes)
    peak = held_bytes(job) + job.table_bytes + max(reading, working + forest)
    return int(min(peak / USABLE, resources.budget)) + votes


def _reading_bytes(job: Job, resources: Resources, table: Table) -> int:
    row_bytes = job.source_row_bytes + job.text_row_bytes + NAME_BYTES * table.has("groups")
    held = table.lazy * min(room_to_hold(resources), job.n_rows * (row_bytes + job.binned_row_bytes))
    return held + _READ_COPIES * row_bytes * min(resources.threads * table.longest_block, job.n_rows)


def _growing_bytes(job: Job, plan: Plan, resources: Resources) -> int:
    sums = 8 * (channel_count(job.rules) + 1) * SHEET_CELLS + 2 * job.category_sum_bytes
    growing = min(plan.bucket_rows, job.bag_rows) * job.growing_bytes + sums
    combining = plan.trunk * (FAN_IN + 1) * max(plan.partial_bytes, job.category_sum_bytes)
    return resources.threads * max(growing, combining)


def _scoring_bytes(job: Job) -> int:
    return job.n_rows * voting_bytes(job.binned_row_bytes, job.rules.n_classes or 1, forest_in_memory=True)
