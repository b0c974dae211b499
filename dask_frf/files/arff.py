"""ARFF files, which SciPy reads one span at a time, each under a copy of the header."""

import html
import io
import re
from collections.abc import Collection
from functools import partial
from typing import TextIO

import numpy as np
import pandas as pd

from dask_frf.files.frames import Parts, select
from dask_frf.files.options import ReadOptions
from dask_frf.files.source import Source
from dask_frf.files.text import Span, TextFile, composed, read_lines

END = "end_of_row"
# Weka skips these outside quotes, and SciPy does not: a comment, spaces before a comma, and a last comma.
_SKIPPED = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|,?\s+%.*|\s+(?=,)|,$""")


def names(source: Source, options: ReadOptions) -> list[str]:
    with TextFile(source.fs, source.paths[0], options.codec).open() as stream:
        return list(_parse(source.paths[0], _header(stream, source.paths[0]), "").columns)


def read(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    parts, metas = [], []
    for path in source.paths:
        file = TextFile(source.fs, path, options.codec)
        with file.open() as stream:
            header = _header(stream, path)
            start, cookie = len(header), stream.tell()
            while text := read_lines(stream):
                parts.append((Span(file, cookie, start, len(text)), header))
                start, cookie = start + len(text), stream.tell()
        metas.append(_parse(path, header, ""))
        if not metas[-1].dtypes.equals(metas[0].dtypes):
            raise ValueError(f"{path} and {source.paths[0]} declare different attributes.")
    chosen = select(metas[0].columns, columns)
    return Parts(partial(_read_span, chosen), parts, metas[0][chosen])


def _read_span(chosen: list[str], part: tuple[Span, str]) -> pd.DataFrame:
    span, header = part
    return _parse(span.file.path, header, span.read())[chosen]


def _header(stream: TextIO, path: str) -> str:
    lines = []
    while line := stream.readline():
        lines.append(line)
        if line.strip().lower().startswith("@data"):
            return "".join(lines)
        if line.strip() and not line.lstrip().startswith(("%", "@")):
            break
    raise ValueError(f"{path} has no ARFF header that ends in @data. Pass --format if it is not ARFF.")


def _plain(row: str) -> str:
    row = _SKIPPED.sub(r"\1", row)
    return row if "," in row else row.replace("\t", ",")


def _parse(path: str, header: str, body: str) -> pd.DataFrame:
    from scipy.io import arff  # Here, so that only workers that read ARFF hold it.

    header, body = composed(header), composed(body)
    declared = [line.strip() for line in header.splitlines() if line.lstrip().startswith("@")]
    rows = [row for line in body.split("\n") if (row := line.strip()) and not row.startswith("%")]
    # SciPy ignores values beyond the last attribute, so one more attribute checks where each row ends.
    declared.insert(-1, f"@attribute {END} {{{END}}}")
    rows = [f"{_plain(row)},{END}" for row in rows]
    # SciPy learns the quoting from the first row, and Weka quotes only where it must: lead with a row that shows it.
    quote = '"' if any('"' in line for line in declared if "{" in line) else "'"
    lead = ", ".join([f"{quote}?{quote}"] * sum(line.lower().startswith("@attribute") for line in declared))
    # SciPy holds nominal values as ASCII.
    text = "\n".join([*declared, lead, *rows]).replace("&", "&amp;").encode("ascii", "xmlcharrefreplace").decode()
    try:
        records, attributes = arff.loadarff(io.StringIO(text))
    except (arff.ArffError, NotImplementedError, ValueError, IndexError) as error:
        cause = html.unescape(str(error))
        if isinstance(error, IndexError) or END in cause:
            cause = "a row has too few or too many values"
        raise ValueError(
            f"{path} cannot be read as ARFF: {cause}. "
            "Mend that, or save the table as CSV if it has sparse rows or string attributes."
        ) from error
    columns = {}
    for name in attributes.names()[:-1]:
        kind, levels = attributes[name]
        values = records[name][1:]
        if kind == "nominal":
            levels = list(dict.fromkeys(levels))
            codes = pd.Index(levels).get_indexer(values.astype(str))
            values = pd.Categorical.from_codes(codes, [html.unescape(level) for level in levels])
        elif kind == "date":
            values = values.astype(np.dtype("datetime64[us]"))
        elif kind != "numeric":
            raise ValueError(f"Attribute {name!r} of {path} is {kind}, which does not fit in a table.")
        columns[html.unescape(name)] = values
    return pd.DataFrame(columns)
