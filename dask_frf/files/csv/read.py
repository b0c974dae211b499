"""Read CSV files. One pass finds spans of whole rows and each column's type, and then tasks parse the spans."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from dask_frf.files import parts
from dask_frf.files.arrow.casts import to_plain
from dask_frf.files.arrow.to_pandas import add_originals, to_pandas
from dask_frf.files.arrow.types import plain_type
from dask_frf.files.columns import check_has_columns, select_columns, select_if_any, union_of_names
from dask_frf.files.csv.column_types import Evidence, clean_text, is_huge
from dask_frf.files.csv.dialect import Dialect, has_same_names, sniff
from dask_frf.files.csv.footer import Footer
from dask_frf.files.csv.parse import parse_cells, parse_values, read_spans
from dask_frf.files.options import ReadOptions
from dask_frf.files.parts import Parts
from dask_frf.files.source import Source
from dask_frf.files.text import Span, TextFile, has_match


class _Extent(NamedTuple):
    path: str
    span: Span
    dialect: Dialect


def csv_column_names(source: Source, options: ReadOptions) -> list[str]:
    files = [TextFile(source.fs, path, options.codec) for path in source.paths]
    first = sniff(files[0], options)
    others = [file for file in files[1:] if not has_same_names(file, first, options)]
    return union_of_names([first.names, *(sniff(file, replace(options, header=first.header)).names for file in others)])


def read_csv(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    """Pass over the files once, to find their spans and to choose each column's type."""
    dialects = _sniff_files(source, options, columns)
    chosen = select_columns(union_of_names(dialect.names for dialect in dialects.values()), columns)
    as_text = set(options.text_columns)
    text_types = pa.schema(dict.fromkeys(as_text, pa.string()))
    evidence = {name: Evidence() for name in chosen}
    extents = []
    parsed = {}
    n_bytes = 0
    for file, dialect in dialects.items():
        parse = partial(parse_values, path=file.path, dialect=dialect, markers=options.markers)
        for span, text, table in _data_spans(file, dialect, partial(parse, chosen=chosen, types=text_types)):
            _add_evidence(evidence, text, table, parse, dialect, options.markers)
            extents.append(_Extent(file.path, span, dialect))
            parsed[span] = table
            n_bytes += table.nbytes
            if n_bytes > parts.PARTITION_BYTES:
                parsed.clear()
    schema = pa.schema({name: pa.string() if name in as_text else evidence[name].choose_type(name) for name in chosen})
    nullable = {name for name, seen in evidence.items() if seen.has_missing}
    reusable = {span: table for span, table in parsed.items() if table.schema == schema}
    not_markers = _markers_as_categories(evidence, options)
    lossy = {
        column.name
        for column in schema
        if evidence[column.name].is_lossy(column.type, na_is_a_category="NA" in not_markers.get(column.name, ()))
    }

    def with_originals(kept: Sequence[str]) -> Parts:
        _check_columns(dialects, kept)
        reader = _SpanReader(schema, nullable, options.markers, not_markers, list(kept), reusable)
        originals = pa.schema(dict.fromkeys(kept, pa.string())).empty_table()
        meta = add_originals(reader.to_frame(schema.empty_table()), originals)
        return Parts(reader, extents, meta, lossy, with_originals)

    return with_originals(())


def _markers_as_categories(evidence: dict[str, Evidence], options: ReadOptions) -> dict[str, set[str]]:
    """Return the markers that are categories in each column, as a model knows them or else as its cells suggest."""
    markers = {}
    for name, seen in evidence.items():
        if name in options.categories:
            markers[name] = options.markers_as_categories(name)
        elif "NA" not in options.missing and seen.na_is_a_code(is_named_text=name in options.text_columns):
            markers[name] = {"NA"}
    return markers


def _sniff_files(source: Source, options: ReadOptions, columns: Collection[str] | None) -> dict[TextFile, Dialect]:
    first, *others = (TextFile(source.fs, path, options.codec) for path in source.paths)
    dialects = {first: sniff(first, options)}
    dialects |= {file: sniff(file, replace(options, header=dialects[first].header)) for file in others}
    _check_columns(dialects, columns)
    return dialects


def _check_columns(dialects: dict[TextFile, Dialect], columns: Collection[str] | None) -> None:
    names = {file.path: select_if_any(dialect.names, columns) for file, dialect in dialects.items()}
    first = next(iter(dialects))
    for path, own in names.items():
        check_has_columns(path, own, first.path, names[first.path])
        if not dialects[first].header:  # Without names, nothing tells which column was added.
            check_has_columns(first.path, names[first.path], path, own)


def _data_spans(
    file: TextFile, dialect: Dialect, parse: Callable[[str], pa.Table]
) -> Iterator[tuple[Span, str, pa.Table]]:
    """Yield each span with its text and its rows, without the file's footer."""
    footer = Footer(file.path, dialect)
    spans = read_spans(file, dialect)
    if (first := next(spans, None)) is None:
        return
    span, text = first
    for following in spans:  # Only the last span can hold a footer, so each is held back until another follows.
        table = parse(text)
        footer.add(table)
        yield span, text, table
        span, text = following
    text = footer.without_notes(text)
    table = parse(text)
    if (body := footer.without_totals(text, table)) != text:
        text, table = body, parse(body)
    yield replace(span, length=len(text)), text, table


def _add_evidence(
    evidence: dict[str, Evidence],
    text: str,
    table: pa.Table,
    parse: Callable[..., pa.Table],
    dialect: Dialect,
    markers: list[str],
) -> None:
    """Add a span to the evidence. Numbers that may be keys, such as 007, are parsed again to see their digits."""
    has_prefix = has_match(text, rf'(^|[{re.escape(dialect.delimiter)}\n"]) *(0[0-9xX]+|\+\d+)([^-/.:\d]|$)')
    doubtful = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        evidence[name].add(column, markers, dialect.decimal)
        evidence[name].has_na |= column.type == pa.null() and "NA" in text
        if (has_prefix and column.type == pa.int64()) or is_huge(column):
            doubtful.append(name)
    if doubtful:
        cells = parse(text, chosen=doubtful, types=pa.schema(dict.fromkeys(doubtful, pa.string())))
        for name in doubtful:
            evidence[name].add_spelling(table[name], cells[name])


@dataclass(frozen=True, eq=False)
class _SpanReader:
    """A reader of spans in the chosen types. What the first pass `parsed` of a small table is not parsed again."""

    schema: pa.Schema
    nullable: set[str]
    markers: list[str]
    not_markers: dict[str, set[str]]  # for a column, those of the markers that are categories in it
    kept: list[str]
    parsed: dict[Span, pa.Table]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"parsed": {}}  # Rows must not travel in a task graph.

    def __call__(self, extent: _Extent) -> pd.DataFrame:
        table = self.parsed.get(extent.span)
        text = extent.span.read() if table is None or self.kept else ""
        if table is None:
            table = parse_values(text, extent.path, extent.dialect, self.schema.names, self.schema, self.markers)
        frame = self.to_frame(table)
        if not self.kept:
            return frame
        return add_originals(frame, parse_cells(text, extent.path, extent.dialect, self.kept))

    def to_frame(self, table: pa.Table) -> pd.DataFrame:
        columns = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type == pa.string():
                markers = [each for each in self.markers if each not in self.not_markers.get(name, ())]
                column = clean_text(column, markers)
            elif pa.types.is_time(column.type):
                column = to_plain(column, plain_type(name, column.type))
            columns.append(column)
        return to_pandas(pa.table(columns, names=table.column_names), self.nullable)
