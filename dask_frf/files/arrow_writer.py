"""Write the partitions of a frame to one stream, as Parquet or CSV."""

from collections.abc import Iterable, Iterator
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq


def arrow_tables(parts: Iterable[pd.DataFrame], meta: pd.DataFrame) -> Iterator[pa.Table]:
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


def write_parquet(tables: Iterator[pa.Table], stream: IO[bytes]) -> None:
    first = next(tables)
    with pq.ParquetWriter(stream, first.schema, write_page_checksum=True) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_csv(tables: Iterator[pa.Table], stream: IO[bytes]) -> None:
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
