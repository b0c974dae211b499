"""Lay out text for a terminal. Names and labels from users' data must show as text, and do nothing more."""

from collections.abc import Iterable
from typing import Any


def printable(name: Any, width: int = 40) -> str:
    """Put a name on one line, with control characters spelled out. A long name keeps both of its ends."""
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(name))
    if len(text) <= width:
        return text
    n_first = width // 2
    n_last = width - n_first - len("...")
    return f"{text[:n_first]}...{text[-n_last:]}"


def two_columns(rows: Iterable[tuple[str, str]], indent: str = "", name_width: int = 18) -> str:
    """Return a line for each name and its value, with the values aligned.

    The names get at least `name_width` characters, so that tables that follow one another line up.
    """
    rows = list(rows)
    width = max([name_width, *(len(name) for name, _ in rows)])
    return "\n".join(f"{indent}{name:<{width}}  {value}".rstrip() for name, value in rows)
