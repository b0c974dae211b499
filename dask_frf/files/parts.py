"""Every reader returns `Parts`: a table that is read a part at a time, with the same dtypes in each part."""

import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import pandas as pd
from dask.delayed import Delayed

from dask_frf.runtime.tasks import task

if TYPE_CHECKING:
    import dask.dataframe as dd

ORIGINAL_PREFIX = "__original__"
PARTITION_BYTES = 32 * 2**20
TEXT_BYTES = 64  # This guess at the size of one text cell serves to size partitions.
_MAX_PARTITION_ROWS = 2**20

# Reads the part at an *extent*, which says where some rows are stored. Each format has its own kind of extent.
ReadPart = Callable[[Any], pd.DataFrame]


def rows_per_partition(row_bytes: float) -> int:
    n_rows = int(PARTITION_BYTES / max(row_bytes, 1))
    return max(1, min(_MAX_PARTITION_ROWS, n_rows))


def original_name(name: str) -> str:
    """Return the name under which a frame holds a column's original."""
    return f"{ORIGINAL_PREFIX}{name}"


@dataclass(frozen=True)
class Parts:
    """A table that any process can read a part at a time.

    Its columns have the types that a forest takes. A column's *original* has the values and the type of the file.
    """

    read_part: ReadPart
    extents: Sequence[Any]  # one for each part
    meta: pd.DataFrame  # the columns and dtypes, with no rows
    lossy: Collection[str]  # the columns that have lost something of their originals, as 007 has when it is read as 7
    # Makes the same table with the originals of some columns added, each under its `original_name`.
    with_originals: Callable[[Sequence[str]], Parts]

    def without(self, names: Sequence[str]) -> Parts:
        """Return the same rows without some columns."""
        return Parts(
            read_part=partial(_read_without, self.read_part, names),
            extents=self.extents,
            meta=self.meta.drop(columns=names),
            lossy=set(self.lossy).difference(names),
            with_originals=lambda kept: self.with_originals(kept).without(names),
        )

    def to_delayed(self) -> list[Delayed]:
        return [task("read-table", partial(self.read_part, extent)) for extent in self.extents]

    def to_frame(self) -> "dd.DataFrame":
        import dask.dataframe as dd  # It brings dask.array and SciPy, which converting does not need.

        with dask.config.set({"dataframe.convert-string": False}):
            if not self.extents:
                return dd.from_pandas(self.meta, npartitions=1)
            # A path is no proof that a file is unchanged, so each reading gets keys of its own.
            read = partial(_read_with_token, self.read_part, uuid.uuid4().hex)
            return dd.from_map(read, self.extents, meta=self.meta, label="read-table", enforce_metadata=False)


def _read_with_token(read_part: ReadPart, _token: str, extent: object) -> pd.DataFrame:
    return read_part(extent)


def _read_without(read_part: ReadPart, names: Sequence[str], extent: object) -> pd.DataFrame:
    return read_part(extent).drop(columns=names)
