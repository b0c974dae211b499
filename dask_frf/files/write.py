"""Write a lazy frame to one Parquet file, one CSV file or a converted table."""

from contextlib import AbstractContextManager, closing, nullcontext
from typing import IO, TYPE_CHECKING, Any

import pandas as pd
from fsspec.compression import compr
from fsspec.utils import infer_compression

from dask_frf.files.arrow.write import arrow_tables, write_csv, write_parquet
from dask_frf.files.columns import select_columns
from dask_frf.files.fetch import compute_in_batches, compute_together
from dask_frf.files.parts import Parts
from dask_frf.files.source import format_suffix, split_location
from dask_frf.files.zarr.write import write_zarr
from dask_frf.runtime.current_runner import current_runner
from dask_frf.runtime.dask_internals import meta_of
from dask_frf.runtime.runner import Runner
from dask_frf.storage.folder import Folder
from dask_frf.storage.replace import replacing_file

if TYPE_CHECKING:
    import dask.dataframe as dd


def convert(
    table: "Parts | dd.DataFrame",
    output: str,
    storage_options: dict[str, Any] | None = None,
    runner: Runner | None = None,
) -> int:
    """Write `table` as a converted table, and return its number of rows."""
    if isinstance(table, Parts) and table.lossy:  # A key such as 007 must still reach the predictions.
        table = table.with_originals(sorted(table.lossy))
    meta = table.meta if isinstance(table, Parts) else meta_of(table)
    _check_column_names(meta)
    destination = _destination(output, storage_options)
    return write_zarr(compute_in_batches(table.to_delayed(), runner or current_runner()), meta, destination)


def output_format(output: str) -> tuple[str, str | None]:
    """Return the suffix and the compression of an output's name, and refuse one that `write_table` cannot write."""
    name = str(output).rstrip("/")
    suffix = format_suffix(name)
    compression = infer_compression(name)
    if suffix != ".csv" and (compression or suffix not in (".parquet", ".zarr")):
        raise ValueError(f"--output must end in .parquet, .csv, .csv.gz or .zarr, and {output} does not.")
    return suffix, compression


def write_table(
    frame: "dd.DataFrame", output: str, storage_options: dict[str, Any] | None = None, runner: Runner | None = None
) -> None:
    """Compute `frame` once and write its rows in order, in the format that the suffix of `output` names."""
    suffix, compression = output_format(output)
    meta = meta_of(frame)
    _check_column_names(meta)
    destination = _destination(output, storage_options)
    with closing(compute_together(frame.to_delayed(), runner or current_runner())) as parts:
        if suffix == ".zarr":
            write_zarr(parts, meta, destination)
            return
        write = write_csv if suffix == ".csv" else write_parquet
        with replacing_file(destination) as file, _compressing(file, compression) as stream:
            write(arrow_tables(parts, meta), stream)


def _check_column_names(meta: pd.DataFrame) -> None:
    names = select_columns(meta.columns, None)  # This refuses a name that occurs twice.
    if not all(isinstance(name, str) for name in names):
        raise ValueError("Column names must be text.")


def _destination(output: str, storage_options: dict[str, Any] | None) -> Folder:
    return Folder(*split_location(output, storage_options)).resolved()


def _compressing(file: IO[bytes], compression: str | None) -> AbstractContextManager[IO[bytes]]:
    return compr[compression](file, mode="w") if compression else nullcontext(file)
