"""Refer to rows of a container that cannot be read without a copy, and leave the copy to the task that reads them."""

from functools import cached_property
from typing import Any

import numpy as np

_ENTRIES_AT_ONCE = 2**17


class Excerpt:
    """Consecutive rows of a Polars or Arrow table, or of a CSR, CSC or COO matrix."""

    ndim = 2

    def __init__(self, source: Any, rows: range | None = None) -> None:
        self.source = source
        self.rows = range(source.shape[0]) if rows is None else rows
        self.shape = len(self.rows), source.shape[1]
        self.is_frame = hasattr(source, "to_pandas")

    def __getitem__(self, key: slice | str) -> Any:
        """Return an excerpt of fewer rows, or read one column as a series."""
        return Excerpt(self.source, self.rows[key]) if isinstance(key, slice) else self.read()[key]

    @cached_property
    def columns(self) -> Any:
        return self[:0].read().columns

    def read(self) -> Any:
        """Copy the rows into a pandas frame or a sparse matrix."""
        if not self.is_frame and self.source.format == "coo":
            return _coo_rows(self.source, self.rows)
        rows = self.source[self.rows.start : self.rows.stop]
        if not self.is_frame:
            return rows
        from dask_frf.table.frames import text_dtype  # Here, so that a worker with only arrays needs no pandas.

        return rows.to_pandas(split_blocks=True, types_mapper=text_dtype)


def materialize(values: Any) -> Any:
    """Read an excerpt, and return anything else as it is."""
    return values.read() if isinstance(values, Excerpt) else values


def _coo_rows(matrix: Any, rows: range) -> Any:
    """Slice a COO matrix. SciPy's own slicing takes memory for all the entries."""
    found = [np.empty(0, np.intp)]
    for start in range(0, matrix.nnz, _ENTRIES_AT_ONCE):
        entry_rows = matrix.row[start : start + _ENTRIES_AT_ONCE]
        found.append(start + np.flatnonzero((entry_rows >= rows.start) & (entry_rows < rows.stop)))
    entries = np.concatenate(found)
    coordinates = matrix.row[entries] - rows.start, matrix.col[entries]
    return type(matrix)((matrix.data[entries], coordinates), shape=(len(rows), matrix.shape[1]))
