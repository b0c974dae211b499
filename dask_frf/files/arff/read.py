"""Read ARFF files, one span of rows at a time."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from dask_frf.files.arff.syntax import Attribute, arff_error, read_header, tokenize, unquote
from dask_frf.files.arrow.to_pandas import add_originals
from dask_frf.files.columns import check_has_columns, select_columns, select_if_any, union_of_names
from dask_frf.files.options import ReadOptions
from dask_frf.files.parts import Parts, original_name
from dask_frf.files.source import Source
from dask_frf.files.text import Span, TextFile, compose_accents, has_match, read_lines
from dask_frf.table.frames import TEXT_DTYPE

_BATCH_CELLS = 2**18  # Each cell is a Python object until its batch has been converted.
_MIN_BATCH_ROWS = 256
_LONG_INTEGER = r"(^|[^\d.])\d{16,}($|[^\d.])"  # a whole number that a float may round


class _Extent(NamedTuple):
    path: str
    span: Span
    attributes: list[Attribute]  # as its file declares them


def arff_column_names(source: Source, options: ReadOptions) -> list[str]:
    def names_in(path: str) -> list[str]:
        with TextFile(source.fs, path, options.codec).open() as stream:
            attributes, _ = read_header(stream, path)
        return [attribute.name for attribute in attributes]

    return union_of_names(map(names_in, source.paths))


def read_arff(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    """Pass over the files once, to find their spans and the columns whose numbers a float would round."""
    extents = []
    headers = {}
    long_integers: set[str] = set()
    for path in source.paths:
        file = TextFile(source.fs, path, options.codec)
        with file.open() as stream:
            attributes, start = read_header(stream, path)
            headers[path] = attributes
            cookie = stream.tell()
            while text := read_lines(stream):
                extents.append(_Extent(path, Span(file, cookie, start, len(text)), attributes))
                long_integers |= _long_integer_columns(text, attributes, path)
                start += len(text)
                cookie = stream.tell()
    as_text = long_integers.intersection(options.text_columns)
    chosen = [_as_text(each) if each.name in as_text else each for each in _merge_headers(headers, columns)]
    lossy = {each.name for each in chosen if each.name in long_integers and each.kind == "numeric"}
    first_path = source.paths[0]

    def with_originals(kept: Sequence[str]) -> Parts:
        declared = _merge_headers(headers, kept) if kept else []
        originals = [
            _as_text(each) if each.name in long_integers or each.kind == "nominal" else each for each in declared
        ]
        meta = _parse_lines([], headers[first_path], chosen, originals, first_path)
        return Parts(partial(_read_part, chosen, originals), extents, meta, lossy, with_originals)

    return with_originals(())


def _as_text(attribute: Attribute) -> Attribute:
    return Attribute(attribute.name, "string")


def _merge_headers(headers: dict[str, list[Attribute]], columns: Collection[str] | None) -> list[Attribute]:
    """Return the wanted attributes, on which the files must agree. A nominal one gets the categories of all files."""
    names = {path: [each.name for each in attributes] for path, attributes in headers.items()}
    chosen = select_columns(union_of_names(names.values()), columns)
    wanted = set(chosen)
    first_path = next(iter(headers))
    merged: dict[str, Attribute] = {}
    for path, attributes in headers.items():
        check_has_columns(
            path, select_if_any(names[path], wanted), first_path, select_if_any(names[first_path], wanted)
        )
        for attribute in attributes:
            if attribute.name not in wanted:
                continue
            earlier = merged.get(attribute.name, attribute)
            if (attribute.kind, attribute.date_format) != (earlier.kind, earlier.date_format):
                raise ValueError(f"{path} declares {attribute.name!r} with another type than the files before it.")
            categories = tuple(dict.fromkeys(earlier.categories + attribute.categories))
            merged[attribute.name] = attribute._replace(categories=categories)
    return [merged[name] for name in chosen]


def _long_integer_columns(text: str, attributes: list[Attribute], path: str) -> set[str]:
    if not has_match(text, _LONG_INTEGER):
        return set()
    return {
        attribute.name
        for line in text.split("\n")
        for attribute, cell in zip(attributes, tokenize(line, path), strict=False)
        if attribute.kind == "numeric" and re.search(_LONG_INTEGER, cell)
    }


def _read_part(chosen: list[Attribute], originals: list[Attribute], extent: _Extent) -> pd.DataFrame:
    lines = extent.span.read().split("\n")
    step = max(_BATCH_CELLS // len(extent.attributes), _MIN_BATCH_ROWS)
    batches = (lines[start : start + step] for start in range(0, len(lines), step))
    frames = [_parse_lines(batch, extent.attributes, chosen, originals, extent.path) for batch in batches]
    return pd.concat(frames, ignore_index=True)


def _parse_lines(
    lines: list[str], declared: list[Attribute], chosen: list[Attribute], originals: list[Attribute], path: str
) -> pd.DataFrame:
    """Make a frame of the `chosen` columns and of the `originals`, from lines that hold the `declared` attributes."""
    rows = [row for line in lines if (row := _parse_row(line, len(declared), path))]
    cells = np.array(rows, object).reshape(len(rows), len(declared))
    positions = {attribute.name: j for j, attribute in enumerate(declared)}

    def values(attribute: Attribute) -> list[str | None]:
        if attribute.name not in positions:
            return [None] * len(rows)
        return [None if cell == "?" else unquote(cell) for cell in cells[:, positions[attribute.name]]]

    frame = pd.DataFrame({each.name: _parse_column(values(each), each, path) for each in chosen})
    texts = {each.name: pa.array(values(each), pa.string()) for each in originals if each.kind == "string"}
    others = [each for each in originals if each.kind != "string"]
    typed = {original_name(each.name): _parse_column(values(each), each, path) for each in others}
    return add_originals(frame, pa.table(texts)).assign(**typed)


def _parse_row(line: str, n_attributes: int, path: str) -> list[str]:
    """Return a line's cells. A blank line or a comment has none."""
    row = tokenize(line, path)
    if "{" in row:
        cause = "is sparse" if row[0] == "{" else "has a weight"
        raise arff_error(path, f"the row {line[:100]!r} {cause}. Save the table as CSV")
    if row and len(row) != n_attributes:
        raise arff_error(path, f"the row {line[:100]!r} has {len(row)} values for {n_attributes} attributes")
    return row


def _parse_column(values: list[str | None], attribute: Attribute, path: str) -> ArrayLike:
    try:
        if attribute.kind == "numeric":
            return np.array(values, np.float64)
        if attribute.kind == "date":
            has_zone = "%z" in attribute.date_format
            return pd.to_datetime(values, format=attribute.date_format, utc=has_zone).as_unit("us")
    except ValueError as error:
        cause = str(error).partition(". You might")[0]  # pandas goes on to suggest its own arguments.
        raise arff_error(path, f"the {attribute.kind} attribute {attribute.name!r} has a bad value ({cause})") from None
    text = pd.array([value and compose_accents(value) for value in values], TEXT_DTYPE)
    if attribute.kind == "string":
        return text
    codes = pd.Index(attribute.categories, dtype=TEXT_DTYPE).get_indexer(text)
    undeclared = text[(codes < 0) & ~text.isna()]
    if len(undeclared):
        raise arff_error(path, f"the attribute {attribute.name!r} does not declare the value {undeclared[0]!r}")
    return pd.Categorical.from_codes(codes, attribute.categories)
