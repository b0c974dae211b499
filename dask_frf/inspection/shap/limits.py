"""Work out how much of the forest, and how many rows, a SHAP task may hold."""

from typing import NamedTuple

from dask_frf.inspection.shap.explainer import Explainer
from dask_frf.kernels.jit.lanes import WORD_LANES
from dask_frf.kernels.nodes import NODE
from dask_frf.kernels.targets.regression import REGRESSION_DETAIL
from dask_frf.model.forest import Forest
from dask_frf.runtime.budget import BudgetError, Resources
from dask_frf.storage.chunked_array import ConcatArray, Stored

# A node, the largest kind of detail and a pending depth. Two windows overlap, so they count twice.
_RECORD_BYTES = 2 * (NODE.itemsize + REGRESSION_DETAIL.itemsize + 8)
_MIN_WINDOW, _MAX_WINDOW = 1 << 10, 1 << 20  # records
_DECODING_COPIES = 3  # of a stored chunk, while a thread reads it
_MAX_RESULT_BYTES = 128 << 20  # the largest chunk that is worth making
_DISPLAYED_VALUE_BYTES = 48  # a float in `data`, and a Python object in `display_data`
_SHARES_PER_TASK = 4  # one each for a window, the work, a result on its way out, and a block of X


class ShapLimits(NamedTuple):
    """How much one SHAP task may hold at once."""

    window: int  # records
    rows: int
    share_bytes: int  # one of the equal shares of a task's bytes


def baseline_window(forest: Forest, resources: Resources) -> int:
    """Return the size of a window for `Explainer.of`, which must run before the other limits are known."""
    return _window(forest, _share_bytes(_forest_bytes(forest, resources), resources))


def shap_limits(forest: Forest, explainer: Explainer, resources: Resources, kept_rows: int) -> ShapLimits:
    """Return the limits, or refuse too small a budget. The results of `kept_rows` must all be in memory at once."""
    schema = forest.bin_mapper.schema
    data_bytes = schema.n_features * (_DISPLAYED_VALUE_BYTES if schema.categorical else 8)
    result_bytes = 8 * (explainer.values_per_row + forest.trees.vote_width) + data_bytes
    held_bytes = _forest_bytes(forest, resources) + kept_rows * result_bytes
    share_bytes = _share_bytes(held_bytes, resources)

    row_bytes = explainer.row_bytes + data_bytes
    min_share = max(explainer.fixed_bytes + WORD_LANES * row_bytes, _RECORD_BYTES * _window(forest, 0))
    if share_bytes < min_share:
        needed = held_bytes + min_share * _SHARES_PER_TASK * resources.threads
        what = f"{explainer.values_per_row:,} SHAP values a row from this forest"
        remedy = "pass fewer rows, or a Dask collection, whose result is lazy" if kept_rows else ""
        raise BudgetError.needing(needed, resources.budget, what, remedy)

    rows_that_fit = (share_bytes - explainer.fixed_bytes) // row_bytes
    rows_in_largest_chunk = max(_MAX_RESULT_BYTES // (8 * explainer.values_per_row), WORD_LANES)
    rows = min(rows_that_fit, rows_in_largest_chunk)
    return ShapLimits(window=_window(forest, share_bytes), rows=rows - rows % WORD_LANES, share_bytes=share_bytes)


def _window(forest: Forest, share_bytes: int) -> int:
    return max(min(share_bytes // _RECORD_BYTES, _MAX_WINDOW), _MIN_WINDOW, forest.trees.vote_width)


def _forest_bytes(forest: Forest, resources: Resources) -> int:
    """Return the bytes of the records that are in memory, plus those of the stored chunk that each thread decodes."""
    in_memory = 0
    largest_chunk = 0
    for records in forest.trees.nodes, forest.details:
        parts = records.parts if isinstance(records, ConcatArray) else [records]
        for part in parts:
            if isinstance(part, Stored):
                largest_chunk = max(largest_chunk, part.array.page * records.nbytes // len(records))
            else:
                in_memory += part.nbytes
    return in_memory + _DECODING_COPIES * largest_chunk * resources.threads


def _share_bytes(held_bytes: int, resources: Resources) -> int:
    return (resources.budget - held_bytes) // (_SHARES_PER_TASK * resources.threads)
