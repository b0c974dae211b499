"""Users' files: read them as lazy frames, convert them to Zarr, and write predictions."""

from .options import ReadOptions
from .read import column_names, read_table
from .write import convert, write_table

__all__ = ["ReadOptions", "column_names", "convert", "read_table", "write_table"]
