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

if TYPE_CHECKING:
    import dask.dataframe as dd

PARTITION_BYTES = 32 * 2**20
TEXT_BYTES = 64  # A guess at the size of one text cell, for sizing partitions.


def rows_per_partition(row_bytes: float) -> int:
    return max(1, min(2**20, int(PARTITION_BYTES / max(row_bytes, 1))))


@dataclass(frozen=True)
class Parts:
    """A table that any process can read a part at a time."""

    read: Callable[[Any], pd.DataFrame]
    places: Sequence[Any]  # What `read` takes, for each part.
    meta: pd.DataFrame  # The columns and dtypes, with no rows.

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


def select(names: Iterable[str], columns: Collection[str] | None) -> list[str]:
    """The wanted columns that exist, in the file's order."""
    names = list(names)
    chosen = names if columns is None else [name for name in names if name in columns]
    if repeated := [name for name, count in Counter(chosen).items() if count > 1]:
        raise ValueError(f"More than one column is named {repeated[0]!r}. Rename one of them.")
    if not chosen:
        raise ValueError(f"None of the wanted columns is in the data, whose columns start with {names[:5]}.")
    return chosen


def check_same_columns(path: str, names: Iterable[str], first_path: str, first_names: Iterable[str]) -> None:
    if odd := sorted(set(names) ^ set(first_names)):
        raise ValueError(f"{path} and {first_path} have different columns: only one of them has {odd[:5]}.")


def to_pandas(table: pa.Table, nullable: Collection[str]) -> pd.DataFrame:
    """Integers and booleans with a gap in any partition must be nullable in all of them."""
    masked = [
        column.name
        for column in table.schema
        if column.name in nullable and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type))
    ]
    if not masked:
        return table.to_pandas(ignore_metadata=True, use_threads=False)
    plain = table.drop_columns(masked).to_pandas(ignore_metadata=True, use_threads=False)
    gapped = table.select(masked).to_pandas(ignore_metadata=True, use_threads=False, types_mapper=_masked_dtype)
    return pd.concat([plain, gapped], axis=1)[table.column_names]


def _masked_dtype(type: pa.DataType) -> Any:
    name = "boolean" if pa.types.is_boolean(type) else str(type).replace("uint", "UInt").replace("int", "Int")
    return pd.api.types.pandas_dtype(name)
