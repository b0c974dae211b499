"""Show names and labels from users' data as text, and nothing more."""

from typing import Any


def printable(name: Any, width: int = 40) -> str:
    """On one line, with control characters spelled out. A long name keeps both ends, where names tend to differ."""
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(name))
    return text if len(text) <= width else f"{text[: width // 2]}...{text[-(width - width // 2 - 3) :]}"
