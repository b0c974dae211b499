"""Write a lazy frame to one Parquet file, one CSV file or a converted table."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import IO, TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem
from fsspec.core import OpenFile
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from dask_frf.files.frames import Parts, select
from dask_frf.files.partitions import all_at_once, few_at_a_time
from dask_frf.files.source import locate, suffix
from dask_frf.files.zarr_writer import write_zarr
from dask_frf.runtime.runner import Runner, current_runner

if TYPE_CHECKING:
    import dask.dataframe as dd


def convert(
    table: "Parts | dd.DataFrame",
    output: str,
    storage_options: dict[str, Any] | None = None,
    runner: Runner | None = None,
) -> int:
    """Write `table` as a converted table, and return its number of rows."""
    meta = table.meta if isinstance(table, Parts) else table._meta
    fs, path = _destination(meta, output, storage_options)
    return write_zarr(few_at_a_time(table.to_delayed(), runner or current_runner()), meta, fs, path)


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
    fs, path = _destination(frame._meta, output, storage_options)
    with closing(all_at_once(frame.to_delayed(), runner or current_runner())) as parts:
        if kind == ".zarr":
            write_zarr(parts, frame._meta, fs, path)
            return
        if fs.isdir(path):
            raise ValueError(f"{path} is a folder. Choose another --output.")
        folder, _, name = path.rpartition("/")
        partial = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}.partial"
        try:
            with OpenFile(fs, partial, "wb", compression) as stream:
                (_write_csv if kind == ".csv" else _write_parquet)(_tables(parts, frame._meta), stream)
            fs.mv(partial, path)
        finally:
            if fs.exists(partial):
                fs.rm_file(partial)


def _destination(meta: pd.DataFrame, output: str, options: dict[str, Any] | None) -> tuple[AbstractFileSystem, str]:
    if not all(isinstance(name, str) for name in select(meta.columns, None)):
        raise ValueError("Column names must be text.")
    fs, path = locate(output, options)
    if isinstance(fs, LocalFileSystem):
        path = fs._strip_protocol(os.path.realpath(path))  # Replace what a link points to, not the link.
        fs.makedirs(fs._parent(path), exist_ok=True)
    return fs, path


def _tables(parts: Iterable[pd.DataFrame], meta: pd.DataFrame) -> Iterator[pa.Table]:
    """At least one table, all with one schema. Categories become their values, since partitions may code them apart."""
    schema = None
    for part in parts:
        if len(part):
            table = pa.Table.from_pandas(part, preserve_index=False)
            schema = schema or _plain_schema(table)
            yield table.cast(schema)
    if schema is None:
        yield _plain_schema(pa.Table.from_pandas(meta, preserve_index=False)).empty_table()


def _plain_schema(table: pa.Table) -> pa.Schema:
    types = {c.name: c.type.value_type if pa.types.is_dictionary(c.type) else c.type for c in table.schema}
    return pa.schema({name: pa.large_string() if pa.types.is_null(type) else type for name, type in types.items()})


def _write_parquet(tables: Iterator[pa.Table], stream: IO[bytes]) -> None:
    first = next(tables)
    with pq.ParquetWriter(stream, first.schema, write_page_checksum=True) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_csv(tables: Iterator[pa.Table], stream: IO[bytes]) -> None:
    for i, table in enumerate(tables):
        columns = [_defuse(c) if c.type in (pa.string(), pa.large_string()) else c for c in table.columns]
        if len(columns) == 1 and columns[0].null_count:  # Readers skip an empty line, but not "".
            columns = [columns[0].cast(pa.string()).fill_null("")]
        table = pa.table(columns, names=_defuse(pa.array(table.column_names)).to_pylist())
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(include_header=i == 0))


def _defuse(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula. A label such as "-1" is harmless."""
    is_number = pc.match_substring_regex(text, r"^-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    return pc.if_else(is_number, text, pc.replace_substring_regex(text, r"^(\s*[-+=@]|[\t\r\n])", r"'\1"))
