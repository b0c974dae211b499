"""How much of the forest and how many rows a SHAP task may hold."""

from typing import NamedTuple

import numpy as np

from dask_frf.inspection.explainer import Explainer
from dask_frf.kernels.lanes import WORD_LANES
from dask_frf.kernels.records import DETAIL, NODE
from dask_frf.model.forest import Forest
from dask_frf.runtime.budget import BudgetError, Resources

_RECORD_BYTES = 2 * (NODE.itemsize + DETAIL.itemsize + 8)  # a window is read before the last one is let go
_FEWEST_RECORDS, _MOST_RECORDS = 1 << 10, 1 << 20
_RESULT_BYTES = 128 << 20  # the largest chunk that is worth making
_SHARES = 4  # of a task's room: a window, the work, a result on its way out, and a block of X


class Plan(NamedTuple):
    window: int  # records
    rows: int
    share: int  # bytes


def window_for(forest: Forest, resources: Resources) -> int:
    records = _share(_held(forest), resources) // _RECORD_BYTES
    return max(min(records, _MOST_RECORDS), _FEWEST_RECORDS, forest.trees.n_outputs)


def plan_for(forest: Forest, explainer: Explainer, resources: Resources, kept_rows: int) -> Plan:
    """`kept_rows` counts the rows whose results must all be in memory at once."""
    schema = forest.encoding.schema
    data_bytes = schema.n_features * (48 if schema.categorical else 8)  # `display_data` is of Python objects
    held = _held(forest) + kept_rows * (8 * (explainer.n_values + forest.trees.n_outputs) + data_bytes)
    row_bytes, share = explainer.row_bytes + data_bytes, _share(held, resources)
    least = max(
        explainer.fixed_bytes + WORD_LANES * row_bytes, _RECORD_BYTES * max(_FEWEST_RECORDS, forest.trees.n_outputs)
    )
    if share < least:
        what = f"{explainer.n_values:,} SHAP values a row from this forest"
        remedy = "pass fewer rows, or a Dask collection, whose result is lazy" if kept_rows else ""
        raise BudgetError.needing(held + least * _SHARES * resources.threads, resources.budget, what, remedy)
    rows = min((share - explainer.fixed_bytes) // row_bytes, max(_RESULT_BYTES // (8 * explainer.n_values), WORD_LANES))
    window = window_for(forest, resources._replace(budget=resources.budget - held + _held(forest)))
    return Plan(window, rows - rows % WORD_LANES, share)


def _held(forest: Forest) -> int:
    return sum(part.nbytes for part in (forest.trees.nodes, forest.details) if isinstance(part, np.ndarray))


def _share(held: int, resources: Resources) -> int:
    return (resources.budget - held) // (_SHARES * resources.threads)
