"""Read Parquet files in parts of about one size, whatever their row groups are."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from dask_frf.files.arrow.casts import to_plain
from dask_frf.files.arrow.to_pandas import add_originals, to_pandas
from dask_frf.files.arrow.types import FLOAT_DIGITS, is_bytes, is_integer_or_boolean, plain_type, value_type
from dask_frf.files.columns import check_has_columns, select_columns, select_if_any, union_of_names
from dask_frf.files.options import ReadOptions
from dask_frf.files.parquet.column_types import (
    fit_in_nanoseconds,
    int96_columns,
    long_integer_columns,
    nullable_columns,
)
from dask_frf.files.parts import TEXT_BYTES, Parts, rows_per_partition
from dask_frf.files.source import Source
from dask_frf.storage.errors import accessing, is_from_storage

_LOCAL_BUFFER_BYTES = 2**16
_REMOTE_BUFFER_BYTES = 2**20
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}  # pandas holds no views.


class _Extent(NamedTuple):
    path: str
    row_groups: list[int]
    start: int  # counted from the first of the row groups
    length: int


class _FileFacts(NamedTuple):
    """What the first look at the files has found. A run of files with one schema has it under its first path."""

    stored_schemas: dict[str, pa.Schema]
    plain_schemas: dict[str, pa.Schema]  # of the wanted columns
    nullable: set[str]
    long_integers: set[str]
    int96: set[str]
    extents: list[_Extent]


def parquet_column_names(source: Source, options: ReadOptions) -> list[str]:
    def names_in(path: str) -> list[str]:
        with _open(source.fs, path) as file:
            return _names_without_index(file.schema_arrow)

    return union_of_names(map(names_in, source.paths))


def read_parquet(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    """Look at every file's metadata, to choose one type for each column and to divide the rows into parts."""
    facts = _inspect_files(source, options, columns)
    stored_schemas = facts.stored_schemas.values()
    chosen = select_columns(union_of_names(map(_names_without_index, stored_schemas)), columns)
    unified = _unify(facts.plain_schemas)
    types = {}
    lossy = set()
    for name in chosen:
        plain = unified.field(name).type
        stored_types = [value_type(stored.field(name).type) for stored in stored_schemas if _has_column(stored, name)]
        if len(stored_types) < len(stored_schemas):
            facts.nullable.add(name)
        if name in facts.long_integers and plain == pa.int64():
            widest = max(filter(pa.types.is_decimal, stored_types), key=lambda decimal: decimal.precision)
            plain = pa.large_string() if name in options.text_columns else widest
        if any(_is_lossy(stored, plain) for stored in stored_types):
            lossy.add(name)
        types[name] = pa.float64() if pa.types.is_null(plain) else plain
    schema = pa.schema(types)

    def with_originals(kept: Sequence[str]) -> Parts:
        int96_unit = _int96_unit(source, facts.int96.intersection(kept))
        originals = _original_schema(facts, kept, int96_unit)
        nullable = facts.nullable | _nullable_in_any_file(source, originals)
        no_originals = pa.Table.from_batches([], originals)  # `Schema.empty_table` fails on lists of extension types.
        meta = add_originals(to_pandas(schema.empty_table(), nullable), no_originals, nullable)
        read_part = partial(_read_part, source.fs, schema, nullable, originals, int96_unit)
        return Parts(read_part, facts.extents, meta, lossy, with_originals)

    return with_originals(())


def _inspect_files(source: Source, options: ReadOptions, columns: Collection[str] | None) -> _FileFacts:
    facts = _FileFacts(
        stored_schemas={}, plain_schemas={}, nullable=set(), long_integers=set(), int96=set(), extents=[]
    )
    previous = None
    for path in source.paths:
        with _open(source.fs, path) as file:
            stored = file.schema_arrow
            if previous is None or stored != previous:
                plain = _plain_schema(stored, select_if_any(_names_without_index(stored), columns), options)
                facts.stored_schemas[path] = previous = stored
                facts.plain_schemas[path] = plain
            facts.nullable.update(nullable_columns(file, plain))
            facts.long_integers.update(long_integer_columns(file, plain))
            facts.int96.update(int96_columns(file))
            facts.extents.extend(_divide_rows(path, file.metadata, plain))
    return facts


@contextmanager
def _open(fs: AbstractFileSystem, path: str, int96_unit: str = "us") -> Iterator[pq.ParquetFile]:
    """Open a file. Spark's INT96 times are in microseconds by default, since nanoseconds wrap outside 1677 to 2262."""
    is_local = isinstance(fs, LocalFileSystem)
    # Reading hops between columns, so what a remote file has read ahead would be fetched again at each hop.
    caching = {} if is_local else {"cache_type": "none"}
    with accessing(path), fs.open(path, "rb", **caching) as stream:
        try:
            yield pq.ParquetFile(
                stream,
                # Without a buffer, pyarrow loads each column of a row group whole.
                buffer_size=_LOCAL_BUFFER_BYTES if is_local else _REMOTE_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )
        except (pa.ArrowInvalid, OSError) as error:
            if is_from_storage(error):
                raise
            raise ValueError(f"{path} is damaged or is not Parquet (see --format): {error}") from error


def _names_without_index(stored: pa.Schema) -> list[str]:
    return [name for name in stored.names if not re.fullmatch(r"__(index_level_\d+|null_dask_index)__", name)]


def _plain_schema(stored: pa.Schema, chosen: list[str], options: ReadOptions) -> pa.Schema:
    types = {}
    for name in chosen:
        stored_type = stored.field(name).type
        if pa.types.is_time(stored_type) and name in options.text_columns:
            types[name] = pa.large_string()
        else:
            types[name] = plain_type(name, stored_type)
    return pa.schema(types)


def _has_column(schema: pa.Schema, name: str) -> bool:
    return bool(schema.get_all_field_indices(name))


def _is_lossy(stored: pa.DataType, plain: pa.DataType) -> bool:
    is_long_decimal = pa.types.is_decimal(stored) and stored.precision > FLOAT_DIGITS
    return is_bytes(stored) or (is_long_decimal and plain == pa.float64())


def _unify(schemas: dict[str, pa.Schema]) -> pa.Schema:
    """Return a schema that holds the values of every file. Each must have the first one's columns."""
    first_path = next(iter(schemas))
    unified = schemas[first_path]
    for path, schema in schemas.items():
        check_has_columns(path, schema.names, first_path, schemas[first_path].names)
        try:
            unified = pa.unify_schemas([unified, schema], promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise ValueError(f"{path} has other column types than the files before it: {error}") from error
    return unified


def _int96_unit(source: Source, columns: set[str]) -> str:
    """Choose nanoseconds, which INT96 times can have, unless a time in one of the `columns` would wrap."""
    if not columns:
        return "us"
    for path in source.paths:
        with _open(source.fs, path) as file:
            if not fit_in_nanoseconds(file, columns & int96_columns(file)):
                return "us"
    return "ns"


def _original_schema(facts: _FileFacts, kept: Sequence[str], int96_unit: str) -> pa.Schema:
    """Return the types in which the files store the `kept` columns."""

    def original_type(column: pa.Field) -> pa.DataType:
        if column.name in facts.int96 and column.type == pa.timestamp("us"):
            return pa.timestamp(int96_unit)
        return _WITHOUT_VIEWS.get(column.type, column.type)

    types_by_path = {
        path: {name: original_type(stored.field(name)) for name in select_if_any(stored.names, kept)}
        for path, stored in facts.stored_schemas.items()
    }
    for name in kept:
        holders = [types for types in types_by_path.values() if name in types]
        if len({types[name] for types in holders}) > 1:  # Some of the files may have a dictionary, and others not.
            for types in holders:
                types[name] = value_type(types[name])
    return _unify({path: pa.schema(types) for path, types in types_by_path.items()})


def _nullable_in_any_file(source: Source, schema: pa.Schema) -> set[str]:
    """Name the integer and boolean columns that have a missing value in some file, or that some file lacks."""
    nullable: set[str] = set()
    if any(map(is_integer_or_boolean, schema.types)):
        for path in source.paths:
            with _open(source.fs, path) as file:
                nullable |= nullable_columns(file, schema)
                nullable |= set(schema.names).difference(file.schema_arrow.names)
    return nullable


def _divide_rows(path: str, metadata: pq.FileMetaData, schema: pa.Schema) -> Iterator[_Extent]:
    """Divide a file into parts, by joining small row groups and splitting large ones."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    decoded_row_bytes = sum(map(_cell_bytes, schema.types))
    stored_row_bytes = sum(group.total_byte_size for group in groups) / max(metadata.num_rows, 1)
    max_rows = rows_per_partition(max(decoded_row_bytes, stored_row_bytes))
    run: list[int] = []
    n_rows = 0
    for i, group in enumerate(groups):
        run.append(i)
        n_rows += group.num_rows
        if i + 1 == len(groups) or n_rows + groups[i + 1].num_rows > max_rows:
            for start in range(0, n_rows, max_rows):
                yield _Extent(path, run, start, min(max_rows, n_rows - start))
            run = []
            n_rows = 0


def _cell_bytes(plain: pa.DataType) -> int:
    return max(1, plain.bit_width // 8) if pa.types.is_primitive(plain) else TEXT_BYTES


def _read_part(
    fs: AbstractFileSystem,
    schema: pa.Schema,
    nullable: set[str],
    originals: pa.Schema,
    int96_unit: str,
    extent: _Extent,
) -> pd.DataFrame:
    frame = to_pandas(_read_columns(fs, extent, schema, "us"), nullable)
    if not originals.names:
        return frame
    return add_originals(frame, _read_columns(fs, extent, originals, int96_unit), nullable)


def _read_columns(fs: AbstractFileSystem, extent: _Extent, schema: pa.Schema, int96_unit: str) -> pa.Table:
    """Read a part's columns in the types of `schema`. One that the file lacks has only missing values."""
    with _open(fs, extent.path, int96_unit) as file:
        batches = list(_read_batches(file, extent, schema))
    table = pa.Table.from_batches(batches)
    arrays = []
    for column in schema:
        if not _has_column(table.schema, column.name):
            arrays.append(pa.nulls(extent.length, column.type))
            continue
        values = table[column.name]
        try:
            arrays.append(values if values.type == column.type else to_plain(values, column.type))
        except pa.ArrowInvalid as error:
            raise ValueError(f"Column {column.name!r} of {extent.path} is not {column.type}: {error}") from error
    return pa.table(arrays, schema=schema)


def _read_batches(file: pq.ParquetFile, extent: _Extent, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yield the rows of an extent. A row group can be read only from its start, so those before them are dropped."""
    present = select_if_any(file.schema_arrow.names, schema.names)
    batch_rows = extent.length // 2 + 1024
    # pyarrow cannot read a nested column's dictionaries across row groups.
    is_nested = any(map(pa.types.is_nested, schema.types))
    runs = [[group] for group in extent.row_groups] if is_nested else [extent.row_groups]
    position = 0
    stop = extent.start + extent.length
    for run in runs:
        for batch in file.iter_batches(batch_rows, run, present, use_threads=False):
            if position + len(batch) > extent.start:
                first = max(extent.start - position, 0)
                yield batch.slice(first, stop - position - first)
            position += len(batch)
            if position >= stop:
                return
