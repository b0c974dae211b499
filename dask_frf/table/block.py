"""Define the one form that consecutive rows of a table have, whatever container they came from."""

import math
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.excerpt import Excerpt, materialize
from dask_frf.table.schema import Kinds, Schema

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

    def take(self, rows: Array) -> "Block":
        """Copy the features of some rows, with only the names of the categories that those rows have."""
        values = self.values[rows]
        category_names = {}
        for column, names in self.category_names.items():
            # With one missing value appended, the first of the used codes is always MISSING_CODE.
            used_codes, positions = np.unique(np.append(values[:, column], MISSING_CODE), return_inverse=True)
            values[:, column] = positions[:-1] - 1
            category_names[column] = [names[int(code)] for code in used_codes[1:]]
        return Block(values, category_names, kinds=self.kinds)

    def without_features(self, rows: slice | Array) -> "Block":
        """Return the y and the weights of some rows."""
        y = None if self.y is None else self.y[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Block(None, {}, y=y, labels=self.labels, weights=weights)

    def weighted_y(self) -> Array:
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


ReadY = Callable[[Any], tuple[Array, Array | None]]  # gives a block's `y` and `labels` for some of the user's y


class Reader(NamedTuple):
    """What a task needs to make a block out of a piece of the user's array or frame."""

    schema: Schema
    read_y: ReadY | None  # None if the table has no y
    named: dict[str, str]  # the roles that are columns of X, as in {"y": "is_fraud"}
    columns: tuple[Any, ...] | None = None  # the labels of the features, if X is a frame
    guessed: tuple[int, ...] = ()  # features that are categorical only because they hold text

    def read(self, X: Any, roles: dict[str, Any]) -> Block:
        """Check and convert some rows of X, and the same rows of the roles that are apart from X."""
        X = materialize(X)
        roles = roles | {role: X[name] for role, name in self.named.items()}
        for role, column in roles.items():
            check_chunk_length(X.shape[0], len(column), role)
        y = labels = None
        if self.read_y and "y" in roles:
            y, labels = self.read_y(roles["y"])
        weights = roles.get("sample_weight")
        groups = roles.get("groups")
        return self._read_features(X)._replace(
            y=y,
            labels=labels,
            weights=None if weights is None else read_weights(weights),
            groups=None if groups is None else read_groups(groups),
        )

    def _read_features(self, X: Any) -> Block:
        if self.columns is None and X.shape[1:] != (self.schema.n_features,):
            raise ValueError(
                f"A chunk of X has the shape {X.shape}, though X claims {self.schema.n_features} columns. "
                "Correct the chunks or shape that Dask was given."
            )
        if is_sparse(X):
            return Block(_canonical_csr(X, self.schema), {})
        if not is_plain(X) or self.schema.categorical:
            from dask_frf.table.frames import as_frame, read_features

            return read_features(as_frame(X, self.columns), self.schema)
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.promote_types(X.dtype, np.float32)), np.nan)
        return Block(np.asarray(X, kernel_dtype(X.dtype)), {})


def _canonical_csr(matrix: Any, schema: Schema) -> Any:
    """Copy a sparse matrix into compressed rows with no repeated entries."""
    if schema.categorical:
        raise ValueError("A sparse matrix cannot have categorical features. Pass a frame, or one-hot encode them.")
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported. Give the two parts as columns of their own.")
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    return matrix.astype(kernel_dtype(matrix.dtype), copy=False)


def rows_of(values: Any, start: int, stop: int) -> Any:
    """Slice the rows of any container in memory, without copying them."""
    if start == 0 and stop >= values.shape[0]:
        return values
    if is_sparse(values):
        return Excerpt(values)[start:stop]
    return getattr(values, "iloc", values)[start:stop]


_LARGEST = 1e100  # of targets and weights, so that their squares and products stay finite


def check_chunk_length(n_rows: int, length: int, role: str) -> None:
    if length != n_rows:
        raise ValueError(f"A chunk of X has {n_rows} rows where {role} has {length}. Make them match.")


def missing_value_error(role: str) -> ValueError:
    return ValueError(f"Input {role} contains NaN or another missing value. Drop those rows, or fill it in.")


def finite_numbers(column: Any, role: str) -> Array:
    """Read a column as float64, and refuse values that are missing or huge."""
    if is_plain(column):
        numbers = np.ma.filled(column.astype(np.float64), np.nan)
    else:
        from dask_frf.table.frames import numbers_of

        numbers = numbers_of(column, role)
    if np.isnan(numbers).any():
        raise missing_value_error(role)
    if (np.abs(numbers) > _LARGEST).any():
        raise ValueError(f"Input {role} contains infinity or a value beyond {_LARGEST:g}. Drop or rescale those rows.")
    return numbers + 0.0  # This makes -0.0 into 0.0, so that equal targets have equal bits.


def read_weights(column: Any) -> Array:
    weights = finite_numbers(column, "sample_weight")
    if (weights < 0).any():
        raise ValueError("Negative values in sample_weight are not allowed. Give a row weight 0 to leave it out.")
    return weights


def read_groups(column: Any) -> Array:
    """Return a hash of each row's group."""
    from dask_frf.table.frames import group_hashes

    hashes = None if np.ma.is_masked(column) else group_hashes(column)
    if hashes is None:
        raise missing_value_error("groups")
    return hashes
