"""Write the partitions of a frame to one stream, as Parquet or CSV."""

from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from dask_frf.files.arrow_types import to_text, value_type


def arrow_tables(parts: Iterable[pd.DataFrame], meta: pd.DataFrame) -> Iterator[pa.Table]:
    """At least one table, all with one schema. Categories become their values, since partitions may code them apart."""
    schema = None
    for part in parts:
        if len(part):
            table = pa.Table.from_pandas(part, preserve_index=False)
            schema = _output_schema(table, part) if schema is None else schema
            yield table.cast(schema)
    if schema is None:
        yield pa.Table.from_batches([], _output_schema(pa.Table.from_pandas(meta, preserve_index=False), meta))


def _output_schema(table: pa.Table, frame: pd.DataFrame) -> pa.Schema:
    types, nullable = {}, []
    for name, type, dtype in zip(table.column_names, table.schema.types, frame.dtypes, strict=True):
        if isinstance(dtype, pd.ArrowDtype):
            types[name] = dtype.pyarrow_dtype
            continue
        types[name] = pa.large_string() if pa.types.is_null(value_type(type)) else value_type(type)
        if dtype.kind in "iub" and not isinstance(dtype, np.dtype):
            nullable.append(name)
    # Without this note, pandas would read integers that have gaps as floats, and merge the long ones.
    note = pa.Schema.from_pandas(frame[nullable], preserve_index=False).metadata if nullable else None
    return pa.schema(types, note)


def write_parquet(tables: Iterator[pa.Table], stream: IO[bytes]) -> None:
    first = next(tables)
    with pq.ParquetWriter(stream, first.schema, write_page_checksum=True) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_csv(tables: Iterator[pa.Table], stream: IO[bytes]) -> None:
    for i, table in enumerate(tables):
        columns = list(map(_cells, table.columns))
        if len(columns) == 1 and columns[0].null_count:  # Readers skip an empty line, but not "".
            columns = [columns[0].cast(pa.string()).fill_null("")]
        table = pa.table(columns, names=_defuse(pa.array(table.column_names)).to_pylist())
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(include_header=i == 0))


def _cells(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell the values that pyarrow's writer refuses, or writes in a way that a reader would not match."""
    type = values.type
    if pa.types.is_floating(type):
        numbers = values.cast(pa.float64())
        is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**53))
        return numbers.cast(pa.int64()) if pc.all(is_whole).as_py() else values  # It would write an ID as 1.2e+10.
    is_plain = pa.types.is_primitive(type) and not (pa.types.is_duration(type) or pa.types.is_null(type))
    return values if is_plain else _defuse(to_text(values))


def _defuse(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula. A label such as "-1" is harmless."""
    is_number = pc.match_substring_regex(text, r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    return pc.if_else(is_number, text, pc.replace_substring_regex(text, r"^(\s*[-+=@]|[\t\r\n])", r"'\1"))
