"""Send a location to the reader of its format."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fsspec.implementations.local import LocalFileSystem

from dask_frf.files import arff, csv, parquet, zarr_store
from dask_frf.files.frames import Parts
from dask_frf.files.options import ReadOptions
from dask_frf.files.source import find, locate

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
    return READERS[source.format].read(source, options, None if columns is None else set(columns))


def is_read_by(path: str, location: str, options: ReadOptions = DEFAULTS) -> bool:
    """Whether `path` is one of the files or the store that `location` stands for."""
    source, (fs, path) = find(location, options), locate(path, options.storage_options)
    same = os.path.realpath if isinstance(fs, LocalFileSystem) else str
    return fs.protocol == source.fs.protocol and same(path) in map(same, source.paths)


def column_names(location: str, options: ReadOptions = DEFAULTS) -> list[str]:
    """The names of the columns, from the head of the first file."""
    source = find(location, options)
    return READERS[source.format].names(source, options)
