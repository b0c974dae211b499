"""The most memory that a fit will hold at once in one process."""

from dask_frf.evaluation.out_of_bag import keeps_votes
from dask_frf.kernels.growing.histogram_batch import batch_bytes
from dask_frf.kernels.nodes import NODE
from dask_frf.model.categories import NAME_BYTES
from dask_frf.prediction.votes import voting_bytes
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.tasks import FAN_IN
from dask_frf.table.table import Table
from dask_frf.training.planning.plan import USABLE, Plan, held_bytes, room_to_hold, sample_bytes
from dask_frf.training.planning.problem_shape import ProblemShape

_READ_COPIES = 3  # of a block: the source's, one in the making, and the one that is binned


def peak_bytes(shape: ProblemShape, plan: Plan, resources: Resources, table: Table, oob_score: object) -> int:
    """Return a bound that is within the budget, but for the out-of-bag votes that a forest keeps for each row."""
    votes = keeps_votes(oob_score, table) * shape.n_rows * 8 * (shape.vote_width + 1)
    if not plan.table_in_memory:
        return resources.budget + votes  # buckets are as large as it allows
    records = shape.tree_records if plan.forest_in_memory else plan.kept_records * (not plan.trunk)
    forest = shape.n_trees * records * (shape.record_bytes + NODE.itemsize)
    working = max(_growing_bytes(shape, plan, resources), bool(oob_score) * _scoring_bytes(shape))
    reading = _reading_bytes(shape, resources, table) + max(sample_bytes(shape, resources), shape.table_bytes)
    peak = held_bytes(shape) + shape.table_bytes + max(reading, working + forest)
    return int(min(peak / USABLE, resources.budget)) + votes


def _reading_bytes(shape: ProblemShape, resources: Resources, table: Table) -> int:
    row_bytes = shape.source_row_bytes + shape.text_row_bytes + NAME_BYTES * table.has("groups")
    held = table.lazy * min(room_to_hold(resources), shape.n_rows * (row_bytes + shape.binned_row_bytes))
    return held + _READ_COPIES * row_bytes * min(resources.threads * table.longest_block, shape.n_rows)


def _growing_bytes(shape: ProblemShape, plan: Plan, resources: Resources) -> int:
    sums = batch_bytes(shape.tree_params.target) + 2 * shape.category_sum_bytes
    growing = min(plan.bucket_rows, shape.bag_rows) * shape.growing_bytes + sums
    combining = plan.trunk * (FAN_IN + 1) * max(plan.partial_bytes, shape.category_sum_bytes)
    return resources.threads * max(growing, combining)


def _scoring_bytes(shape: ProblemShape) -> int:
    return shape.n_rows * voting_bytes(shape.binned_row_bytes, shape.vote_width, forest_in_memory=True)
