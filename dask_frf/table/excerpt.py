"""Rows of a container that cannot be read without a copy. Only the task that reads them makes it."""

from functools import cached_property
from typing import Any

import numpy as np

_ENTRIES_AT_ONCE = 2**17


class Excerpt:
    """Consecutive rows of a Polars or Arrow table, or of a CSR, CSC or COO matrix."""

    ndim = 2

    def __init__(self, source: Any, rows: range | None = None) -> None:
        self.source, self.rows = source, range(source.shape[0]) if rows is None else rows
        self.shape = len(self.rows), source.shape[1]
        self.is_frame = hasattr(source, "to_pandas")

    def __getitem__(self, key: slice | str) -> Any:
        """Fewer rows, or one column as a series."""
        return Excerpt(self.source, self.rows[key]) if isinstance(key, slice) else self.read()[key]

    @cached_property
    def columns(self) -> Any:
        return self[:0].read().columns

    def read(self) -> Any:
        """A pandas frame or a sparse matrix."""
        if not self.is_frame and self.source.format == "coo":
            return _entries_in(self.source, self.rows)
        rows = self.source[self.rows.start : self.rows.stop]
        if not self.is_frame:
            return rows
        from dask_frf.table.frames import text_dtype  # Here, so that a worker with only arrays needs no pandas.

        return rows.to_pandas(split_blocks=True, types_mapper=text_dtype)


def read_out(values: Any) -> Any:
    return values.read() if isinstance(values, Excerpt) else values


def _entries_in(matrix: Any, rows: range) -> Any:
    """SciPy's own slicing of a COO array takes memory for all its entries."""
    found = [np.empty(0, np.intp)]
    for start in range(0, matrix.nnz, _ENTRIES_AT_ONCE):
        some = matrix.row[start : start + _ENTRIES_AT_ONCE]
        found.append(start + np.flatnonzero((some >= rows.start) & (some < rows.stop)))
    at = np.concatenate(found)
    return type(matrix)((matrix.data[at], (matrix.row[at] - rows.start, matrix.col[at])), (len(rows), matrix.shape[1]))
