"""Say how many rows and records one task may hold while it adds up votes."""

import sys
from typing import NamedTuple

from dask_frf.kernels.nodes import NODE
from dask_frf.kernels.predicting.traverse import COPY_BYTES
from dask_frf.model.forest import Trees
from dask_frf.runtime.budget import BudgetError, Resources

STORE_THE_FOREST = "save the forest where the workers can read it, and load it while their client is active"

_BIN_COPIES = 3  # a block's own, those of several blocks joined, and a batch's
_RESULT_BYTES = 16  # a float64 vote, and what is made of it
_CURSOR_BYTES = 32  # with its temporaries
_WINDOWS_PER_TASK = 16  # A window takes at most this part of a task's bytes.
_MAX_WINDOW_BYTES = 32 << 20


class BatchLimits(NamedTuple):
    """How much one voting task may hold at once."""

    rows: int
    window: int  # records of a stored forest


def task_bytes(trees: Trees, resources: Resources) -> int:
    """Return the bytes that one task may use beside the forest, and refuse a forest that is over the budget."""
    held = trees.nodes.nbytes if trees.in_memory else sys.getsizeof(trees.nodes)
    if held > resources.budget:
        raise BudgetError.needing(2 * held, resources.budget, "this forest", STORE_THE_FOREST)
    return max(resources.budget - held, resources.budget // 4) // resources.threads


def voting_bytes(bin_bytes: int, width: int, forest_in_memory: bool) -> int:
    """Return what a task holds for each row, given the size of a row's bins and the number of its results."""
    copy_bytes = COPY_BYTES if forest_in_memory else 0
    return _BIN_COPIES * bin_bytes + _RESULT_BYTES * width + _CURSOR_BYTES + copy_bytes


def batch_limits(trees: Trees, resources: Resources, width: int = 0) -> BatchLimits:
    """Return limits with as many rows as fit, since each batch reads a stored forest from end to end.

    `width` is the number of results for each row, if that is not the `vote_width`.
    """
    per_task = task_bytes(trees, resources)
    bin_bytes = trees.bin_mapper.schema.n_features * trees.bin_mapper.dtype.itemsize
    per_row = voting_bytes(bin_bytes, width or trees.vote_width, trees.in_memory)
    window_bytes = min(per_task // _WINDOWS_PER_TASK, _MAX_WINDOW_BYTES)
    return BatchLimits(rows=max(per_task // per_row, 1), window=max(window_bytes // NODE.itemsize, 1))
