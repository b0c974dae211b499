"""Read Hive partitioning, in which a folder named `key=value` adds a column to the files below it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from dask_frf.files.arrow.to_pandas import add_originals, to_pandas
from dask_frf.files.arrow.types import LONG_INTEGER
from dask_frf.files.columns import check_has_columns, union_of_names
from dask_frf.files.options import ReadOptions
from dask_frf.files.parts import Parts, ReadPart
from dask_frf.files.source import Source
from dask_frf.table.dates import DATE_LIKE

_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"


class HiveKeys:
    """The keys of a source's files. A key that is also among the files' `stored` columns is read from the files."""

    def __init__(self, source: Source, stored: Collection[str] = ()) -> None:
        self.by_path = {path: _parse_keys(path.removeprefix(source.root)) for path in source.paths}
        names = union_of_names(list(keys) for keys in self.by_path.values())
        self.names = [name for name in names if name not in stored]

    def add_to(self, parts: Parts, names: list[str], options: ReadOptions) -> Parts:
        """Add the keys `names` as columns to a table, each of whose extents has a `path`."""
        text = {name: self._as_text(name) for name in names}
        typed = {name: keys if name in options.text_columns else _infer_type(name, keys) for name, keys in text.items()}
        lossy = {*parts.lossy, *(name for name in names if typed[name].cast(pa.string()) != text[name])}
        file_numbers = {path: i for i, path in enumerate(self.by_path)}
        if names:
            by_file = to_pandas(pa.table(typed), nullable=[name for name in names if text[name].null_count])
        else:
            by_file = pd.DataFrame(index=range(len(file_numbers)))

        def with_originals(kept: Sequence[str]) -> Parts:
            files = parts.with_originals([name for name in kept if name not in self.names])
            originals = {name: self._original(name) for name in kept if name in self.names}
            nullable = [name for name, values in originals.items() if values.null_count]
            keys = add_originals(by_file, pa.table(originals), nullable)
            return Parts(
                read_part=partial(_read_with_keys, files.read_part, keys),
                extents=[(extent, file_numbers[extent.path]) for extent in files.extents],
                meta=pd.concat([files.meta, keys.iloc[:0]], axis=1),
                lossy=lossy,
                with_originals=with_originals,
            )

        return with_originals(())

    def _as_text(self, name: str) -> pa.Array:
        """Return a key's value for each file, and refuse a file that has none."""
        first_path = next(path for path, keys in self.by_path.items() if name in keys)
        for path, keys in self.by_path.items():
            check_has_columns(path, keys, first_path, [name])
        return pa.array([keys[name] for keys in self.by_path.values()], pa.string())

    def _original(self, name: str) -> pa.Array:
        """Return a key in the first type that prints as the folders' names do, since those have no type."""
        text = self._as_text(name)
        for arrow_type in (pa.int64(), pa.date32(), pa.bool_()):
            with suppress(pa.ArrowInvalid):
                if text.cast(arrow_type).cast(pa.string()) == text:
                    return text.cast(arrow_type)
        return text


def _parse_keys(path: str) -> dict[str, str | None]:
    pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", path)
    return {unquote(name): None if value == _MISSING_KEY else unquote(value) for name, value in pairs}


def _infer_type(name: str, text: pa.Array) -> pa.Array:
    """Cast a key's values to numbers, booleans or times, if all of them can be."""
    present = text.drop_null().to_pylist()
    is_whole = all(re.fullmatch(r"-?\d+", key) for key in present)
    number_types = (pa.int64(), LONG_INTEGER) if is_whole else (pa.float64(),)
    for arrow_type in (*number_types, pa.bool_(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            return text.cast(arrow_type)
    dates = [key for key in present if re.match(DATE_LIKE, key)]
    if 2 * len(dates) <= len(present):
        return text
    with suppress(ValueError):
        return pa.array(pd.to_datetime(text.to_pylist(), format="%Y-%m"), pa.timestamp("us"))
    raise ValueError(
        f"The folders named {name}=... hold dates such as {dates[0]!r}, but not all in one ISO form. "
        f"Name them as 2024-01-31 or 2024-01, or pass --categorical {name!r} to read them as text."
    )


def _read_with_keys(read_part: ReadPart, keys: pd.DataFrame, extent: tuple[object, int]) -> pd.DataFrame:
    """Read a part, and repeat its file's row of `keys` beside it."""
    file_extent, file_number = extent
    frame = read_part(file_extent)
    repeated = keys.take(np.full(len(frame), file_number)).set_axis(frame.index)
    return pd.concat([frame, repeated], axis=1)
