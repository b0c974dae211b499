"""ARFF files, read one span of rows at a time."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dask_frf.files.arff.syntax import Attribute, read_header, tokens_of, unquoted, unreadable
from dask_frf.files.frames import Parts, all_names, among, beside, check_has_columns, original_name, select
from dask_frf.files.options import ReadOptions
from dask_frf.files.source import Source
from dask_frf.files.text import Span, TextFile, composed, has_match, read_lines
from dask_frf.table.frames import TEXT_DTYPE

BATCH_CELLS = 2**18  # Each cell is a Python object until its batch has been converted.
LONG_NUMBER = r"(^|[^\d.])\d{16,}($|[^\d.])"  # A whole number that a float may round.


class Place(NamedTuple):
    path: str
    span: Span
    attributes: list[Attribute]


def names(source: Source, options: ReadOptions) -> list[str]:
    def declared_in(path: str) -> list[str]:
        with TextFile(source.fs, path, options.codec).open() as stream:
            return [attribute.name for attribute in read_header(stream, path)[0]]

    return all_names(map(declared_in, source.paths))


def read(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    places, headers, long = [], {}, set()
    for path in source.paths:
        file = TextFile(source.fs, path, options.codec)
        with file.open() as stream:
            attributes, start = read_header(stream, path)
            headers[path], cookie = attributes, stream.tell()
            while text := read_lines(stream):
                places.append(Place(path, Span(file, cookie, start, len(text)), attributes))
                long |= _with_long_numbers(text, attributes, path)
                start, cookie = start + len(text), stream.tell()
    as_text = long.intersection(options.text_columns)
    chosen = [_as_text(each) if each.name in as_text else each for each in _common(headers, columns)]
    lossy = {each.name for each in chosen if each.name in long and each.kind == "numeric"}

    def with_originals(kept: Sequence[str]) -> Parts:
        originals = _common(headers, kept) if kept else []
        originals = [_as_text(each) if each.name in long or each.kind == "nominal" else each for each in originals]
        meta = _frame([], headers[source.paths[0]], chosen, originals, source.paths[0])
        return Parts(partial(_read_span, chosen, originals), places, meta, lossy, with_originals)

    return with_originals(())


def _as_text(attribute: Attribute) -> Attribute:
    return Attribute(attribute.name, "string")


def _common(headers: dict[str, list[Attribute]], columns: Collection[str] | None) -> list[Attribute]:
    """The wanted attributes. A nominal one gets the levels of all files."""
    names = {path: [each.name for each in attributes] for path, attributes in headers.items()}
    chosen, first = select(all_names(names.values()), columns), next(iter(headers))
    wanted, common = set(chosen), dict[str, Attribute]()
    for path, attributes in headers.items():
        check_has_columns(path, among(names[path], wanted), first, among(names[first], wanted))
        for attribute in (each for each in attributes if each.name in wanted):
            earlier = common.get(attribute.name, attribute)
            if attribute._replace(levels=()) != earlier._replace(levels=()):
                raise ValueError(f"{path} declares {attribute.name!r} with another type than the files before it.")
            common[attribute.name] = attribute._replace(levels=tuple(dict.fromkeys(earlier.levels + attribute.levels)))
    return [common[name] for name in chosen]


def _with_long_numbers(text: str, attributes: list[Attribute], path: str) -> set[str]:
    if not has_match(text, LONG_NUMBER):
        return set()
    rows = (tokens_of(line, path) for line in text.split("\n"))
    cells = (pair for row in rows for pair in zip(attributes, row, strict=False))
    return {attribute.name for attribute, cell in cells if attribute.kind == "numeric" and re.search(LONG_NUMBER, cell)}


def _read_span(chosen: list[Attribute], originals: list[Attribute], place: Place) -> pd.DataFrame:
    lines = place.span.read().split("\n")
    step = max(BATCH_CELLS // len(place.attributes), 256)
    batches = (lines[start : start + step] for start in range(0, len(lines), step))
    frames = [_frame(batch, place.attributes, chosen, originals, place.path) for batch in batches]
    return pd.concat(frames, ignore_index=True)


def _frame(
    lines: list[str], declared: list[Attribute], chosen: list[Attribute], originals: list[Attribute], path: str
) -> pd.DataFrame:
    rows = [row for line in lines if (row := _row(line, len(declared), path))]
    cells = np.array(rows, object).reshape(len(rows), len(declared))
    positions = {attribute.name: j for j, attribute in enumerate(declared)}

    def values(attribute: Attribute) -> list[str | None]:
        if attribute.name not in positions:
            return [None] * len(rows)
        return [None if cell == "?" else unquoted(cell) for cell in cells[:, positions[attribute.name]]]

    frame = pd.DataFrame({each.name: _column(values(each), each, path) for each in chosen})
    texts = {each.name: pa.array(values(each), pa.string()) for each in originals if each.kind == "string"}
    others = [each for each in originals if each.kind != "string"]
    typed = {original_name(each.name): _column(values(each), each, path) for each in others}
    return beside(frame, pa.table(texts)).assign(**typed)


def _row(line: str, n_attributes: int, path: str) -> list[str]:
    row = tokens_of(line, path)
    if "{" in row:
        cause = "is sparse" if row[0] == "{" else "has a weight"
        raise unreadable(path, f"the row {line[:100]!r} {cause}. Save the table as CSV")
    if row and len(row) != n_attributes:
        raise unreadable(path, f"the row {line[:100]!r} has {len(row)} values for {n_attributes} attributes")
    return row


def _column(values: list[str | None], attribute: Attribute, path: str) -> Any:
    try:
        if attribute.kind == "numeric":
            return np.array(values, np.float64)
        if attribute.kind == "date":
            is_zoned = "%z" in attribute.date_format
            return pd.to_datetime(values, format=attribute.date_format, utc=is_zoned).as_unit("us")
    except ValueError as error:
        cause = str(error).partition(". You might")[0]
        raise unreadable(path, f"the {attribute.kind} attribute {attribute.name!r} has a bad value ({cause})") from None
    text = pd.array([value and composed(value) for value in values], TEXT_DTYPE)
    if attribute.kind == "string":
        return text
    codes = pd.Index(attribute.levels, dtype=TEXT_DTYPE).get_indexer(text)
    if len(undeclared := text[(codes < 0) & ~text.isna()]):
        raise unreadable(path, f"the attribute {attribute.name!r} does not declare the value {undeclared[0]!r}")
    return pd.Categorical.from_codes(codes, attribute.levels)
