"""Read users' files as lazy frames, convert them to Zarr, and write predictions."""

from dask_frf.files.options import ReadOptions
from dask_frf.files.read import column_names, is_read_by, read_parts, read_table
from dask_frf.files.write import convert, output_format, write_table

__all__ = [
    "ReadOptions",
    "column_names",
    "convert",
    "is_read_by",
    "output_format",
    "read_parts",
    "read_table",
    "write_table",
]
