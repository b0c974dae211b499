"""Read a classifier's labels, and match them with its classes."""

from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.block import is_plain
from dask_frf.table.role_columns import missing_value_error
from dask_frf.table.schema import MAX_CLASSES, NUMBERS, TEXT

UNKNOWN = -1  # the number of a class that training did not see


def read_labels(column: Any) -> tuple[Array, Array]:
    """Return each row's position among the column's distinct labels, and those labels."""
    if np.ma.is_masked(column):
        raise missing_value_error("y")
    if is_plain(column):
        labels = np.unique(np.asarray(column))
        codes = np.searchsorted(labels, column)
    else:
        from dask_frf.table.frames import labels_of  # Workers need not import pandas.

        codes, labels = labels_of(column)
    are_floats = labels.dtype.kind == "f"
    if (codes < 0).any() or (are_floats and np.isnan(labels).any()):
        raise missing_value_error("y")
    if are_floats and not np.isfinite(labels).all():
        raise ValueError("Input y contains infinity, which is not a class. Drop those rows.")
    if are_floats and (labels % 1).any():
        raise ValueError(
            "Unknown label type: continuous. y has fractions, which are not classes. "
            "Use RandomForestRegressor (--task regression), or turn them into labels."
        )
    check_class_count(len(labels))
    return codes, labels


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has more than {MAX_CLASSES:,} classes, which is the limit. "
            "If it is a quantity, use RandomForestRegressor (--task regression)."
        )


def find_labels(labels: Array, classes: Array) -> Array:
    """Return the position of each label in the sorted `classes`, or UNKNOWN."""
    if len(labels) and _kind(labels) != _kind(classes):
        kinds = " and ".join(sorted([_kind(labels), _kind(classes)], reverse=True))
        raise ValueError(
            f"y mixes {kinds}: it has {labels[:1].tolist()[0]!r} where the forest has classes such as "
            f"{classes[:1].tolist()[0]!r}. Convert it to the type that the forest was trained on."
        )
    if {labels.dtype.kind, classes.dtype.kind} == {"i", "u"}:  # NumPy would search among floats.
        labels = labels.astype(object)
    positions = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    return np.where(classes[positions] == labels, positions, UNKNOWN)


def _kind(labels: Array) -> str:
    if isinstance(labels[0], bytes):
        return "bytes"
    return TEXT if labels.dtype.kind in "OU" else NUMBERS
