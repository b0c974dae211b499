"""Check and read the columns that come with X: y, sample_weight and groups."""

from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.block import is_plain, is_sparse
from dask_frf.table.containers import coerce_input, is_frame
from dask_frf.table.excerpt import materialize

_LARGEST = 1e100  # of targets and weights, so that their squares and products stay finite


def as_column(values: Any, role: str) -> Any:
    """Coerce the values of a role to one dimension."""
    if is_sparse(values):
        raise ValueError(f"A sparse {role} is not supported. Pass a dense column.")
    values = materialize(coerce_input(values))
    if values.ndim == 2 and values.shape[1] == 1:
        return values[values.columns[0]] if is_frame(values) else values[:, 0]
    if values.ndim != 1:
        several = " Several outputs are not supported: fit a forest for each." if role == "y" else ""
        raise ValueError(f"{role} should be a 1d array with one value for each row, not {values.ndim}D.{several}")
    return values


def check_length(n_rows: int, length: int, role: str) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and {role} has {length}. "
            f"Give {role} one value for each row."
        )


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
