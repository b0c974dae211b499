"""Parquet files, cut by size whatever their row groups are."""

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

from dask_frf.files.arrow_types import FLOAT_DIGITS, is_bytes, plain_type, to_plain, value_type
from dask_frf.files.frames import (
    TEXT_BYTES,
    Parts,
    all_names,
    among,
    beside,
    check_has_columns,
    rows_per_partition,
    select,
    to_pandas,
)
from dask_frf.files.options import ReadOptions
from dask_frf.files.parquet.column_types import fit_in_nanoseconds, int96_columns, too_long, with_gaps
from dask_frf.files.source import Source
from dask_frf.storage.errors import accessing, is_from_storage


class Place(NamedTuple):
    path: str
    row_groups: list[int]
    start: int  # Counted from the first of the row groups.
    length: int


def names(source: Source, options: ReadOptions) -> list[str]:
    def of_each() -> Iterator[list[str]]:
        for path in source.paths:
            with _open(source.fs, path) as file:
                yield _names(file.schema_arrow)

    return all_names(of_each())


def read(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    layouts: dict[str, pa.Schema] = {}  # Each run of files with one schema, by its first path.
    plains: dict[str, pa.Schema] = {}
    nullable, long, int96, places = set(), set(), set(), []
    for path in source.paths:
        with _open(source.fs, path) as file:
            stored = file.schema_arrow
            if not layouts or stored != next(reversed(layouts.values())):
                layouts[path] = stored
                plain = plains[path] = _plain_schema(stored, among(_names(stored), columns), options)
            nullable |= with_gaps(file, plain)
            long |= too_long(file, plain)
            int96 |= int96_columns(file)
            places += [Place(path, *cut) for cut in _cuts(file.metadata, plain)]
    chosen = select(all_names(map(_names, layouts.values())), columns)
    unified, types, lossy = _unify(plains), {}, set()
    for name in chosen:
        type = unified.field(name).type
        own_types = [value_type(stored.field(name).type) for stored in layouts.values() if _has(stored, name)]
        if len(own_types) < len(layouts):
            nullable.add(name)
        if name in long and type == pa.int64():
            widest = max(filter(pa.types.is_decimal, own_types), key=lambda decimal: decimal.precision)
            type = pa.large_string() if name in options.text_columns else widest
        if any(_is_lossy(own_type, type) for own_type in own_types):
            lossy.add(name)
        types[name] = pa.float64() if pa.types.is_null(type) else type
    schema = pa.schema(types)

    def with_originals(kept: Sequence[str]) -> Parts:
        unit = _int96_unit(source, int96.intersection(kept))
        originals = _originals(layouts, kept, dict.fromkeys(int96, pa.timestamp(unit)))
        gaps = nullable | _gaps(source, originals)
        meta = beside(to_pandas(schema.empty_table(), gaps), _empty(originals), gaps)
        return Parts(partial(_read_part, source.fs, schema, gaps, originals, unit), places, meta, lossy, with_originals)

    return with_originals(())


@contextmanager
def _open(fs: AbstractFileSystem, path: str, int96_unit: str = "us") -> Iterator[pq.ParquetFile]:
    """Spark's INT96 times are read in microseconds, since nanoseconds wrap outside the years 1677 to 2262."""
    # Reading hops between columns, so a remote file's one read-ahead block would be fetched again at each hop.
    options, buffer = ({}, 2**16) if isinstance(fs, LocalFileSystem) else ({"cache_type": "none"}, 2**20)
    with accessing(path), fs.open(path, "rb", **options) as stream:
        try:
            yield pq.ParquetFile(
                stream,
                buffer_size=buffer,  # Without one, pyarrow loads each column of a row group whole.
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )
        except (pa.ArrowInvalid, OSError) as error:
            if is_from_storage(error):
                raise
            raise ValueError(f"{path} is damaged or is not Parquet (see --format): {error}") from error


def _names(stored: pa.Schema) -> list[str]:
    return [name for name in stored.names if not re.fullmatch(r"__(index_level_\d+|null_dask_index)__", name)]


def _plain_schema(stored: pa.Schema, chosen: list[str], options: ReadOptions) -> pa.Schema:
    types = {name: stored.field(name).type for name in chosen}
    clocks = {name for name in options.text_columns if name in types and pa.types.is_time(types[name])}
    return pa.schema({name: pa.large_string() if name in clocks else plain_type(name, types[name]) for name in chosen})


def _has(schema: pa.Schema, name: str) -> bool:
    return bool(schema.get_all_field_indices(name))


def _is_lossy(stored: pa.DataType, plain: pa.DataType) -> bool:
    is_long_decimal = pa.types.is_decimal(stored) and stored.precision > FLOAT_DIGITS
    return is_bytes(stored) or (is_long_decimal and plain == pa.float64())


def _unify(schemas: dict[str, pa.Schema]) -> pa.Schema:
    first, unified = next(iter(schemas.items()))
    for path, schema in schemas.items():
        check_has_columns(path, schema.names, first, schemas[first].names)
        try:
            unified = pa.unify_schemas([unified, schema], promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise ValueError(f"{path} has other column types than the files before it: {error}") from error
    return unified


def _int96_unit(source: Source, columns: set[str]) -> str:
    """Nanoseconds, which INT96 times can have, unless one of them would wrap."""
    if not columns:
        return "us"
    for path in source.paths:
        with _open(source.fs, path) as file:
            if not fit_in_nanoseconds(file, columns & int96_columns(file)):
                return "us"
    return "ns"


def _originals(layouts: dict[str, pa.Schema], kept: Sequence[str], int96: dict[str, pa.DataType]) -> pa.Schema:
    """The types in which the files store the `kept` columns."""
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}  # pandas cannot hold views.
    types: dict[str, dict[str, pa.DataType]] = {path: {} for path in layouts}
    for path, stored in layouts.items():
        for name in among(stored.names, kept):
            type = stored.field(name).type
            types[path][name] = int96.get(name, type) if type == pa.timestamp("us") else views.get(type, type)
    # Some of the files may have a dictionary, and others not.
    mixed = {name for name in kept if len({own[name] for own in types.values() if name in own}) > 1}
    for own in types.values():
        own |= {name: value_type(own[name]) for name in mixed.intersection(own)}
    return _unify({path: pa.schema(own) for path, own in types.items()})


def _gaps(source: Source, schema: pa.Schema) -> set[str]:
    """The integer and boolean columns that have a missing value in some file, or that some file lacks."""
    gaps: set[str] = set()
    if any(pa.types.is_integer(type) or type == pa.bool_() for type in schema.types):
        for path in source.paths:
            with _open(source.fs, path) as file:
                gaps |= with_gaps(file, schema) | set(schema.names).difference(file.schema_arrow.names)
    return gaps


def _empty(schema: pa.Schema) -> pa.Table:
    """`Schema.empty_table` fails on lists of extension types."""
    return pa.Table.from_batches([], schema)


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


def _read_part(
    fs: AbstractFileSystem, schema: pa.Schema, nullable: set[str], originals: pa.Schema, int96_unit: str, place: Place
) -> pd.DataFrame:
    frame = to_pandas(_read_columns(fs, place, schema, "us"), nullable)
    return beside(frame, _read_columns(fs, place, originals, int96_unit), nullable) if originals.names else frame


def _read_columns(fs: AbstractFileSystem, place: Place, schema: pa.Schema, int96_unit: str) -> pa.Table:
    batches, position, stop = [], 0, place.start + place.length
    with _open(fs, place.path, int96_unit) as file:
        size, present = place.length // 2 + 1024, among(file.schema_arrow.names, schema.names)
        # pyarrow cannot read a nested column's dictionaries across row groups.
        is_nested = any(map(pa.types.is_nested, schema.types))
        runs = [[group] for group in place.row_groups] if is_nested else [place.row_groups]
        for batch in (each for run in runs for each in file.iter_batches(size, run, present, use_threads=False)):
            if position + len(batch) > place.start:
                first = max(place.start - position, 0)
                batches.append(batch.slice(first, stop - position - first))
            position += len(batch)
            if position >= stop:
                break
    table = pa.Table.from_batches(batches)
    arrays = []
    for column in schema:
        if not _has(table.schema, column.name):
            arrays.append(pa.nulls(place.length, column.type))
            continue
        values = table[column.name]
        try:
            arrays.append(values if values.type == column.type else to_plain(values, column.type))
        except pa.ArrowInvalid as error:
            raise ValueError(f"Column {column.name!r} of {place.path} is not {column.type}: {error}") from error
    return pa.table(arrays, schema=schema)
