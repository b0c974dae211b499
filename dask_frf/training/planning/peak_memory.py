"""The most memory that a fit will hold at once in one process, under a given plan."""

from dask_frf.evaluation.out_of_bag import keeps_votes
from dask_frf.kernels.growing.histogram_batch import batch_bytes
from dask_frf.model.categories import NAME_BYTES
from dask_frf.prediction.batch_limits import voting_bytes
from dask_frf.runtime.budget import Resources
from dask_frf.table.table import Table
from dask_frf.training.planning.least_memory import MERGED_AT_ONCE, USABLE_SHARE, held_bytes, sample_bytes
from dask_frf.training.planning.plan import Plan
from dask_frf.training.planning.problem_shape import ProblemShape

_READ_COPIES = 3  # of a block: the source's, one in the making, and the one that is binned
_VOTE_BYTES = 8  # of a component of a vote, and at most of a y


def peak_bytes(
    shape: ProblemShape, plan: Plan, resources: Resources, table: Table, oob_score: object, cache_bytes: int
) -> int:
    """Return a bound that is within the budget, but for the out-of-bag votes that a forest keeps for each row."""
    kept_votes = shape.n_rows * (shape.vote_width + 1) * _VOTE_BYTES if keeps_votes(oob_score, table) else 0
    if not plan.table_in_memory:
        return resources.budget + kept_votes  # Buckets are as large as the budget allows.

    binning = _reading_bytes(shape, resources, table, cache_bytes)
    binning += max(sample_bytes(shape, resources), shape.table_bytes)
    working = _growing_bytes(shape, plan, resources)
    if oob_score:
        scoring = shape.n_rows * voting_bytes(shape.binned_row_bytes, shape.vote_width, forest_in_memory=True)
        working = max(working, scoring)
    peak = held_bytes(shape) + shape.table_bytes + max(binning, working + _forest_bytes(shape, plan))
    return int(min(peak / USABLE_SHARE, resources.budget)) + kept_votes


def _reading_bytes(shape: ProblemShape, resources: Resources, table: Table, cache_bytes: int) -> int:
    row_bytes = shape.source_row_bytes + shape.text_row_bytes
    if table.has("groups"):
        row_bytes += NAME_BYTES
    held = min(cache_bytes, shape.n_rows * (row_bytes + shape.binned_row_bytes)) if table.lazy else 0
    return held + _READ_COPIES * row_bytes * min(resources.threads * table.longest_block, shape.n_rows)


def _growing_bytes(shape: ProblemShape, plan: Plan, resources: Resources) -> int:
    sums = batch_bytes(shape.tree_params.target) + 2 * shape.category_sum_bytes  # Ordering works on a copy.
    task_bytes = min(plan.bucket_rows, shape.bag_rows) * shape.growing_row_bytes + sums
    if plan.trunk:
        task_bytes = max(task_bytes, MERGED_AT_ONCE * max(plan.partial_bytes, shape.category_sum_bytes))
    return resources.threads * task_bytes


def _forest_bytes(shape: ProblemShape, plan: Plan) -> int:
    if plan.forest_in_memory:
        return shape.n_trees * shape.tree_records * shape.joined_record_bytes
    return 0 if plan.trunk else shape.n_trees * plan.kept_records * shape.joined_record_bytes
