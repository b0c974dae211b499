"""Read a file, folder or glob with the reader of its format."""

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from fsspec.implementations.local import LocalFileSystem

from dask_frf.files.arff.read import arff_column_names, read_arff
from dask_frf.files.columns import select_columns
from dask_frf.files.csv.read import csv_column_names, read_csv
from dask_frf.files.hive import HiveKeys
from dask_frf.files.options import ReadOptions
from dask_frf.files.parquet.read import parquet_column_names, read_parquet
from dask_frf.files.parts import Parts
from dask_frf.files.source import Source, find_source, split_location
from dask_frf.files.zarr.read import read_zarr, zarr_column_names

if TYPE_CHECKING:
    import dask.dataframe as dd


class _FormatReader(NamedTuple):
    column_names: Callable[[Source, ReadOptions], list[str]]
    read: Callable[[Source, ReadOptions, Collection[str] | None], Parts]  # the given columns, or all for None


_READERS = {
    "csv": _FormatReader(csv_column_names, read_csv),
    "parquet": _FormatReader(parquet_column_names, read_parquet),
    "arff": _FormatReader(arff_column_names, read_arff),
    "zarr": _FormatReader(zarr_column_names, read_zarr),
}
DEFAULTS = ReadOptions()


def read_table(location: str, options: ReadOptions = DEFAULTS, columns: Iterable[str] | None = None) -> "dd.DataFrame":
    """Return a lazy frame of the file, folder or glob at `location`, with rows and columns in the files' order.

    `columns` keeps the named columns that exist. A CSV is streamed once here, to settle its types.
    """
    return read_parts(location, options, columns).to_frame()


def read_parts(location: str, options: ReadOptions = DEFAULTS, columns: Iterable[str] | None = None) -> Parts:
    """Do as `read_table`, but return `Parts`, which need no dask.dataframe and can give the columns' originals."""
    source = find_source(location, options)
    reader = _READERS[source.format]
    wanted = None if columns is None else set(columns)
    if not HiveKeys(source).names:
        return reader.read(source, options, wanted)
    stored = reader.column_names(source, options)
    keys = HiveKeys(source, stored)
    chosen = select_columns([*stored, *keys.names], wanted)
    if set(chosen).isdisjoint(stored):  # Only a column of the files can tell how many rows each key has.
        any_column = stored[:1]
        files = reader.read(source, replace(options, text_columns=any_column), any_column).without(any_column)
    else:
        files = reader.read(source, options, wanted)
    return keys.add_to(files, [name for name in chosen if name in keys.names], options)


def is_read_by(path: str, location: str, options: ReadOptions = DEFAULTS) -> bool:
    """Say whether `path` is one of the files, or the store, that `location` stands for."""
    source = find_source(location, options)
    fs, path = split_location(path, options.storage_options)
    if fs.protocol != source.fs.protocol:
        return False
    if isinstance(fs, LocalFileSystem):
        return os.path.realpath(path) in map(os.path.realpath, source.paths)
    return path in source.paths


def column_names(location: str, options: ReadOptions = DEFAULTS) -> list[str]:
    """Return the names of the columns, also of those that only some of the files have."""
    source = find_source(location, options)
    stored = _READERS[source.format].column_names(source, options)
    return [*stored, *HiveKeys(source, stored).names]
