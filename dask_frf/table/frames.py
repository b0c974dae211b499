"""Read pandas columns: text, categories, dates, and nullable or Arrow dtypes."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from dask_frf.kernels.records import Array
from dask_frf.table.block import Coded, kernel_dtype, level_name
from dask_frf.table.schema import Schema

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_MOMENTS = {"datetime", "datetime64", "date"}
_DURATIONS = {"timedelta", "timedelta64"}


def _is_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _unmasked(values: Any) -> Any:
    """Masked entries as None, since pandas does not look at the mask of text."""
    return np.where(values.mask, None, values.data.astype(object)) if np.ma.is_masked(values) else values


def as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    return pd.DataFrame(X if _is_number(X.dtype) else _unmasked(X), copy=False)


def text_columns(frame: pd.DataFrame, declared: Collection[int]) -> list[int]:
    """The positions of the columns that can only be categorical."""
    found = []
    for position, dtype in enumerate(frame.dtypes):
        if _is_number(dtype) or position in declared:
            continue
        column = frame.iloc[:, position]
        kind = "string" if dtype.kind == "O" and column.empty and not _is_decimal(dtype) else types.infer_dtype(column)
        if kind.startswith("mixed") and kind not in _NUMBERS:
            raise TypeError(
                f"Column {column.name!r} mixes kinds of value: each argument must be a string or a real number "
                "throughout. Make its missing values NaN or None, or list it in categorical_features."
            )
        if kind == "complex":
            raise ValueError(f"Complex data not supported: column {column.name!r}. Give its parts as two columns.")
        if kind not in _NUMBERS | _MOMENTS | _DURATIONS:
            found.append(position)
    return found


def _is_decimal(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and types.is_numeric_dtype(dtype)


def numbers_of(values: Any, role: str) -> Array:
    """A column as float64 with NaN for missing. Times count in seconds, whatever their unit or zone."""
    column = pd.Series(_unmasked(values), copy=False)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    kind = types.infer_dtype(column)
    try:
        if kind in _MOMENTS:
            return _seconds(pd.DatetimeIndex(pd.to_datetime(column, utc=True)))
        if kind in _DURATIONS:
            return _seconds(pd.TimedeltaIndex(pd.to_timedelta(column)))
        if kind == "complex":
            raise ValueError("Complex data not supported")
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{role} must hold numbers, and does not: {error}") from error


def _seconds(times: Any) -> Array:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[times.unit]
    whole, part = np.divmod(times.asi8, per_second)
    return np.where(times.isna(), np.nan, whole + part / per_second)


def labels_of(values: Any) -> Coded:
    codes, distinct = pd.factorize(values if isinstance(values, np.ndarray) else values.array)
    distinct = np.asarray(distinct)
    if distinct.dtype == object and types.infer_dtype(distinct) not in ("string", "empty"):
        kind = types.infer_dtype(distinct)
        if kind not in _NUMBERS - {"decimal"}:
            raise ValueError(f"Unknown label type: {kind}. Give y as all text, all whole numbers or all booleans.")
        distinct = np.array(distinct.tolist())
    if distinct.dtype.kind == "c":
        raise ValueError("Complex data not supported in y. Give text, whole numbers or booleans.")
    return Coded(codes, distinct)


def group_hashes(values: Any) -> Array | None:
    """A hash of each row's group, which depends on its value and not its dtype. None if any is missing."""
    codes, distinct = pd.factorize(values if isinstance(values, np.ndarray) else values.array)
    names = np.array(_level_names(distinct), object)
    return None if (codes < 0).any() else pd.util.hash_array(names, categorize=False)[codes]


def _level_names(distinct: Any) -> list[str]:
    return [str(each) if type(each) in (str, int) else level_name(each) for each in distinct.tolist()]


def features_of(X: Any, schema: Schema, set_aside: Collection[str]) -> tuple[Array, dict[int, list[str]]]:
    frame = as_frame(X)
    if schema.names and (names := tuple(frame.columns)) != schema.names and set(schema.names) <= set(names):
        frame = frame[list(schema.names)]
    elif frame.shape[1] > schema.n_features:
        frame = frame.drop(columns=list(set_aside))
    dtypes = frame.dtypes.tolist()
    plain = np.array([_is_number(dtype) for dtype in dtypes])
    plain[list(schema.categorical)] = False
    dtype = np.result_type(np.bool_, *{dtypes[j] for j in np.flatnonzero(plain)})
    if plain.all():
        return frame.to_numpy(kernel_dtype(dtype)), {}

    only_codes = (~plain).sum() == len(schema.categorical) and len(frame) < 2**24
    values = np.empty(frame.shape, kernel_dtype(np.result_type(dtype, "f4" if only_codes else "f8")), order="F")
    values[:, plain] = frame.iloc[:, plain].to_numpy(values.dtype)
    levels: dict[int, list[str]] = {j: [] for j in schema.categorical}
    for j in np.flatnonzero(~plain).tolist():
        if j in levels:
            values[:, j], distinct = pd.factorize(frame.iloc[:, j].array)
            levels[j] = _level_names(distinct)
        else:
            values[:, j] = numbers_of(frame.iloc[:, j], f"Column {schema.label(j)!r}")
    return values, levels
