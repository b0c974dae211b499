"""Read pandas columns: text, categories, dates, and nullable or Arrow dtypes."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from dask_frf.kernels.layouts import Array
from dask_frf.table.block import Block, category_name, hashes_of, kernel_dtype
from dask_frf.table.schema import DATES, DURATIONS, NUMBERS, TEXT, Kinds, Schema, some

_KINDS = {  # by pandas's words for them. Any other value can only be a level, as text is
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal", "boolean", "complex"], NUMBERS),
    **dict.fromkeys(["datetime", "datetime64", "date", "period"], DATES),
    **dict.fromkeys(["timedelta", "timedelta64", "time"], DURATIONS),
}
NESTED = "other objects"
# The text dtype that pandas 3 calls "str". To pandas 2 that name means NumPy's text, which has no missing value.
TEXT_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)


def text_dtype(type: pa.DataType) -> pd.StringDtype | None:
    """Tell Arrow's `to_pandas` which dtype text gets. Other types keep their default."""
    return TEXT_DTYPE if type in (pa.string(), pa.large_string(), pa.string_view()) else None


def _is_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _series(values: Any) -> pd.Series:
    if isinstance(values, np.ma.MaskedArray):
        return pd.Series(values.data).mask(np.ma.getmaskarray(values))
    return pd.Series(values, copy=False)


def as_frame(X: Any, columns: tuple[Any, ...] | None = None) -> pd.DataFrame:
    """The `columns` of a frame, in that order, or all those of an array."""
    if isinstance(X, np.ma.MaskedArray):  # pandas does not look at the mask of text
        return pd.DataFrame(X.data).mask(np.ma.getmaskarray(X))
    if not isinstance(X, pd.DataFrame):
        return pd.DataFrame(X, copy=False)
    if columns is None or tuple(X.columns) == columns:
        return X
    if absent := [label for label in columns if label not in X.columns]:
        raise ValueError(f"A partition of X lacks the columns {some(absent)}. Correct the meta that Dask was given.")
    return X[list(columns)]


def _present(column: pd.Series) -> pd.Series:
    """The values that are not missing. pandas 2 would leave eight bytes a row cached in the caller's own index."""
    column = column.copy(deep=False)
    column.index = pd.RangeIndex(len(column))
    return column.dropna()


def kinds_in(column: pd.Series) -> frozenset[str]:
    """What a column's values are, apart from the missing ones."""
    column = _present(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.cat.remove_unused_categories().cat.categories)
    if column.empty:
        return frozenset()
    inferred = types.infer_dtype(column)
    if inferred in _KINDS or inferred == "string":
        return frozenset([_KINDS.get(inferred, TEXT)])
    examples = {type(value): value for value in column}.values()
    return frozenset(_KINDS.get(types.infer_dtype([each]), TEXT) if _is_single(each) else NESTED for each in examples)


def _is_single(value: Any) -> bool:
    return types.is_hashable(value) and not types.is_list_like(value)


def object_kinds(X: Any) -> Kinds:
    """What is in the columns whose dtype does not tell."""
    frame = as_frame(X)
    dtypes = frame.dtypes if frame is X else [X.dtype] * X.shape[1]  # pandas makes its own guesses about an array
    return {j: kinds_in(frame.iloc[:, j]) for j, dtype in enumerate(dtypes) if types.is_object_dtype(dtype)}


def kinds_of_each(X: Any, columns: tuple[Any, ...] | None) -> list[frozenset[str]]:
    return [kinds_in(column) for _, column in as_frame(X, columns).items()]


def category_columns(frame: pd.DataFrame, objects: Kinds) -> tuple[set[int], set[int]]:
    """The positions of the columns that have a category dtype, and of those that hold text."""
    categories, text = set(), set()
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported: column {frame.columns[j]!r}. Give its parts as two columns.")
        if NESTED in objects.get(j, ()) or dtype.type in (list, dict):
            raise TypeError(
                f"Column {frame.columns[j]!r} holds lists or other objects, but each argument must be a string or a "
                "real number. Spread it over several columns, or drop it."
            )
        if isinstance(dtype, pd.CategoricalDtype | pd.IntervalDtype) or dtype.name.startswith("dictionary"):
            categories.add(j)
        elif TEXT in objects.get(j, ()) or issubclass(dtype.type, str | bytes):
            text.add(j)
    return categories, text


def numbers_of(values: Any, role: str) -> Array:
    """A column as float64 with NaN for missing. Times count in seconds, whatever their unit or zone."""
    column = _series(values)
    return _numbers(column, kinds_in(column), role)


def _numbers(column: pd.Series, kinds: frozenset[str], role: str) -> Array:
    numbers, present = np.full(len(column), np.nan), column.notna().to_numpy()
    column = _present(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype)
    inferred = types.infer_dtype(column)
    try:
        if kinds == {DATES}:
            moments = pd.PeriodIndex(column).to_timestamp() if inferred == "period" else column
            numbers[present] = _seconds(pd.DatetimeIndex(pd.to_datetime(moments, utc=True)))
        elif kinds == {DURATIONS}:
            spans = column.astype(str) if inferred == "time" else column
            numbers[present] = _seconds(pd.TimedeltaIndex(pd.to_timedelta(spans)))
        elif inferred == "complex":
            raise ValueError("Complex data not supported")
        elif kinds:
            numbers[present] = column.to_numpy(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{role} must hold either numbers or times, and does not ({error}). "
            "Convert it with pandas.to_numeric or pandas.to_datetime, and make its missing values NaN."
        ) from error
    return numbers


def _parsed_dates(column: pd.Series, label: str) -> pd.Series:
    dates = pd.to_datetime(column.astype(TEXT_DTYPE), format="ISO8601", utc=True, errors="coerce")
    if len(unread := column[dates.isna() & column.notna() & (column != "")]):
        raise ValueError(
            f"Column {label!r} holds dates as text, and {unread.iloc[0]!r} is not an ISO date such as 2024-12-31. "
            "Convert it with pandas.to_datetime. If its values are categories, list it in categorical_features."
        )
    return dates


def _seconds(times: Any) -> Array:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[times.unit]
    whole, part = np.divmod(times.asi8, per_second)
    return whole + part / per_second


def labels_of(values: Any) -> tuple[Array, Array]:
    codes, distinct = pd.factorize(values) if isinstance(values, np.ndarray) else values.array.factorize()
    distinct = np.asarray(distinct)
    if distinct.dtype == object and types.infer_dtype(distinct) not in ("string", "empty"):
        kind = types.infer_dtype(distinct)
        if _KINDS.get(kind) != NUMBERS or kind == "decimal":
            raise ValueError(f"Unknown label type: {kind}. Give y as all text, all whole numbers or all booleans.")
        distinct = np.array(distinct.tolist())
    if distinct.dtype.kind == "c":
        raise ValueError("Complex data not supported in y. Give text, whole numbers or booleans.")
    return codes, distinct


def group_hashes(values: Any) -> Array | None:
    """A hash of each row's group, which depends on its value and not its dtype. None if any is missing."""
    codes, distinct = pd.factorize(values) if isinstance(values, np.ndarray) else values.array.factorize()
    return None if (codes < 0).any() else hashes_of(_level_names(distinct))[codes]


def _level_names(distinct: Any) -> list[str]:
    return [str(each) if type(each) in (str, int) else category_name(each) for each in distinct.tolist()]


def features_of(frame: pd.DataFrame, schema: Schema) -> Block:
    dtypes = frame.dtypes.tolist()
    plain = np.array([_is_number(dtype) for dtype in dtypes])
    plain[list(schema.categorical)] = False
    dtype = np.result_type(np.bool_, *{dtypes[j] for j in np.flatnonzero(plain)})
    if plain.all():
        return Block(frame.to_numpy(kernel_dtype(dtype)), {})

    only_codes = (~plain).sum() == len(schema.categorical) and len(frame) < 2**24
    values = np.empty(frame.shape, kernel_dtype(np.result_type(dtype, "f4" if only_codes else "f8")), order="F")
    values[:, plain] = frame.iloc[:, plain].to_numpy(values.dtype)
    category_names: dict[int, list[str]] = {j: [] for j in schema.categorical}
    kinds: Kinds = {}
    for j in np.flatnonzero(~plain).tolist():
        column = frame.iloc[:, j]
        if j in category_names:
            values[:, j], distinct = column.array.factorize()
            category_names[j], kinds[j] = _level_names(distinct), kinds_in(pd.Series(distinct))
        else:
            held = kinds_in(column)
            if TEXT in held and j in schema.text_dates:
                column, held = _parsed_dates(column, schema.label(j)), frozenset([DATES])
            values[:, j] = _numbers(column, held, f"Column {schema.label(j)!r}")
            if held & {DATES, DURATIONS}:
                kinds[j] = held
    return Block(values, category_names, kinds=kinds)
