"""Write the partitions of a frame to one stream, as Parquet or CSV."""

from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from dask_frf.files.arrow.casts import to_text
from dask_frf.files.arrow.types import value_type

_EXACT_FLOAT_LIMIT = 2.0**53  # A float holds every whole number below this.


def arrow_tables(parts: Iterable[pd.DataFrame], meta: pd.DataFrame) -> Iterator[pa.Table]:
    """Yield at least one table, all with one schema."""
    schema = None
    for part in parts:
        if len(part):
            table = pa.Table.from_pandas(part, preserve_index=False)
            if schema is None:
                schema = _output_schema(table, part)
            yield table.cast(schema)
    if schema is None:
        empty = pa.Table.from_pandas(meta, preserve_index=False)
        yield pa.Table.from_batches([], _output_schema(empty, meta))


def _output_schema(table: pa.Table, frame: pd.DataFrame) -> pa.Schema:
    """Choose the file's types. Categories become their values, since partitions may number them differently."""
    types = {}
    nullable = []
    for name, arrow_type, dtype in zip(table.column_names, table.schema.types, frame.dtypes, strict=True):
        if isinstance(dtype, pd.ArrowDtype):
            types[name] = dtype.pyarrow_dtype
            continue
        types[name] = pa.large_string() if pa.types.is_null(value_type(arrow_type)) else value_type(arrow_type)
        if dtype.kind in "iub" and not isinstance(dtype, np.dtype):
            nullable.append(name)
    # Without this metadata, pandas would read integers that have missing values as floats, and merge the long ones.
    metadata = pa.Schema.from_pandas(frame[nullable], preserve_index=False).metadata if nullable else None
    return pa.schema(types, metadata)


def write_parquet(tables: Iterator[pa.Table], stream: IO[bytes]) -> None:
    first = next(tables)
    with pq.ParquetWriter(stream, first.schema, write_page_checksum=True) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_csv(tables: Iterator[pa.Table], stream: IO[bytes]) -> None:
    for i, table in enumerate(tables):
        columns = [_csv_cells(column) for column in table.columns]
        if len(columns) == 1 and columns[0].null_count:  # Readers skip an empty line, but not "".
            columns = [columns[0].cast(pa.string()).fill_null("")]
        names = _escape_formulas(pa.array(table.column_names)).to_pylist()
        pyarrow.csv.write_csv(pa.table(columns, names=names), stream, pyarrow.csv.WriteOptions(include_header=i == 0))


def _csv_cells(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert the values that pyarrow's writer refuses, or writes in a way that a reader would not match."""
    if pa.types.is_floating(values.type):
        numbers = values.cast(pa.float64())
        is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), _EXACT_FLOAT_LIMIT))
        return numbers.cast(pa.int64()) if pc.all(is_whole).as_py() else values  # It would write an ID as 1.2e+10.
    if pa.types.is_primitive(values.type) and not (pa.types.is_duration(values.type) or pa.types.is_null(values.type)):
        return values
    return _escape_formulas(to_text(values))


def _escape_formulas(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Labels such as "-1" and "+" are safe."""
    is_sign_or_number = pc.match_substring_regex(text, r"^[-+]((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?$")
    return pc.if_else(is_sign_or_number, text, pc.replace_substring_regex(text, r"^(\s*[-+=@]|[\t\r\n])", r"'\1"))
