"""What all readers share: a table as a list of parts, with the same dtypes in each."""

import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from dask_frf.runtime.tasks import task
from dask_frf.table.frames import text_dtype

if TYPE_CHECKING:
    import dask.dataframe as dd

ORIGINAL = "__original__"
PARTITION_BYTES = 32 * 2**20
TEXT_BYTES = 64  # A guess at the size of one text cell, for sizing partitions.


def rows_per_partition(row_bytes: float) -> int:
    return max(1, min(2**20, int(PARTITION_BYTES / max(row_bytes, 1))))


@dataclass(frozen=True)
class Parts:
    """A table that any process can read a part at a time.

    Its columns have the types that a forest takes. A column's *original* has the values and the type of the file.
    """

    read: Callable[[Any], pd.DataFrame]
    places: Sequence[Any]  # What `read` takes, for each part.
    meta: pd.DataFrame  # The columns and dtypes, with no rows.
    lossy: Collection[str]  # The columns that have lost something of their originals, as 007 has when it is read as 7.
    # Makes the same table with the originals of some columns added, each under its `original_name`.
    with_originals: Callable[[Sequence[str]], "Parts"]

    def without(self, names: Sequence[str]) -> "Parts":
        return Parts(
            partial(_read_without, self.read, names),
            self.places,
            self.meta.drop(columns=names),
            set(self.lossy).difference(names),
            lambda kept: self.with_originals(kept).without(names),
        )

    def to_delayed(self) -> list[Delayed]:
        return [task("read-table", partial(self.read, place)) for place in self.places]

    def to_frame(self) -> "dd.DataFrame":
        import dask.dataframe as dd  # Here, as it brings dask.array and SciPy, which converting does not need.

        with dask.config.set({"dataframe.convert-string": False}):
            if not self.places:
                return dd.from_pandas(self.meta, npartitions=1)
            # A path is no proof that a file is unchanged, so each reading gets keys of its own.
            read = partial(_read, self.read, uuid.uuid4().hex)
            return dd.from_map(read, self.places, meta=self.meta, label="read-table", enforce_metadata=False)


def _read(read: Callable[[Any], pd.DataFrame], _token: str, place: Any) -> pd.DataFrame:
    return read(place)


def _read_without(read: Callable[[Any], pd.DataFrame], names: Sequence[str], place: Any) -> pd.DataFrame:
    return read(place).drop(columns=names)


def select(names: Iterable[str], columns: Collection[str] | None) -> list[str]:
    """The wanted columns that exist, in the file's order."""
    names = list(names)
    chosen = names if columns is None else [name for name in names if name in columns]
    if repeated := [name for name, count in Counter(chosen).items() if count > 1]:
        raise ValueError(f"More than one column is named {repeated[0]!r}. Rename one of them.")
    if not chosen:
        raise ValueError(f"None of the wanted columns is in the data, whose columns start with {names[:5]}.")
    return chosen


def check_has_columns(path: str, names: Iterable[str], other_path: str, other_names: Iterable[str]) -> None:
    """Later files may add columns. One that lacks a column may be of another table, or may have renamed it."""
    if absent := sorted(set(other_names).difference(names)):
        raise ValueError(
            f"{path} and {other_path} have different columns: only the latter has {absent[:5]}. "
            "Give all files the same columns, or leave those out (--drop)."
        )


def among(names: Iterable[str], columns: Collection[str] | None) -> list[str]:
    """Like `select`, for one of several files, which may have none of the wanted columns."""
    names, wanted = list(names), None if columns is None else set(columns)
    return [] if wanted is not None and wanted.isdisjoint(names) else select(names, wanted)


def all_names(names_of_each: Iterable[Sequence[str]]) -> list[str]:
    """The names of the first file's columns, and then those that only later files have."""
    names: list[str] = []
    for own in names_of_each:
        known = set(names)
        names += [name for name in own if name not in known]
    return names


def original_name(name: str) -> str:
    return f"{ORIGINAL}{name}"


def beside(frame: pd.DataFrame, originals: pa.Table, nullable: Collection[str] = ()) -> pd.DataFrame:
    """Add columns to a frame under their `original_name`, in dtypes that hold any value exactly."""
    if not originals.num_columns:
        return frame
    columns = {}
    for name, values in zip(originals.column_names, originals.columns, strict=True):
        is_masked = name in nullable and _is_exact(values.type)
        dtype = _extension_dtype(values.type) if is_masked else pd.ArrowDtype(values.type)
        columns[original_name(name)] = dtype.__from_arrow__(values)
    return pd.concat([frame, pd.DataFrame(columns, index=frame.index)], axis=1)


def _is_exact(type: pa.DataType) -> bool:
    """Whether NumPy's dtype for this type has no missing value."""
    return bool(pa.types.is_integer(type) or pa.types.is_boolean(type))


def to_pandas(table: pa.Table, nullable: Collection[str]) -> pd.DataFrame:
    """Integers and booleans with a gap in any partition must be nullable in all of them."""
    extended = [
        column.name
        for column in table.schema
        if pa.types.is_decimal(column.type) or (column.name in nullable and _is_exact(column.type))
    ]
    plain = table.drop_columns(extended).to_pandas(ignore_metadata=True, use_threads=False, types_mapper=text_dtype)
    if not extended:
        return plain
    others = table.select(extended).to_pandas(ignore_metadata=True, use_threads=False, types_mapper=_extension_dtype)
    return pd.concat([plain, others], axis=1)[table.column_names]


def _extension_dtype(type: pa.DataType) -> Any:
    if pa.types.is_decimal(type):
        return pd.ArrowDtype(type)
    name = "boolean" if pa.types.is_boolean(type) else str(type).replace("uint", "UInt").replace("int", "Int")
    return pd.api.types.pandas_dtype(name)
