"""Send a location to the reader of its format."""

from collections.abc import Iterable

import dask.dataframe as dd

from . import arff, csv, parquet, zarr_store
from .options import ReadOptions
from .source import find

READERS = {"csv": csv, "parquet": parquet, "arff": arff, "zarr": zarr_store}
DEFAULTS = ReadOptions()


def read_table(location: str, options: ReadOptions = DEFAULTS, columns: Iterable[str] | None = None) -> dd.DataFrame:
    """A lazy frame of the file, folder or glob at `location`, with rows and columns in the files' order.

    `columns` keeps the named columns that exist. A CSV is streamed once here, to settle its types.
    """
    source = find(location, options)
    return READERS[source.format].read(source, options, None if columns is None else set(columns))


def column_names(location: str, options: ReadOptions = DEFAULTS) -> list[str]:
    """The names of the columns, from the head of the first file."""
    source = find(location, options)
    return READERS[source.format].names(source, options)
