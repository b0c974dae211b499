"""Parse the tokens and the header of an ARFF file, by Weka's rules."""

import re
from typing import Literal, NamedTuple, TextIO

from dask_frf.files.text import compose_accents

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
    """A column, as the header declares it."""

    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    categories: tuple[str, ...] = ()  # of a nominal attribute
    date_format: str = ""  # for `strptime`


def arff_error(path: str, cause: str) -> ValueError:
    return ValueError(f"{path} cannot be read as ARFF: {cause}.")


def tokenize(line: str, path: str) -> list[str]:
    """Split a line into tokens. They keep their quotes, since `?` is a missing value and `'?'` is not."""
    tokens = _TOKEN.findall(line)
    if tokens and tokens[-1].startswith("%"):
        tokens.pop()
    if "'" in tokens or '"' in tokens:
        raise arff_error(path, f"a quote does not close in {line[:100]!r}. Write a quote inside quotes as \\'")
    return tokens


def unquote(token: str) -> str:
    return _ESCAPE.sub(_unescape, token[1:-1]) if token[0] in "'\"" else token


def _unescape(escape: re.Match[str]) -> str:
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
            attributes.append(_parse_attribute(compose_accents(line).strip(), path))
        elif start and not start.startswith(("%", "@")):
            break
    raise ValueError(f"{path} has no ARFF header that ends in @data. Pass --format if it is not ARFF.")


def _parse_attribute(line: str, path: str) -> Attribute:
    tokens = tokenize(line, path)
    if len(tokens) >= 3:
        name = unquote(tokens[1])
        kind = tokens[2].lower()
        rest = tokens[3:]
        if kind == "{" and rest[-1:] == ["}"]:
            return Attribute(name, "nominal", tuple(dict.fromkeys(map(unquote, rest[:-1]))))
        if kind in ("numeric", "real", "integer"):
            return Attribute(name, "numeric")
        if kind == "string":
            return Attribute(name, "string")
        if kind == "date":
            pattern = " ".join(map(unquote, rest)) or "yyyy-MM-dd'T'HH:mm:ss"
            return Attribute(name, "date", date_format=_translate_date_format(pattern, path))
    raise arff_error(path, f"{line[:100]!r} does not declare a numeric, nominal, string or date attribute")


def _translate_date_format(pattern: str, path: str) -> str:
    """Translate a pattern of Java's SimpleDateFormat into one for `strptime`."""
    pieces = []
    for match in re.finditer(r"(?P<letter>[A-Za-z])\1*|'(?P<quoted>[^']*)'|.", pattern):
        piece = match[0]
        if not match["letter"]:
            literal = match["quoted"] or piece[0]  # Two quotes in a row stand for one.
            pieces.append(literal.replace("%", "%%"))
        elif piece in _DATE_FIELDS:
            pieces.append(_DATE_FIELDS[piece])
        else:
            raise arff_error(path, f"{piece!r} in the date format {pattern!r} is not supported")
    return "".join(pieces)
