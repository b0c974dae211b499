"""What a table's columns are."""

from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

MAX_FEATURES = 10_000_000
MAX_CLASSES = 65_535

NUMBERS, TEXT, DATES, DURATIONS = "numbers", "text", "dates", "durations"
Kinds = dict[int, frozenset[str]]  # what columns hold. One that is not listed holds numbers, or nothing


class Schema(NamedTuple):
    n_features: int
    names: tuple[str, ...] | None  # see `names_of`
    categorical: tuple[int, ...]
    text_dates: tuple[int, ...] = ()  # columns whose text is read as ISO dates

    def label(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"

    def find(self, columns: Sequence[Any]) -> list[int]:
        """The features' positions among a frame's columns: by name if both have names, else in order."""
        names = names_of(columns)
        if not (self.names and names):
            self.check_width(len(columns))
            return list(range(self.n_features))
        places = {name: place for place, name in enumerate(names)}
        if absent := [name for name in self.names if name not in places]:
            raise ValueError(f"X lacks features that the forest was trained on: {some(absent)}. Add those columns.")
        return [places[name] for name in self.names]

    def check_width(self, n_columns: int) -> None:
        if n_columns != self.n_features:
            raise ValueError(
                f"X has {n_columns} features, but RandomForest is expecting {self.n_features} features as input."
            )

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
    """A frame's column labels as text. Labels that are all integers only number the columns."""
    if all(isinstance(label, Integral) for label in columns):
        return None
    names = tuple(map(str, columns))
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"X has more than one column named {some(repeated)}. Give each a name of its own.")
    return names


def all_kinds(parts: Iterable[Kinds]) -> Kinds:
    """Those of a table, from those of its parts."""
    kinds: Kinds = {}
    for part in parts:
        kinds |= {column: held | kinds.get(column, held) for column, held in part.items()}
    return kinds


def in_words(kinds: Iterable[str]) -> str:
    return " and ".join(sorted(kinds))


def some(items: Sequence[Any], shown: int = 8) -> str:
    """A few of the items, for a message."""
    more = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(map(repr, items[:shown])) + more
