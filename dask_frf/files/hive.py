"""Folders named `key=value`, each of which adds a column to the files below it."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from dask_frf.files.arrow_types import LONG_INTEGER
from dask_frf.files.frames import Parts, all_names, beside, check_has_columns, to_pandas
from dask_frf.files.options import ReadOptions
from dask_frf.files.source import Source
from dask_frf.table.dates import DATE_LIKE


class Keys:
    """The keys of a source's files. A key that the files also hold as a column is read from them instead."""

    def __init__(self, source: Source, stored: Collection[str] = ()) -> None:
        self.of_path = {path: _keys_in(path.removeprefix(source.root)) for path in source.paths}
        self.names = [name for name in all_names(map(list, self.of_path.values())) if name not in stored]

    def add_to(self, parts: Parts, names: list[str], options: ReadOptions) -> Parts:
        """Add the keys `names` to a table, each of whose places has a `path`."""
        text = {name: self._text(name) for name in names}
        typed = {name: keys if name in options.text_columns else _typed(name, keys) for name, keys in text.items()}
        lossy = {*parts.lossy, *(name for name in names if typed[name].cast(pa.string()) != text[name])}
        numbers = {path: i for i, path in enumerate(self.of_path)}
        by_file = pd.DataFrame(index=range(len(numbers)))
        if names:
            by_file = to_pandas(pa.table(typed), [name for name in names if text[name].null_count])

        def with_originals(kept: Sequence[str]) -> Parts:
            inner = parts.with_originals([name for name in kept if name not in self.names])
            originals = {name: self._original(name) for name in kept if name in self.names}
            keys = beside(by_file, pa.table(originals), [name for name in originals if originals[name].null_count])
            places = [(place, numbers[place.path]) for place in inner.places]
            meta = pd.concat([inner.meta, keys.iloc[:0]], axis=1)
            return Parts(partial(_read, inner.read, keys), places, meta, lossy, with_originals)

        return with_originals(())

    def _text(self, name: str) -> pa.Array:
        first = next(path for path, keys in self.of_path.items() if name in keys)
        for path, keys in self.of_path.items():
            check_has_columns(path, keys, first, [name])
        return pa.array([keys[name] for keys in self.of_path.values()], pa.string())

    def _original(self, name: str) -> pa.Array:
        """A folder's name has no type, so a key gets the first type that spells it in the same way."""
        text = self._text(name)
        for type in (pa.int64(), pa.date32(), pa.bool_()):
            with suppress(pa.ArrowInvalid):
                if text.cast(type).cast(pa.string()) == text:
                    return text.cast(type)
        return text


def _keys_in(path: str) -> dict[str, str | None]:
    pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", path)
    return {unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


def _typed(name: str, text: pa.Array) -> pa.Array:
    present = text.drop_null().to_pylist()
    is_whole = all(re.fullmatch(r"-?\d+", key) for key in present)
    numbers = (pa.int64(), LONG_INTEGER) if is_whole else (pa.float64(),)
    for type in (*numbers, pa.bool_(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            return text.cast(type)
    dates = [key for key in present if re.match(DATE_LIKE, key)]
    if 2 * len(dates) <= len(present):
        return text
    with suppress(ValueError):
        return pa.array(pd.to_datetime(text.to_pylist(), format="%Y-%m"), pa.timestamp("us"))
    raise ValueError(
        f"The folders named {name}=... hold dates such as {dates[0]!r}, but not all in one ISO form. "
        f"Name them as 2024-01-31 or 2024-01, or pass --categorical {name!r} to read them as text."
    )


def _read(read: Callable[[Any], pd.DataFrame], keys: pd.DataFrame, place: tuple[Any, int]) -> pd.DataFrame:
    inner, file_number = place
    frame = read(inner)
    return pd.concat([frame, keys.take(np.full(len(frame), file_number)).set_axis(frame.index)], axis=1)
