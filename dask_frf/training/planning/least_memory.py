"""The memory that a fit needs whatever its plan, and the check that the budget has that much."""

import math

import numpy as np

from dask_frf.kernels.binning.map_to_bins import edge_index_bytes
from dask_frf.kernels.growing.histogram import MAX_CELLS
from dask_frf.runtime.budget import BudgetError, Resources
from dask_frf.runtime.tasks import FAN_IN
from dask_frf.training.binning.choose_bins import SORTED_AT_ONCE
from dask_frf.training.binning.summarize import sample_size
from dask_frf.training.planning.problem_shape import ProblemShape

USABLE_SHARE = 0.85  # of a budget. The rest is for the allocator and for transfers.
MIN_BUCKET_ROWS = MAX_CELLS  # A smaller node uses fewer cells, which only the search in a subtree does.
MERGED_AT_ONCE = FAN_IN + 1  # the inputs of a `combine` task, and its result
COMBINER_SHARE = 1 / 4  # of a task's memory, since the results that wait to be merged take memory too

_EDGE_BYTES = np.dtype(np.float64).itemsize
_CATEGORY_ORDER_BYTES = np.dtype(np.uint16).itemsize
_FEATURE_BYTES = 64  # for all the small arrays that have an entry for each feature
_SORTED_VALUE_BYTES = 2 * np.dtype(np.float64).itemsize  # a value of the sample, and its sorted copy
_SOURCE_COPIES, _BINNED_COPIES = 4, 2  # the most that reading and binning a block holds


def held_bytes(shape: ProblemShape) -> int:
    """Return what every process holds after the first pass: the bin mapper, the features and the category orders."""
    edges = _EDGE_BYTES * shape.n_edges + _edge_index_bytes(shape)
    categories = shape.category_bytes + _CATEGORY_ORDER_BYTES * shape.n_category_bins * shape.n_trees
    return edges + categories + _FEATURE_BYTES * shape.n_features


def sample_bytes(shape: ProblemShape, resources: Resources) -> int:
    """Return what finding the bin edges takes beyond `held_bytes`, whose edge index does not exist yet."""
    n_sampled = sample_size(shape.n_rows, shape.n_features)
    n_sorted = max(n_sampled, min(n_sampled * shape.n_features, SORTED_AT_ONCE))
    sorting = resources.threads * _SORTED_VALUE_BYTES * (n_sampled + n_sorted)
    return math.ceil(n_sampled * shape.source_row_bytes / USABLE_SHARE) + sorting - _edge_index_bytes(shape)


def check_budget(shape: ProblemShape, resources: Resources) -> None:
    """Refuse a budget under which no plan could work."""
    reading = _least_reading_bytes(shape, resources)
    other_phases = max(sample_bytes(shape, resources), _least_growing_bytes(shape, resources))
    needed = held_bytes(shape) + max(reading, other_phases)
    if needed > resources.budget:
        remedy = f"give X smaller chunks than {shape.block_rows:,} rows" if reading > other_phases else ""
        what = f"{shape.n_rows:,} rows of {shape.n_features:,} features on {resources.threads} thread(s)"
        raise BudgetError.needing(needed, resources.budget, what, remedy)


def _edge_index_bytes(shape: ProblemShape) -> int:
    is_single = shape.source_row_bytes <= np.dtype(np.float32).itemsize * shape.n_features
    return edge_index_bytes(shape.n_edges, shape.n_features, is_single)


def _least_reading_bytes(shape: ProblemShape, resources: Resources) -> int:
    row_bytes = _SOURCE_COPIES * shape.source_row_bytes + _BINNED_COPIES * shape.binned_row_bytes
    return resources.threads * shape.block_rows * row_bytes


def _least_growing_bytes(shape: ProblemShape, resources: Resources) -> int:
    """Return what tasks take for two of the smallest buckets, or to merge one histogram."""
    subtrees = 2 * MIN_BUCKET_ROWS * (shape.growing_row_bytes + _BINNED_COPIES * shape.binned_row_bytes)
    combining = MERGED_AT_ONCE * max(shape.histogram_bytes, shape.category_sum_bytes) / COMBINER_SHARE
    return math.ceil(resources.threads * max(subtrees, combining) / USABLE_SHARE)
