"""Describe a table's features, and find them among the columns that the user gives."""

from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

MAX_FEATURES = 10_000_000
MAX_CLASSES = 65_535

NUMBERS, TEXT, DATES, DURATIONS = "numbers", "text", "dates", "durations"
# The kinds of value in each column, by its position. One that is not listed holds numbers, or nothing.
Kinds = dict[int, frozenset[str]]


class Schema(NamedTuple):
    """The number, names and types of a table's features."""

    n_features: int
    names: tuple[str, ...] | None  # see `names_of`
    categorical: tuple[int, ...]  # the positions of the categorical features
    text_dates: tuple[int, ...] = ()  # columns whose text is read as ISO dates

    def label(self, column: int) -> str:
        """Return a feature's name, or make one of its position."""
        return self.names[column] if self.names else f"x{column}"

    def find(self, columns: Sequence[Any]) -> list[int]:
        """Return the features' positions among a frame's columns: by name if both have names, else in order."""
        names = names_of(columns)
        if not (self.names and names):
            self.check_width(len(columns))
            return list(range(self.n_features))
        by_name = {name: position for position, name in enumerate(names)}
        if absent := [name for name in self.names if name not in by_name]:
            raise ValueError(
                f"X lacks features that the forest was trained on: {first_few(absent)}. Add those columns."
            )
        return [by_name[name] for name in self.names]

    def check_width(self, n_columns: int) -> None:
        if n_columns != self.n_features:
            raise ValueError(
                f"X has {n_columns} features, but RandomForest is expecting {self.n_features} features as input."
            )

    def positions(self, columns: Iterable[Any], parameter: str) -> list[int]:
        """Look up the features that a user's `parameter` gives by name, by position or as a mask."""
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
                choices = f"a name such as {first_few(self.names)}, or " if self.names else ""
                raise ValueError(
                    f"{parameter} has {column!r}, which is not a feature. "
                    f"Give {choices}a position from 0 to {self.n_features - 1}."
                )
        return found


def names_of(columns: Sequence[Any]) -> tuple[str, ...] | None:
    """Return a frame's column labels as text, or None if they are all integers and so only number the columns."""
    if all(isinstance(label, Integral) for label in columns):
        return None
    names = tuple(map(str, columns))
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"X has more than one column named {first_few(repeated)}. Give each a name of its own.")
    return names


def all_kinds(parts: Iterable[Kinds]) -> Kinds:
    """Merge the kinds of value that were found in several parts of a table."""
    kinds: Kinds = {}
    for part in parts:
        kinds |= {column: held | kinds.get(column, held) for column, held in part.items()}
    return kinds


def in_words(kinds: Iterable[str]) -> str:
    return " and ".join(sorted(kinds))


def first_few(items: Sequence[Any], shown: int = 8) -> str:
    """List the first few items, for a message."""
    more = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(map(repr, items[:shown])) + more
