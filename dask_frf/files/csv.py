"""CSV files: one pass finds spans of whole rows and each column's type, then tasks read the spans strictly."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from dask_frf.files import frames
from dask_frf.files.csv_layout import Layout, sniff
from dask_frf.files.csv_types import Evidence, clean_text
from dask_frf.files.frames import Parts, check_same_columns, select, to_pandas
from dask_frf.files.options import ReadOptions
from dask_frf.files.source import Source
from dask_frf.files.text import Span, TextFile, composed, read_lines

MAX_CELL_CHARS = 2**24
QUOTED = r'"(?:[^"]++|"")*+"'
OPEN_CELL = re.compile(QUOTED[:-1])


def names(source: Source, options: ReadOptions) -> list[str]:
    return sniff(TextFile(source.fs, source.paths[0], options.codec), options).names


def read(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    files = [TextFile(source.fs, path, options.codec) for path in source.paths]
    first = sniff(files[0], options)
    chosen = select(first.names, columns)
    as_text = set(options.text_columns)
    text_types = pa.schema(dict.fromkeys(as_text, pa.string()))
    evidence = {name: Evidence() for name in chosen if name not in as_text}
    markers = options.markers
    places, parsed, n_bytes = [], {}, 0
    for file in files:
        layout = first if file is files[0] else sniff(file, replace(options, header=first.header))
        check_same_columns(file.path, select(layout.names, columns), files[0].path, chosen)
        for span, text in _spans(file, layout):
            table = _parse(text, file.path, layout, chosen, text_types, markers)
            for name, column in zip(chosen, table.columns, strict=True):
                if name in evidence:
                    evidence[name].add(column, markers, layout.decimal)
            places.append((span, layout))
            parsed[span] = table
            n_bytes += table.nbytes
            if n_bytes > frames.PARTITION_BYTES:
                parsed.clear()
    schema = pa.schema({name: evidence[name].settle(name) if name in evidence else pa.string() for name in chosen})
    nullable = {name for name, seen in evidence.items() if seen.has_gaps}
    settled = {span: table for span, table in parsed.items() if table.schema == schema}
    return Parts(_SpanReader(schema, nullable, markers, settled), places, to_pandas(schema.empty_table(), nullable))


class _SpanReader:
    """Reads spans with the settled types. What the first pass `parsed` of a small table is not parsed again."""

    def __init__(self, schema: pa.Schema, nullable: set[str], markers: list[str], parsed: dict[Span, pa.Table]) -> None:
        self.schema, self.nullable, self.markers, self.parsed = schema, nullable, markers, parsed

    def __reduce__(self) -> Any:
        return _SpanReader, (self.schema, self.nullable, self.markers, {})  # Rows must not travel in a task graph.

    def __call__(self, place: tuple[Span, Layout]) -> pd.DataFrame:
        span, layout = place
        table = self.parsed.get(span)
        if table is None:
            table = _parse(span.read(), span.file.path, layout, self.schema.names, self.schema, self.markers)
        columns = [clean_text(each, self.markers) if each.type == pa.string() else each for each in table.columns]
        return to_pandas(pa.table(columns, schema=self.schema), self.nullable)


def _quoted_cell(delimiter: str) -> str:
    mark = re.escape(delimiter)
    return rf"(?<![^{mark}\n]){QUOTED}(?= *(?:[{mark}\n]|\Z))"


def _spans(file: TextFile, layout: Layout) -> Iterator[tuple[Span, str]]:
    """Cut the file at line ends that are not inside quotes."""
    # As in pyarrow, a quote in the middle of a cell is an ordinary character.
    closed = re.compile(rf'(?:[^"]++|{_quoted_cell(layout.delimiter)}|(?<=[^{re.escape(layout.delimiter)}\n])")*+')
    with file.open() as stream:
        line = layout.lines_before_data
        start = sum(len(stream.readline()) for _ in range(line))
        while True:
            cookie, text = stream.tell(), read_lines(stream)
            if not text:
                return
            end = 0 if '"' in text else len(text)
            while (end := closed.match(text, end).end()) < len(text):  # type: ignore[union-attr]
                more = _through_next_quote(stream) if OPEN_CELL.fullmatch(text, end) else ""
                if not more or len(text) - end > MAX_CELL_CHARS:
                    line += text.count("\n", 0, end) + 1
                    raise ValueError(
                        f"Line {line} of {file.path} has a quote that does not close at the end of its cell: "
                        f'{text[end : end + 40]!r}. Write a quote inside quotes as "", and check --delimiter.'
                    )
                text += more
            yield Span(file, cookie, start, len(text)), text
            start += len(text)
            line += text.count("\n")


def _through_next_quote(stream: TextIO) -> str:
    """The lines up to one with a quote, or nothing if there is none within reach."""
    lines, size = [], 0
    while size < MAX_CELL_CHARS and (line := stream.readline()):
        lines.append(line)
        size += len(line)
        if '"' in line:
            return "".join(lines)
    return ""


def _tidy(text: str, delimiter: str) -> str:
    """Remove spaces around cells, and the lines of delimiters that spreadsheets write for empty rows."""
    mark, quoted = re.escape(delimiter), _quoted_cell(delimiter)
    text = f"\n{text}\n"
    if (
        delimiter != " "
        and " " in text
        and any(pair in text for pair in (f"{delimiter} ", f" {delimiter}", "\n ", " \n"))
    ):
        text = re.sub(rf"(?<=[{mark}\n]) *+({QUOTED})|(?<=[{mark}\n]) +| ++(?=[{mark}\n])", r"\1", text)
    blank = rf"\n[ \t{mark}]+(?=\n)"
    return re.sub(f"({quoted})|{blank}", r"\1", text) if re.search(blank, text) else text


def _parse(text: str, path: str, layout: Layout, chosen: list[str], types: pa.Schema, markers: list[str]) -> pa.Table:
    data = _tidy(composed(text), layout.delimiter).encode()
    spare = [""] if layout.ends_in_delimiter else []
    ragged = []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=layout.names + spare, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=refuse),
            pyarrow.csv.ConvertOptions(
                include_columns=chosen + spare,
                column_types=types,
                null_values=markers,
                strings_can_be_null=True,
                true_values=["true", "True", "TRUE"],
                false_values=["false", "False", "FALSE"],
                decimal_point=layout.decimal,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(f"{path} cannot be read as CSV: {error}") from error
        row = ragged[0]
        raise ValueError(
            f"A row of {path} has {row.actual_columns} cells where the first has {row.expected_columns}: "
            f"{row.text[:100]!r}. Mend the row, or pass --delimiter, or --skip-rows if a title is above the header."
        ) from error
    if spare and table[""].null_count < len(table):
        raise ValueError(f"{path} has values in its last column, which has no name. Name it in the header.")
    return table.drop_columns(spare)
