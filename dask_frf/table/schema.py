"""What a table's columns are."""

from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

MAX_FEATURES = 10_000_000
MAX_CLASSES = 65_535


class Schema(NamedTuple):
    n_features: int
    names: tuple[str, ...] | None  # only if every column has a name that is text
    categorical: tuple[int, ...]

    def label(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"

    def positions(self, columns: Iterable[Any], role: str) -> list[int]:
        """Look up columns that are given by name, by position or as a mask."""
        columns = [columns] if isinstance(columns, str) else list(columns)
        if len(columns) == self.n_features and all(isinstance(each, bool | np.bool_) for each in columns):
            return np.flatnonzero(columns).tolist()
        by_name = {name: position for position, name in enumerate(self.names or ())}
        found = []
        for column in columns:
            if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < self.n_features:
                found.append(int(column))
            elif column in by_name:
                found.append(by_name[column])
            else:
                choices = f"a name such as {some(self.names)}, or " if self.names else ""
                raise ValueError(
                    f"{role} has {column!r}, which is not a feature. "
                    f"Give {choices}a position from 0 to {self.n_features - 1}."
                )
        return found


def names_of(columns: Sequence[Any]) -> tuple[str, ...] | None:
    if not all(isinstance(name, str) for name in columns):
        return None
    if repeated := [name for name, times in Counter(columns).items() if times > 1]:
        raise ValueError(f"X has more than one column named {some(repeated)}. Give each a name of its own.")
    return tuple(map(str, columns))


def some(items: Sequence[Any], shown: int = 8) -> str:
    """A few of the items, for a message."""
    more = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(map(repr, items[:shown])) + more
