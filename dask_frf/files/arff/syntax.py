"""The tokens and the header of an ARFF file, by Weka's rules."""

import re
from typing import NamedTuple, TextIO

from dask_frf.files.text import composed

# Commas and spaces both separate tokens. A comment runs to the end of its line.
_TOKEN = re.compile(r"""[^\x00- ,%'"{}]+|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|['"{}]""")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_DATE_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "SSS": "%f"},
    **{"EEEE": "%A", "EEE": "%a", "a": "%p", "Z": "%z", "X": "%z", "XX": "%z", "XXX": "%z"},
}


class Attribute(NamedTuple):
    name: str
    kind: str  # numeric, nominal, string or date.
    levels: tuple[str, ...] = ()
    date_format: str = ""  # For `strptime`.


def unreadable(path: str, cause: str) -> ValueError:
    return ValueError(f"{path} cannot be read as ARFF: {cause}.")


def tokens_of(line: str, path: str) -> list[str]:
    """Tokens keep their quotes, since `?` is a missing value and `'?'` is not."""
    tokens = _TOKEN.findall(line)
    if tokens and tokens[-1].startswith("%"):
        tokens.pop()
    if "'" in tokens or '"' in tokens:
        raise unreadable(path, f"a quote does not close in {line[:100]!r}. Write a quote inside quotes as \\'")
    return tokens


def unquoted(token: str) -> str:
    return _ESCAPE.sub(_unescaped, token[1:-1]) if token[0] in "'\"" else token


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _CONTROLS.get(code, code)


def read_header(stream: TextIO, path: str) -> tuple[list[Attribute], int]:
    """Read through the line `@data`. Return the attributes, and how many characters were read."""
    attributes: list[Attribute] = []
    length = 0
    while line := stream.readline():
        length += len(line)
        start = line.lstrip().lower()
        if start.startswith("@data"):
            return attributes, length
        if start.startswith("@attribute"):
            attributes.append(_attribute(composed(line).strip(), path))
        elif start and not start.startswith(("%", "@")):
            break
    raise ValueError(f"{path} has no ARFF header that ends in @data. Pass --format if it is not ARFF.")


def _attribute(line: str, path: str) -> Attribute:
    tokens = tokens_of(line, path)
    if len(tokens) >= 3:
        name, kind, rest = unquoted(tokens[1]), tokens[2].lower(), tokens[3:]
        if kind == "{" and rest[-1:] == ["}"]:
            return Attribute(name, "nominal", tuple(dict.fromkeys(map(unquoted, rest[:-1]))))
        if kind in ("numeric", "real", "integer"):
            return Attribute(name, "numeric")
        if kind == "string":
            return Attribute(name, kind)
        if kind == "date":
            pattern = " ".join(map(unquoted, rest)) or "yyyy-MM-dd'T'HH:mm:ss"
            return Attribute(name, kind, date_format=_date_format(pattern, path))
    raise unreadable(path, f"{line[:100]!r} does not declare a numeric, nominal, string or date attribute")


def _date_format(pattern: str, path: str) -> str:
    """Translate a pattern of Java's SimpleDateFormat."""
    pieces = []
    for piece in re.finditer(r"([A-Za-z])\1*|'([^']*)'|.", pattern):
        if not piece[1]:
            pieces.append((piece[2] or piece[0][0]).replace("%", "%%"))
        elif piece[0] in _DATE_FIELDS:
            pieces.append(_DATE_FIELDS[piece[0]])
        else:
            raise unreadable(path, f"{piece[0]!r} in the date format {pattern!r} is not supported")
    return "".join(pieces)
