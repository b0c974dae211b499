"""Recognize the containers that users pass, and coerce them to the few that the rest of this folder reads."""

import sys
import warnings
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.block import is_sparse
from dask_frf.table.excerpt import Excerpt
from dask_frf.table.schema import Schema


def is_instance(value: Any, module: str, *types: str) -> bool:
    """Do as `isinstance` for types that are given by name, without importing a library that the user has not."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in types))


def is_lazy(value: Any) -> bool:
    return is_instance(value, "dask.array", "Array") or is_instance(value, "dask.dataframe", "DataFrame", "Series")


def is_frame(value: Any) -> bool:
    if isinstance(value, Excerpt):
        return value.is_frame
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "dask.dataframe", "DataFrame")


def coerce_input(value: Any) -> Any:
    """Return a NumPy, SciPy, pandas or Dask collection, or an `Excerpt` that reads as a pandas frame."""
    if isinstance(value, np.ndarray):
        return np.asarray(value) if isinstance(value, np.matrix) else value
    if isinstance(value, Excerpt) or is_lazy(value) or is_instance(value, "pandas", "DataFrame", "Series"):
        return value
    if is_instance(value, "zarr", "Array"):
        import dask.array

        return dask.array.from_zarr(value)
    if is_instance(value, "xarray", "DataArray"):
        return value.data
    if is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
        if value.ndim != 2:
            return value.toarray()
        return value if value.format in ("csr", "csc", "coo") else value.tocsr()
    if is_instance(value, "polars", "LazyFrame"):
        raise TypeError("A Polars LazyFrame is not supported. Collect it, or read its files with dask.dataframe.")
    if is_instance(value, "polars", "DataFrame") or is_instance(value, "pyarrow", "Table", "RecordBatch"):
        return Excerpt(value)
    if is_instance(value, "polars", "Series") or is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        return value.to_pandas()
    return _as_array(value)


def _as_array(value: Any) -> Array:
    """Do as `np.asarray`, but keep what is masked missing, and keep numbers among text as numbers."""
    is_list = isinstance(value, list | tuple)
    if is_list and _has_masked(value):
        return _keep_masks(value)
    array = np.asarray(value)
    # Among numbers, NumPy has made NaN of a masked value.
    if is_list and array.dtype.kind in "OUS" and array.ndim == 2 and _has_masked(chain.from_iterable(value)):
        return _keep_masks(value)
    if array.dtype.kind not in "US":
        return array
    objects = np.array(value, dtype=object)  # NumPy has made text of any numbers or NaN among the words.
    return array if all(isinstance(each, str | bytes) for each in objects.flat) else objects


def coerce_y(y: Any) -> Any:
    """Do as `coerce_input` for the argument `y`, which is required and may be the name of a column."""
    if y is None:
        raise ValueError("The forest requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        return y
    y = coerce_input(y)
    if y.ndim == 2 and y.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning  # Workers import this module, and need no scikit-learn.

        message = "A column-vector y was passed when a 1d array was expected. Give y the shape (n_samples,)."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return y


def _has_masked(items: Iterable[Any]) -> bool:
    return any(issubclass(each, np.ma.MaskedArray) for each in set(map(type, items)))


def _keep_masks(items: list[Any] | tuple[Any, ...]) -> Array:
    """Make an array of lists that hold masked arrays, with a mask or with None for what is masked."""
    if all(isinstance(row, np.ndarray) and row.ndim == 1 for row in items):
        return np.ma.stack(items)

    def with_none(item: Any) -> Any:
        if isinstance(item, np.ma.MaskedArray):
            return item.tolist()  # This gives None for what is masked.
        return list(map(with_none, item)) if isinstance(item, list | tuple) else item

    return np.array(with_none(items), dtype=object)


def no_rows(schema: Schema) -> ValueError:
    """Make the error for an empty X, in the words that scikit-learn's checks expect."""
    return ValueError(
        f"X has no rows: found 0 sample(s) (shape=(0, {schema.n_features})) while a minimum of 1 is required. "
        "Check the file, or the filter that made it."
    )


def rows_of(values: Any, start: int, stop: int) -> Any:
    """Slice the rows of any container in memory, without copying them."""
    if start == 0 and stop >= values.shape[0]:
        return values
    if is_sparse(values):
        return Excerpt(values)[start:stop]
    return getattr(values, "iloc", values)[start:stop]
