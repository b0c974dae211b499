"""Parquet files and hive-partitioned folders, cut by size whatever their row groups are."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from dask_frf.files.frames import TEXT_BYTES, Parts, check_same_columns, rows_per_partition, select, to_pandas
from dask_frf.files.options import ReadOptions
from dask_frf.files.source import Source


class Place(NamedTuple):
    path: str
    keys: dict[str, str | None]
    row_groups: list[int]
    start: int  # Counted from the first of the row groups.
    length: int


def names(source: Source, options: ReadOptions) -> list[str]:
    with _open(source.fs, source.paths[0]) as file:
        return _names(file, _hive_keys(source, source.paths[0]))


def read(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    chosen = select(names(source, options), columns)
    keys = {path: _hive_keys(source, path) for path in source.paths}
    key_types = {
        name: pa.string() if name in options.text_columns else _key_type([found.get(name) for found in keys.values()])
        for name in keys[source.paths[0]]
    }
    schema, nullable, places = None, set(), []
    for path in source.paths:
        with _open(source.fs, path) as file:
            check_same_columns(path, select(_names(file, keys[path]), columns), source.paths[0], chosen)
            types = {**key_types, **{column.name: column.type for column in file.schema_arrow}}
            own = pa.schema({name: _plain_type(name, types.get(name, pa.string())) for name in chosen})
            nullable |= _with_gaps(file, own) | {name for name, value in keys[path].items() if value is None}
            places += [Place(path, keys[path], *cut) for cut in _cuts(file.metadata, own)]
        try:
            schema = pa.unify_schemas([own if schema is None else schema, own], promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise ValueError(f"{path} has other column types than the files before it: {error}") from error
    schema = pa.schema({c.name: pa.float64() if pa.types.is_null(c.type) else c.type for c in schema or ()})
    meta = to_pandas(schema.empty_table(), nullable)
    return Parts(partial(_read_part, source.fs, schema, nullable), places, meta)


@contextmanager
def _open(fs: AbstractFileSystem, path: str) -> Iterator[pq.ParquetFile]:
    # Reading hops between columns, so a remote file's one read-ahead block would be fetched again at each hop.
    options, buffer = ({}, 2**16) if isinstance(fs, LocalFileSystem) else ({"cache_type": "none"}, 2**20)
    with fs.open(path, "rb", **options) as stream:
        try:
            # Without a buffer size, pyarrow loads each column of a row group whole.
            yield pq.ParquetFile(stream, buffer_size=buffer, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(f"{path} is damaged or is not Parquet (see --format): {error}") from error


def _names(file: pq.ParquetFile, keys: Collection[str]) -> list[str]:
    stored = [
        name for name in file.schema_arrow.names if not re.fullmatch(r"__(index_level_\d+|null_dask_index)__", name)
    ]
    return stored + [name for name in keys if name not in stored]


def _hive_keys(source: Source, path: str) -> dict[str, str | None]:
    pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", path.removeprefix(source.root))
    return {unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


def _key_type(values: list[str | None]) -> pa.DataType:
    for type in (pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us")):
        try:
            return pa.array(values, pa.string()).cast(type).type
        except pa.ArrowInvalid:
            continue
    return pa.string()


def _plain_type(name: str, type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(type):  # Each row group has a dictionary of its own.
        return _plain_type(name, type.value_type)
    if pa.types.is_nested(type) or isinstance(type, pa.BaseExtensionType):
        raise ValueError(f"Column {name!r} holds {type}, not numbers, dates or text. Drop it or flatten it.")
    if pa.types.is_decimal(type):
        return pa.int64() if type.scale == 0 and type.precision <= 18 else pa.float64()
    if pa.types.is_float16(type):
        return pa.float32()
    if pa.types.is_date(type):
        return pa.timestamp("us")
    is_kept = pa.types.is_primitive(type) or pa.types.is_null(type)
    return type if is_kept and not pa.types.is_time(type) else pa.large_string()


def _with_gaps(file: pq.ParquetFile, schema: pa.Schema) -> set[str]:
    """The integer and boolean columns that have a missing value."""
    gaps = {column.name for column in schema if pa.types.is_null(column.type)}
    exact = {column.name for column in schema if pa.types.is_integer(column.type) or column.type == pa.bool_()}
    metadata, leaves, uncounted = file.metadata, file.schema, []
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    for i in range(metadata.num_columns):
        leaf = leaves.column(i)
        if leaf.path in exact and leaf.max_definition_level:
            counts = [getattr(group.column(i).statistics, "null_count", None) for group in groups if group.num_rows]
            if any(counts):
                gaps.add(leaf.path)
            elif None in counts:
                uncounted.append(leaf.path)
    if uncounted:  # Worth a pass: nullable dtypes would make every later step slower.
        for batch in file.iter_batches(rows_per_partition(8 * len(uncounted)), columns=uncounted, use_threads=False):
            gaps.update(
                name for name, column in zip(batch.schema.names, batch.columns, strict=True) if column.null_count
            )
    return gaps


def _cuts(metadata: pq.FileMetaData, schema: pa.Schema) -> Iterator[tuple[list[int], int, int]]:
    """Join small row groups and split large ones."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    decoded = sum(max(1, c.type.bit_width // 8) if pa.types.is_primitive(c.type) else TEXT_BYTES for c in schema)
    stored = sum(group.total_byte_size for group in groups) / max(metadata.num_rows, 1)
    limit = rows_per_partition(max(decoded, stored))
    run: list[int] = []
    n_rows = 0
    for i, group in enumerate(groups):
        run.append(i)
        n_rows += group.num_rows
        if i + 1 == len(groups) or n_rows + groups[i + 1].num_rows > limit:
            yield from ((run, start, min(limit, n_rows - start)) for start in range(0, n_rows, limit))
            run, n_rows = [], 0


def _read_part(fs: AbstractFileSystem, schema: pa.Schema, nullable: set[str], place: Place) -> pd.DataFrame:
    batches, position, stop = [], 0, place.start + place.length
    with _open(fs, place.path) as file:
        present = set(file.schema_arrow.names)
        stored = [name for name in schema.names if name in present]
        for batch in file.iter_batches(max(1, place.length // 2 + 1024), place.row_groups, stored, use_threads=False):
            if position + len(batch) > place.start:
                first = max(place.start - position, 0)
                batches.append(batch.slice(first, stop - position - first))
            position += len(batch)
            if position >= stop:
                break
    table = pa.Table.from_batches(batches)
    arrays = []
    for column in schema:
        if column.name in present:
            values = table[column.name]
        else:
            values = pa.repeat(pa.scalar(place.keys[column.name], pa.string()), place.length)
        try:
            arrays.append(values if values.type == column.type else values.cast(column.type))
        except pa.ArrowInvalid as error:
            raise ValueError(f"Column {column.name!r} of {place.path} is not {column.type}: {error}") from error
    return to_pandas(pa.table(arrays, schema=schema), nullable)
