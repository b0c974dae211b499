"""CSV files: one pass finds spans of whole rows and each column's type, then tasks read the spans strictly."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from dask_frf.files import frames
from dask_frf.files.arrow_types import plain_type, to_plain
from dask_frf.files.csv.column_types import Evidence, clean_text, is_huge
from dask_frf.files.csv.dialect import Layout, has_same_names, sniff
from dask_frf.files.csv.footer import Footer
from dask_frf.files.csv.parse import parse_cells, parse_values, spans_of
from dask_frf.files.frames import Parts, all_names, among, beside, check_has_columns, select, to_pandas
from dask_frf.files.options import ReadOptions
from dask_frf.files.source import Source
from dask_frf.files.text import Span, TextFile, has_match


class Place(NamedTuple):
    path: str
    span: Span
    layout: Layout


def names(source: Source, options: ReadOptions) -> list[str]:
    files = [TextFile(source.fs, path, options.codec) for path in source.paths]
    first = sniff(files[0], options)
    others = [file for file in files[1:] if not has_same_names(file, first, options)]
    return all_names([first.names, *(sniff(file, replace(options, header=first.header)).names for file in others)])


def read(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    layouts = _layouts(source, options, columns)
    chosen = select(all_names(layout.names for layout in layouts.values()), columns)
    as_text = set(options.text_columns)
    text_types = pa.schema(dict.fromkeys(as_text, pa.string()))
    evidence = {name: Evidence() for name in chosen}
    places, parsed, n_bytes = [], {}, 0
    for file, layout in layouts.items():
        parse = partial(parse_values, path=file.path, layout=layout, markers=options.markers)
        for span, text, table in _data_spans(file, layout, partial(parse, chosen=chosen, types=text_types)):
            _gather(evidence, text, table, parse, layout, options.markers)
            places.append(Place(file.path, span, layout))
            parsed[span] = table
            n_bytes += table.nbytes
            if n_bytes > frames.PARTITION_BYTES:
                parsed.clear()
    schema = pa.schema({name: pa.string() if name in as_text else evidence[name].settle(name) for name in chosen})
    nullable = {name for name, seen in evidence.items() if seen.has_gaps}
    settled = {span: table for span, table in parsed.items() if table.schema == schema}
    words = {name: options.words(name) for name in chosen if name in options.levels}
    if "NA" not in options.missing:
        words = {name: {"NA"} for name, seen in evidence.items() if seen.na_is_a_code(name in as_text)} | words
    lossy = {c.name for c in schema if evidence[c.name].is_lossy(c.type, "NA" in words.get(c.name, ()))}

    def with_originals(kept: Sequence[str]) -> Parts:
        _check_columns(layouts, kept)
        reader = _SpanReader(schema, nullable, options.markers, words, list(kept), settled)
        originals = pa.schema(dict.fromkeys(kept, pa.string())).empty_table()
        return Parts(reader, places, beside(reader.frame(schema.empty_table()), originals), lossy, with_originals)

    return with_originals(())


def _layouts(source: Source, options: ReadOptions, columns: Collection[str] | None) -> dict[TextFile, Layout]:
    first, *others = (TextFile(source.fs, path, options.codec) for path in source.paths)
    layouts = {first: sniff(first, options)}
    layouts |= {file: sniff(file, replace(options, header=layouts[first].header)) for file in others}
    _check_columns(layouts, columns)
    return layouts


def _check_columns(layouts: dict[TextFile, Layout], columns: Collection[str] | None) -> None:
    names = {file.path: among(layout.names, columns) for file, layout in layouts.items()}
    first = next(iter(layouts))
    for path, own in names.items():
        check_has_columns(path, own, first.path, names[first.path])
        if not layouts[first].header:  # Without names, nothing tells which column was added.
            check_has_columns(first.path, names[first.path], path, own)


def _data_spans(
    file: TextFile, layout: Layout, parse: Callable[[str], pa.Table]
) -> Iterator[tuple[Span, str, pa.Table]]:
    """Each span with its text and its rows, without the file's footer."""
    footer, spans = Footer(file.path, layout), spans_of(file, layout)
    if (held := next(spans, None)) is None:
        return
    for following in spans:
        table = parse(held[1])
        footer.add(table)
        yield *held, table
        held = following
    span, whole = held
    text = footer.without_notes(whole)
    table = parse(text)
    if (body := footer.without_totals(text, table)) != text:
        text, table = body, parse(body)
    yield replace(span, length=len(text)), text, table


def _gather(
    evidence: dict[str, Evidence],
    text: str,
    table: pa.Table,
    parse: Callable[..., pa.Table],
    layout: Layout,
    markers: list[str],
) -> None:
    """Add a span to the evidence. Numbers that may be keys, such as 007, are parsed again to see their digits."""
    has_prefix = has_match(text, rf'(^|[{re.escape(layout.delimiter)}\n"]) *(0[0-9xX]+|\+\d+)([^-/.:\d]|$)')
    doubtful = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        evidence[name].add(column, markers, layout.decimal)
        evidence[name].has_na |= column.type == pa.null() and "NA" in text
        if (has_prefix and column.type == pa.int64()) or is_huge(column):
            doubtful.append(name)
    if doubtful:
        cells = parse(text, chosen=doubtful, types=pa.schema(dict.fromkeys(doubtful, pa.string())))
        for name in doubtful:
            evidence[name].add_spelling(table[name], cells[name])


@dataclass(frozen=True, eq=False)
class _SpanReader:
    """Reads spans with the settled types. What the first pass `parsed` of a small table is not parsed again."""

    schema: pa.Schema
    nullable: set[str]
    markers: list[str]
    words: dict[str, set[str]]  # The markers that are values of a column.
    kept: list[str]
    parsed: dict[Span, pa.Table]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"parsed": {}}  # Rows must not travel in a task graph.

    def __call__(self, place: Place) -> pd.DataFrame:
        table = self.parsed.get(place.span)
        text = place.span.read() if table is None or self.kept else ""
        if table is None:
            table = parse_values(text, place.path, place.layout, self.schema.names, self.schema, self.markers)
        frame = self.frame(table)
        return beside(frame, parse_cells(text, place.path, place.layout, self.kept)) if self.kept else frame

    def frame(self, table: pa.Table) -> pd.DataFrame:
        columns = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type == pa.string():
                column = clean_text(column, [each for each in self.markers if each not in self.words.get(name, ())])
            elif pa.types.is_time(column.type):
                column = to_plain(column, plain_type(name, column.type))
            columns.append(column)
        return to_pandas(pa.table(columns, names=table.column_names), self.nullable)
