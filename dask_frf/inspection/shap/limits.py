"""How much of the forest and how many rows a SHAP task may hold."""

from typing import NamedTuple

from dask_frf.inspection.shap.explainer import Explainer
from dask_frf.kernels.jit.lanes import WORD_LANES
from dask_frf.kernels.nodes import NODE
from dask_frf.kernels.targets.regression import REGRESSION_DETAIL
from dask_frf.model.forest import Forest
from dask_frf.runtime.budget import BudgetError, Resources
from dask_frf.storage.chunked_array import ConcatArray, Stored

_RECORD_BYTES = 2 * (NODE.itemsize + REGRESSION_DETAIL.itemsize + 8)  # a window is read before the last one is let go
_FEWEST_RECORDS, _MOST_RECORDS = 1 << 10, 1 << 20
_PAGE_COPIES = 3
_RESULT_BYTES = 128 << 20  # the largest chunk that is worth making
_SHARES = 4  # of a task's room: a window, the work, a result on its way out, and a block of X


class Plan(NamedTuple):
    window: int  # records
    rows: int
    share: int  # bytes


def window_for(forest: Forest, resources: Resources) -> int:
    """For the pass over the forest that comes before a plan."""
    return _window(forest, _share(_held(forest, resources), resources))


def plan_for(forest: Forest, explainer: Explainer, resources: Resources, kept_rows: int) -> Plan:
    """`kept_rows` counts the rows whose results must all be in memory at once."""
    schema = forest.bin_mapper.schema
    data_bytes = schema.n_features * (48 if schema.categorical else 8)  # `display_data` is of Python objects
    held = _held(forest, resources) + kept_rows * (8 * (explainer.n_values + forest.trees.vote_width) + data_bytes)
    row_bytes, share = explainer.row_bytes + data_bytes, _share(held, resources)
    least = max(explainer.fixed_bytes + WORD_LANES * row_bytes, _RECORD_BYTES * _window(forest, 0))
    if share < least:
        what = f"{explainer.n_values:,} SHAP values a row from this forest"
        remedy = "pass fewer rows, or a Dask collection, whose result is lazy" if kept_rows else ""
        raise BudgetError.needing(held + least * _SHARES * resources.threads, resources.budget, what, remedy)
    rows = min((share - explainer.fixed_bytes) // row_bytes, max(_RESULT_BYTES // (8 * explainer.n_values), WORD_LANES))
    return Plan(_window(forest, share), rows - rows % WORD_LANES, share)


def _window(forest: Forest, share: int) -> int:
    return max(min(share // _RECORD_BYTES, _MOST_RECORDS), _FEWEST_RECORDS, forest.trees.vote_width)


def _held(forest: Forest, resources: Resources) -> int:
    """The records that are in memory, and for the others the page that each thread decodes."""
    in_memory = page = 0
    for rows in forest.trees.nodes, forest.details:
        for part in rows.parts if isinstance(rows, ConcatArray) else [rows]:
            if isinstance(part, Stored):
                page = max(page, part.array.page * rows.nbytes // len(rows))
            else:
                in_memory += part.nbytes
    return in_memory + _PAGE_COPIES * page * resources.threads


def _share(held: int, resources: Resources) -> int:
    return (resources.budget - held) // (_SHARES * resources.threads)
