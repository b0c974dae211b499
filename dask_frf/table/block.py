"""Consecutive rows of a table, in one form whatever they came from."""

import math
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.excerpt import Excerpt, read_out
from dask_frf.table.schema import Kinds, Schema

LARGEST = 1e100  # of targets and weights, so that their squares and products stay finite


class Block(NamedTuple):
    values: Any  # [row, feature], NumPy or CSR, of any real dtype with NaN for missing; categories hold codes
    category_names: dict[int, list[str]]  # what the codes of each categorical column stand for, in this block alone
    y: Array | None = None  # numbers, or positions in `labels`
    labels: Array | None = None  # a classifier's distinct labels, in this block alone
    weights: Array | None = None
    groups: Array | None = None  # a hash of each row's group
    kinds: Kinds | None = None

    def codes(self, column: int) -> Array:
        return self.values[:, column].astype(np.intp)

    def take(self, rows: Array) -> "Block":
        """A copy of some rows' features that holds on to nothing else."""
        values, category_names = self.values[rows], {}
        for column, names in self.category_names.items():
            used, codes = np.unique(np.append(values[:, column], -1), return_inverse=True)
            values[:, column], category_names[column] = codes[:-1] - 1, [names[int(code)] for code in used[1:]]
        return Block(values, category_names, kinds=self.kinds)

    def without_features(self, rows: slice | Array) -> "Block":
        """Return the y and the weights of some rows."""
        y = None if self.y is None else self.y[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Block(None, {}, y, self.labels, weights)

    def weighted_y(self) -> Array:
        """Return the y of the rows that have a weight."""
        assert self.y is not None
        return self.y if self.weights is None else self.y[self.weights > 0]


ReadY = Callable[[Any], tuple[Array, Array | None]]  # gives a block's `y` and `labels` for some of the user's y


class Reader(NamedTuple):
    """Makes blocks out of pieces of the user's arrays or frames."""

    schema: Schema
    read_y: ReadY | None  # None if the table has no y
    named: dict[str, str]  # parts that are columns of X, as in {"y": "is_fraud"}
    columns: tuple[Any, ...] | None = None  # the labels of the features, if X is a frame
    guessed: tuple[int, ...] = ()  # features that are categorical only because they hold text

    def read(self, X: Any, parts: dict[str, Any]) -> Block:
        X = read_out(X)
        parts = parts | {role: X[name] for role, name in self.named.items()}
        for role, part in parts.items():
            check_chunk(X.shape[0], len(part), role)
        y, labels = self.read_y(parts["y"]) if self.read_y and "y" in parts else (None, None)
        weights, groups = parts.get("sample_weight"), parts.get("groups")
        return self._features(X)._replace(
            y=y,
            labels=labels,
            weights=None if weights is None else _weights(weights),
            groups=None if groups is None else _groups(groups),
        )

    def _features(self, X: Any) -> Block:
        if self.columns is None and X.shape[1:] != (self.schema.n_features,):
            raise ValueError(
                f"A chunk of X has the shape {X.shape}, though X claims {self.schema.n_features} columns. "
                "Correct the chunks or shape that Dask was given."
            )
        if is_sparse(X):
            return Block(_canonical(X, self.schema), {})
        if not is_plain(X) or self.schema.categorical:
            from dask_frf.table.frames import as_frame, features_of

            return features_of(as_frame(X, self.columns), self.schema)
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.promote_types(X.dtype, np.float32)), np.nan)
        return Block(np.asarray(X, kernel_dtype(X.dtype)), {})


def check_chunk(n_rows: int, length: int, role: str) -> None:
    if length != n_rows:
        raise ValueError(f"A chunk of X has {n_rows} rows where {role} has {length}. Make them match.")


def rows_of(values: Any, start: int, stop: int) -> Any:
    if start == 0 and stop >= values.shape[0]:
        return values
    return (Excerpt(values) if is_sparse(values) else getattr(values, "iloc", values))[start:stop]


def is_plain(values: Any) -> bool:
    """Whether this is a NumPy array of numbers. Reading those needs no pandas, which saves a worker 100 MB."""
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def is_sparse(values: Any) -> bool:
    return hasattr(type(values), "tocsr")  # a frame has its columns as attributes


def _canonical(matrix: Any, schema: Schema) -> Any:
    """Compressed rows with no repeated entries. The user's own matrix is left as it is."""
    if schema.categorical:
        raise ValueError("A sparse matrix cannot have categorical features. Pass a frame, or one-hot encode them.")
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported. Give the two parts as columns of their own.")
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    return matrix.astype(kernel_dtype(matrix.dtype), copy=False)


def kernel_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest dtype that Numba can read."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def category_name(value: Any) -> str:
    """Name a category, so that 7, 7.0 and "7" are one level however a chunk stores them."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Real | Decimal) and not isinstance(value, bool) and _is_whole(value):
        return str(int(value))  # type: ignore[arg-type]
    return str(value)


def hashes_of(names: list[str]) -> Array:
    """Hash the names of categories or groups, alike in every process."""
    import pandas as pd

    return np.asarray(pd.util.hash_array(np.array(names, object), categorize=False))


def _is_whole(number: Any) -> bool:
    return math.isfinite(number) and number == int(number)


def missing_value_error(role: str) -> ValueError:
    return ValueError(f"Input {role} contains NaN or another missing value. Drop those rows, or fill it in.")


def finite_numbers(column: Any, role: str) -> Array:
    if is_plain(column):
        numbers = np.ma.filled(column.astype(np.float64), np.nan)
    else:
        from dask_frf.table.frames import numbers_of

        numbers = numbers_of(column, role)
    if np.isnan(numbers).any():
        raise missing_value_error(role)
    if (np.abs(numbers) > LARGEST).any():
        raise ValueError(f"Input {role} contains infinity or a value beyond {LARGEST:g}. Drop or rescale those rows.")
    return numbers + 0.0  # makes -0.0 into 0.0, so that equal targets have equal bits


def _weights(column: Any) -> Array:
    weights = finite_numbers(column, "sample_weight")
    if (weights < 0).any():
        raise ValueError("Negative values in sample_weight are not allowed. Give a row weight 0 to leave it out.")
    return weights


def _groups(column: Any) -> Array:
    from dask_frf.table.frames import group_hashes

    hashes = None if np.ma.is_masked(column) else group_hashes(column)
    if hashes is None:
        raise missing_value_error("groups")
    return hashes
