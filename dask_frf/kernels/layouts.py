"""The layouts in which kernels read a table. Those of a tree are in `nodes.py`."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Record = Any  # One element of a structured array, which a kernel can change in place.
Key = Any  # A uint64 hash, which starts a stream of random numbers.

MISSING = 0  # The bin of a missing value, in every column.
RARE = 1  # The bin of a category that has none of its own.
LAST_BIN = 65_535
NUMERIC = -1  # A numeric feature has this in place of a start in a tree's category order.

# A row of a tree's bag.
ROW = np.dtype(
    [
        ("index", "u4"),  # its position among the rows at hand
        ("weight", "f4"),  # a whole number, held as a float for its range
        ("payload", "i8"),  # what the target makes of the row's y
    ],
    align=True,
)

# One of the features that a tree may use.
FEATURE = np.dtype(
    [
        ("number", "u4"),  # in the table
        ("column", "u4"),  # in the rows at hand
        ("category_start", "i4"),  # in the tree's category order, or NUMERIC
        ("one_vs_rest", "?"),  # whether a split sends a single category to the left
        ("redundancy", "f8"),  # the term that is added to the gain of its splits
    ],
    align=True,
)


class BinnedChunk(NamedTuple):
    """Consecutive rows of the binned table. The columns that a fit does not have are empty."""

    first: int  # the table's number for the first of these rows
    bins: Array  # [row, feature], uint8 or uint16
    y: Array  # as the target has encoded it
    weights: Array  # float64
    groups: Array  # uint64 hashes

    def part(self, rows: range) -> BinnedChunk:
        """Return some of the rows, counted from the first of these."""
        return BinnedChunk(self.first + rows.start, *(each[rows.start : rows.stop] for each in self[1:]))


class SparseIndex(NamedTuple):
    """Where a very sparse table in memory is not 0. It changes no result, and is empty for other tables."""

    starts: Array = np.empty(0, np.int64)  # column j has `rows[starts[j]:starts[j + 1]]`
    rows: Array = np.empty(0, np.uint32)
    bins: Array = np.empty(0, np.uint16)  # beside `rows`
    zero_bins: Array = np.empty(0, np.uint16)  # [column]: the bin of the value 0
    positions: Array = np.empty(0, np.uint32)  # [row of the table]: a task's scratch
