"""Write a lazy frame to one Parquet file, one CSV file or a converted table."""

from contextlib import AbstractContextManager, closing, nullcontext
from typing import IO, TYPE_CHECKING, Any

import pandas as pd
from fsspec.compression import compr
from fsspec.utils import infer_compression

from dask_frf.files.arrow_writer import arrow_tables, write_csv, write_parquet
from dask_frf.files.frames import Parts, select
from dask_frf.files.partitions import all_at_once, few_at_a_time
from dask_frf.files.source import locate, suffix
from dask_frf.files.zarr.replace import write_zarr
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
    destination = _destination(meta, output, storage_options)
    return write_zarr(few_at_a_time(table.to_delayed(), runner or current_runner()), meta, destination)


def output_format(output: str) -> tuple[str, str | None]:
    """The suffix and the compression of a name that `write_table` takes."""
    name = str(output).rstrip("/")
    kind, compression = suffix(name), infer_compression(name)
    if kind != ".csv" and (compression or kind not in (".parquet", ".zarr")):
        raise ValueError(f"--output must end in .parquet, .csv, .csv.gz or .zarr, and {output} does not.")
    return kind, compression


def write_table(
    frame: "dd.DataFrame", output: str, storage_options: dict[str, Any] | None = None, runner: Runner | None = None
) -> None:
    """Compute `frame` once and write its rows in order, in the format that the suffix of `output` names."""
    kind, compression = output_format(output)
    destination = _destination(meta_of(frame), output, storage_options)
    with closing(all_at_once(frame.to_delayed(), runner or current_runner())) as parts:
        if kind == ".zarr":
            write_zarr(parts, meta_of(frame), destination)
            return
        with replacing_file(destination) as file, _compressing(file, compression) as stream:
            (write_csv if kind == ".csv" else write_parquet)(arrow_tables(parts, meta_of(frame)), stream)


def _destination(meta: pd.DataFrame, output: str, options: dict[str, Any] | None) -> Folder:
    if not all(isinstance(name, str) for name in select(meta.columns, None)):
        raise ValueError("Column names must be text.")
    return Folder(*locate(output, options)).resolved()


def _compressing(file: IO[bytes], compression: str | None) -> AbstractContextManager[IO[bytes]]:
    return compr[compression](file, mode="w") if compression else nullcontext(file)
