"""Send a location to the reader of its format."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from fsspec.implementations.local import LocalFileSystem

from dask_frf.files import hive
from dask_frf.files.arff import read as arff
from dask_frf.files.csv import read as csv
from dask_frf.files.frames import Parts, select
from dask_frf.files.options import ReadOptions
from dask_frf.files.parquet import read as parquet
from dask_frf.files.source import find, locate
from dask_frf.files.zarr import read as zarr_store

if TYPE_CHECKING:
    import dask.dataframe as dd

READERS = {"csv": csv, "parquet": parquet, "arff": arff, "zarr": zarr_store}
DEFAULTS = ReadOptions()


def read_table(location: str, options: ReadOptions = DEFAULTS, columns: Iterable[str] | None = None) -> "dd.DataFrame":
    """A lazy frame of the file, folder or glob at `location`, with rows and columns in the files' order.

    `columns` keeps the named columns that exist. A CSV is streamed once here, to settle its types.
    """
    return read_parts(location, options, columns).to_frame()


def read_parts(location: str, options: ReadOptions = DEFAULTS, columns: Iterable[str] | None = None) -> Parts:
    """What `read_table` makes its frame of."""
    source = find(location, options)
    reader, wanted = READERS[source.format], None if columns is None else set(columns)
    if not hive.Keys(source).names:
        return reader.read(source, options, wanted)
    stored = reader.names(source, options)
    keys = hive.Keys(source, stored)
    chosen = select([*stored, *keys.names], wanted)
    if set(chosen).isdisjoint(stored):  # Only a column of the files can tell how many rows each key has.
        files = reader.read(source, replace(options, text_columns=stored[:1]), stored[:1]).without(stored[:1])
    else:
        files = reader.read(source, options, wanted)
    return keys.add_to(files, [name for name in chosen if name in keys.names], options)


def is_read_by(path: str, location: str, options: ReadOptions = DEFAULTS) -> bool:
    """Whether `path` is one of the files or the store that `location` stands for."""
    source, (fs, path) = find(location, options), locate(path, options.storage_options)
    same = os.path.realpath if isinstance(fs, LocalFileSystem) else str
    return fs.protocol == source.fs.protocol and same(path) in map(same, source.paths)


def column_names(location: str, options: ReadOptions = DEFAULTS) -> list[str]:
    """The names of the columns, also of those that only some of the files have."""
    source = find(location, options)
    stored = READERS[source.format].names(source, options)
    return [*stored, *hive.Keys(source, stored).names]
