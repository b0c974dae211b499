"""Define the one form that consecutive rows of a table have, whatever container they came from."""

import math
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.schema import Kinds

MISSING_CODE = -1  # in a categorical column, as `pandas.factorize` gives it


class Block(NamedTuple):
    """Consecutive rows of a table. Codes of categories and of labels have their meaning in this block alone."""

    values: Any  # [row, feature], NumPy or CSR, of any real dtype with NaN for missing; categories hold codes
    category_names: dict[int, list[str]]  # what the codes of each categorical column stand for
    y: Array | None = None  # numbers, or positions in `labels`
    labels: Array | None = None  # a classifier's distinct labels
    weights: Array | None = None
    groups: Array | None = None  # a hash of each row's group
    kinds: Kinds | None = None

    def codes(self, column: int) -> Array:
        """Return a categorical column as positions in its `category_names`, or MISSING_CODE."""
        return self.values[:, column].astype(np.intp)

    def take(self, rows: Array) -> Block:
        """Copy the features of some rows, with only the names of the categories that those rows have."""
        values = self.values[rows]
        category_names = {}
        for column, names in self.category_names.items():
            # With one missing value appended, the first of the used codes is always MISSING_CODE.
            used_codes, positions = np.unique(np.append(values[:, column], MISSING_CODE), return_inverse=True)
            values[:, column] = positions[:-1] - 1
            category_names[column] = [names[int(code)] for code in used_codes[1:]]
        return Block(values, category_names, kinds=self.kinds)

    def without_features(self, rows: slice | Array) -> Block:
        """Return the y and the weights of some rows."""
        y = None if self.y is None else self.y[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Block(None, {}, y=y, labels=self.labels, weights=weights)

    def y_of_weighted_rows(self) -> Array:
        """Return the y of the rows that have a weight."""
        assert self.y is not None
        return self.y if self.weights is None else self.y[self.weights > 0]


def is_plain(values: object) -> bool:
    """Say whether this is a NumPy array of numbers. Reading those needs no pandas, which saves a worker 100 MB."""
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def is_sparse(values: object) -> bool:
    return hasattr(type(values), "tocsr")  # We ask the type, since a frame has its columns as attributes.


def kernel_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the nearest dtype that Numba can read."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def category_name(value: Any) -> str:
    """Name a category, so that 7, 7.0 and "7" are the same one however a chunk stores them."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Real | Decimal) and not isinstance(value, bool) and _is_whole(value):
        return str(int(value))  # type: ignore[arg-type]
    return str(value)


def _is_whole(number: Any) -> bool:
    return math.isfinite(number) and number == int(number)


def hashes_of(names: list[str]) -> Array:
    """Hash the names of categories or groups, alike in every process."""
    import pandas as pd

    return np.asarray(pd.util.hash_array(np.array(names, object), categorize=False))
