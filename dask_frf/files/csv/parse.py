"""Divide a CSV file into spans of whole rows, and parse a span strictly."""

import re
from collections.abc import Iterator
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.csv

from dask_frf.files.csv.dialect import Dialect
from dask_frf.files.text import Span, TextFile, compose_accents, read_lines

MAX_CELL_CHARS = 2**24
QUOTED = r'"(?:[^"]++|"")*+"'
OPEN_CELL = re.compile(QUOTED[:-1])


def _quoted_cell(delimiter: str) -> str:
    """Return a pattern for a whole cell in quotes."""
    mark = re.escape(delimiter)
    return rf"(?<![^{mark}\n]){QUOTED}(?= *(?:[{mark}\n]|\Z))"


def read_spans(file: TextFile, dialect: Dialect) -> Iterator[tuple[Span, str]]:
    """Yield each span with its text. Spans end at line ends that are not inside quotes."""
    # As in pyarrow, a quote in the middle of a cell is an ordinary character.
    closed = re.compile(rf'(?:[^"]++|{_quoted_cell(dialect.delimiter)}|(?<=[^{re.escape(dialect.delimiter)}\n])")*+')
    with file.open() as stream:
        line = dialect.lines_before_data
        start = sum(len(stream.readline()) for _ in range(line))
        while True:
            cookie = stream.tell()
            text = read_lines(stream)
            if not text:
                return
            end = 0 if '"' in text else len(text)
            while (end := closed.match(text, end).end()) < len(text):  # type: ignore[union-attr]
                more = _read_through_next_quote(stream) if OPEN_CELL.fullmatch(text, end) else ""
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


def _read_through_next_quote(stream: TextIO) -> str:
    """Read the lines up to one with a quote, or nothing if there is none within reach."""
    lines = []
    size = 0
    while size < MAX_CELL_CHARS and (line := stream.readline()):
        lines.append(line)
        size += len(line)
        if '"' in line:
            return "".join(lines)
    return ""


def _tidy(text: str, delimiter: str, strip: bool = True) -> str:
    """Remove the lines of delimiters that spreadsheets write for empty rows, and spaces around cells.

    Without `strip`, only spaces outside a cell's quotes are removed.
    """
    mark = re.escape(delimiter)
    quoted = _quoted_cell(delimiter)
    text = f"\n{text}\n"
    if (
        delimiter != " "
        and " " in text
        and any(pair in text for pair in (f"{delimiter} ", f" {delimiter}", "\n ", " \n"))
    ):
        around_others = rf"|(?<=[{mark}\n]) +| ++(?=[{mark}\n])" if strip else r" *+"
        text = re.sub(rf"(?<=[{mark}\n]) *+({QUOTED}){around_others}", r"\1", text)
    blank = rf"\n[ \t{mark}]+(?=\n)"
    return re.sub(f"({quoted})|{blank}", r"\1", text) if re.search(blank, text) else text


def parse_values(
    text: str, path: str, dialect: Dialect, chosen: list[str], types: pa.Schema, markers: list[str]
) -> pa.Table:
    """Parse the cells as values. A column of text keeps its markers, since NA may be a category there."""
    unnamed = [""] if dialect.ends_in_delimiter else []
    table = _read_csv(
        _tidy(compose_accents(text), dialect.delimiter),
        path,
        dialect,
        chosen + unnamed,
        column_types=types,
        null_values=markers,
        true_values=["true", "True", "TRUE"],
        false_values=["false", "False", "FALSE"],
        decimal_point=dialect.decimal,
    )
    if unnamed and table[""].null_count < len(table):
        raise ValueError(f"{path} has values in its last column, which has no name. Name it in the header.")
    return table.drop_columns(unnamed)


def parse_cells(text: str, path: str, dialect: Dialect, chosen: list[str]) -> pa.Table:
    """Parse the cells as the text that they are. Only an empty one with no quotes is missing."""
    return _read_csv(
        _tidy(text, dialect.delimiter, strip=False),
        path,
        dialect,
        chosen,
        column_types=dict.fromkeys(chosen, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )


def _read_csv(text: str, path: str, dialect: Dialect, chosen: list[str], **conversion: Any) -> pa.Table:
    data = text.encode()
    names = [*dialect.names, ""] if dialect.ends_in_delimiter else dialect.names
    ragged = []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=refuse),
            pyarrow.csv.ConvertOptions(include_columns=chosen, include_missing_columns=True, **conversion),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(f"{path} cannot be read as CSV: {error}") from error
        row = ragged[0]
        raise ValueError(
            f"A row of {path} has {row.actual_columns} cells where the first has {row.expected_columns}: "
            f"{row.text[:100]!r}. Mend the row, or pass --delimiter, or --skip-rows if a title is above the header."
        ) from error
