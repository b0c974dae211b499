"""Read pandas columns: text, categories, dates, and nullable or Arrow dtypes."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from dask_frf.kernels.layouts import Array
from dask_frf.table.block import MISSING_CODE, Block, category_name, hashes_of, kernel_dtype
from dask_frf.table.schema import DATES, DURATIONS, NUMBERS, TEXT, Kinds, Schema, first_few

# The kinds of value, by the answers of `infer_dtype`. Any other value can only be a category, as text is.
_KINDS = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal", "boolean", "complex"], NUMBERS),
    **dict.fromkeys(["datetime", "datetime64", "date", "period"], DATES),
    **dict.fromkeys(["timedelta", "timedelta64", "time"], DURATIONS),
}
_NESTED = "other objects"
_MAX_FLOAT32_CODE = 2**24  # Single precision holds every whole number up to this.
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# The text dtype that pandas 3 calls "str". To pandas 2 that name means NumPy's text, which has no missing value.
TEXT_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)


def text_dtype(arrow_type: pa.DataType) -> pd.StringDtype | None:
    """Tell Arrow's `to_pandas` which dtype text gets. Other types keep their default."""
    return TEXT_DTYPE if arrow_type in (pa.string(), pa.large_string(), pa.string_view()) else None


def _is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _as_series(values: Any) -> pd.Series:
    if isinstance(values, np.ma.MaskedArray):
        return pd.Series(values.data).mask(np.ma.getmaskarray(values))
    return pd.Series(values, copy=False)


def as_frame(X: Any, columns: tuple[Any, ...] | None = None) -> pd.DataFrame:
    """Return the `columns` of a frame in that order, or all those of an array."""
    if isinstance(X, np.ma.MaskedArray):  # pandas does not look at the mask of text.
        return pd.DataFrame(X.data).mask(np.ma.getmaskarray(X))
    if not isinstance(X, pd.DataFrame):
        return pd.DataFrame(X, copy=False)
    if columns is None or tuple(X.columns) == columns:
        return X
    if absent := [label for label in columns if label not in X.columns]:
        raise ValueError(
            f"A partition of X lacks the columns {first_few(absent)}. Correct the meta that Dask was given."
        )
    return X[list(columns)]


def _without_missing(column: pd.Series) -> pd.Series:
    """Drop the missing values. `dropna` alone, on pandas 2, would leave eight bytes a row in the caller's index."""
    column = column.copy(deep=False)
    column.index = pd.RangeIndex(len(column))
    return column.dropna()


def kinds_in(column: pd.Series) -> frozenset[str]:
    """Return the kinds of value in a column, apart from the missing ones."""
    column = _without_missing(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.cat.remove_unused_categories().cat.categories)
    if column.empty:
        return frozenset()
    inferred = types.infer_dtype(column)
    if inferred in _KINDS or inferred == "string":
        return frozenset([_KINDS.get(inferred, TEXT)])
    example_by_type = {type(value): value for value in column}
    return frozenset(map(_kind_of, example_by_type.values()))


def _kind_of(value: object) -> str:
    if not types.is_hashable(value) or types.is_list_like(value):
        return _NESTED
    return _KINDS.get(types.infer_dtype([value]), TEXT)


def object_kinds(X: Any) -> Kinds:
    """Return the kinds of value in the columns of Python objects, whose dtype does not tell."""
    frame = as_frame(X)
    dtypes = frame.dtypes if frame is X else [X.dtype] * X.shape[1]  # pandas guesses at an array's types.
    return {j: kinds_in(frame.iloc[:, j]) for j, dtype in enumerate(dtypes) if types.is_object_dtype(dtype)}


def kinds_of_each(X: Any, columns: tuple[Any, ...] | None) -> list[frozenset[str]]:
    return [kinds_in(column) for _, column in as_frame(X, columns).items()]


def find_categorical(frame: pd.DataFrame, objects: Kinds) -> tuple[set[int], set[int]]:
    """Return the positions of the columns that have a category dtype, and of those that hold text."""
    categories = set()
    text = set()
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported: column {frame.columns[j]!r}. Give its parts as two columns.")
        if _NESTED in objects.get(j, ()) or dtype.type in (list, dict):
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
    """Read a column as float64 with NaN for missing. Times count in seconds, whatever their unit or zone."""
    column = _as_series(values)
    return _to_numbers(column, kinds_in(column), role)


def _to_numbers(column: pd.Series, kinds: frozenset[str], description: str) -> Array:
    numbers = np.full(len(column), np.nan)
    present = column.notna().to_numpy()
    column = _without_missing(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype)
    inferred = types.infer_dtype(column)
    try:
        if kinds == {DATES}:
            moments = pd.PeriodIndex(column).to_timestamp() if inferred == "period" else column
            numbers[present] = _to_seconds(pd.DatetimeIndex(pd.to_datetime(moments, utc=True)))
        elif kinds == {DURATIONS}:
            durations = column.astype(str) if inferred == "time" else column
            numbers[present] = _to_seconds(pd.TimedeltaIndex(pd.to_timedelta(durations)))
        elif inferred == "complex":
            raise ValueError("Complex data not supported")
        elif kinds:
            numbers[present] = column.to_numpy(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{description} must hold either numbers or times, and does not ({error}). "
            "Convert it with pandas.to_numeric or pandas.to_datetime, and make its missing values NaN."
        ) from error
    return numbers


def _parse_dates(column: pd.Series, label: str) -> pd.Series:
    dates = pd.to_datetime(column.astype(TEXT_DTYPE), format="ISO8601", utc=True, errors="coerce")
    unread = column[dates.isna() & column.notna() & (column != "")]
    if len(unread):
        raise ValueError(
            f"Column {label!r} holds dates as text, and {unread.iloc[0]!r} is not an ISO date such as 2024-12-31. "
            "Convert it with pandas.to_datetime. If its values are categories, list it in categorical_features."
        )
    return dates


def _to_seconds(times: pd.DatetimeIndex | pd.TimedeltaIndex) -> Array:
    """Convert the whole seconds apart from the rest, so that one time gives one number whatever its unit."""
    per_second = _TICKS_PER_SECOND[times.unit]
    seconds, ticks = np.divmod(times.asi8, per_second)
    return seconds + ticks / per_second


def labels_of(values: Any) -> tuple[Array, Array]:
    """Return each row's position among the distinct labels, with MISSING_CODE for none, and those labels."""
    codes, distinct = _factorize(values)
    distinct = np.asarray(distinct)
    if distinct.dtype == object and types.infer_dtype(distinct) not in ("string", "empty"):
        inferred = types.infer_dtype(distinct)
        if _KINDS.get(inferred) != NUMBERS or inferred == "decimal":
            raise ValueError(f"Unknown label type: {inferred}. Give y as all text, all whole numbers or all booleans.")
        distinct = np.array(distinct.tolist())
    if distinct.dtype.kind == "c":
        raise ValueError("Complex data not supported in y. Give text, whole numbers or booleans.")
    return codes, distinct


def group_hashes(values: Any) -> Array | None:
    """Hash each row's group by its value, whatever its dtype. Return None if any is missing."""
    codes, distinct = _factorize(values)
    if (codes == MISSING_CODE).any():
        return None
    return hashes_of(_category_names(distinct))[codes]


def _factorize(values: Array | pd.Series) -> tuple[Array, Any]:
    codes, distinct = pd.factorize(values) if isinstance(values, np.ndarray) else values.array.factorize()
    return codes, distinct


def _category_names(distinct: Any) -> list[str]:
    # The commonest types skip `category_name`, which is slower and would give the same.
    return [str(each) if type(each) in (str, int) else category_name(each) for each in distinct.tolist()]


def read_features(frame: pd.DataFrame, schema: Schema) -> Block:
    """Convert a frame that has just the schema's features into a block with no y."""
    dtypes = frame.dtypes.tolist()
    is_plain = np.array([_is_numpy_number(dtype) for dtype in dtypes])
    is_plain[list(schema.categorical)] = False
    plain_dtype = np.result_type(np.bool_, *{dtypes[j] for j in np.flatnonzero(is_plain)})
    if is_plain.all():
        return Block(frame.to_numpy(kernel_dtype(plain_dtype)), {})

    others = np.flatnonzero(~is_plain).tolist()
    others_fit_float32 = len(others) == len(schema.categorical) and len(frame) < _MAX_FLOAT32_CODE
    dtype = kernel_dtype(np.result_type(plain_dtype, np.float32 if others_fit_float32 else np.float64))
    values = np.empty(frame.shape, dtype, order="F")
    values[:, is_plain] = frame.iloc[:, is_plain].to_numpy(dtype)

    category_names: dict[int, list[str]] = {j: [] for j in schema.categorical}
    kinds: Kinds = {}
    for j in others:
        column = frame.iloc[:, j]
        if j in category_names:
            values[:, j], distinct = _factorize(column)
            category_names[j] = _category_names(distinct)
            kinds[j] = kinds_in(pd.Series(distinct))
            continue
        column_kinds = kinds_in(column)
        if TEXT in column_kinds and j in schema.text_dates:
            column = _parse_dates(column, schema.label(j))
            column_kinds = frozenset([DATES])
        values[:, j] = _to_numbers(column, column_kinds, f"Column {schema.label(j)!r}")
        if column_kinds & {DATES, DURATIONS}:
            kinds[j] = column_kinds
    return Block(values, category_names, kinds=kinds)
