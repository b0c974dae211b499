"""Match a column's categories with those of training, by their value and not by how they are spelled.

A category is stored as text. Where all of a column's categories spell numbers or dates, those values are compared too.
"""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import RARE, Array
from dask_frf.table.schema import DATES, DURATIONS, NUMBERS, TEXT

# ONNX reads these patterns too. A code with a leading zero, such as 007, is not a number.
PATTERNS = {
    NUMBERS: r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,2})?",
    DATES: (
        r"[0-9]{4}-(0[1-9]|1[0-2])"
        r"(-[0-3][0-9]([ T][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?(Z|[-+][0-9]{2}:[0-9]{2})?)?)?"
    ),
}
BOOLEANS = {"True": 1.0, "true": 1.0, "TRUE": 1.0, "False": 0.0, "false": 0.0, "FALSE": 0.0}
LARGEST_EXACT = 2.0**53  # Beyond it, two integers can be one float.
NAME_BYTES = 160  # for a name in a dictionary, besides its characters
_COMPILED = {kind: re.compile(pattern) for kind, pattern in PATTERNS.items()}
_NANOSECONDS = re.compile(r"\.[0-9]{7}")
_INTERVAL = re.compile(r"([(\[])(-?[0-9]+)(?:\.0)?, (-?[0-9]+)(?:\.0)?([)\]])")


class Categories:
    """The categories of one column, which have the bins after RARE in the order of `names`.

    `kinds` says what the column held in training. With `nearest`, an unseen number or date takes the bin of the
    nearest known one.
    """

    def __init__(self, names: Sequence[str], kinds: frozenset[str], nearest: bool = False) -> None:
        self.is_text, self.nearest = TEXT in kinds, nearest
        self.by_name = {name: RARE + 1 + k for k, name in enumerate(names)}
        for name in names:
            for other in _other_spellings(name, kinds):
                self.by_name.setdefault(other, self.by_name[name])
        self.kind = value_kind(names)
        values = values_of(names, self.kind) if self.kind else np.empty(0)
        order = np.argsort(values, kind="stable")
        self.values, self.bins = values[order], RARE + 1 + order
        self.midpoints = self.values[:-1] / 2 + self.values[1:] / 2

    def bins_of(self, names: Sequence[str], kinds: frozenset[str]) -> tuple[list[int], bool]:
        """Return the bin of each name, and whether every name is known or is a value of the column's kind."""
        bins = [self.by_name.get(name, RARE) for name in names]
        if RARE not in bins:
            return bins, True
        if self.kind is None or (self.is_text and DATES in kinds):  # Dates in text may be in any time zone.
            return bins, False
        unseen = [k for k, bin_ in enumerate(bins) if bin_ == RARE]
        values = values_of([names[k] for k in unseen], self.kind)
        closest = np.searchsorted(self.midpoints, values)
        if self.nearest:
            matches = ~np.isnan(values)
        elif self.is_text and TEXT in kinds:  # As text, "1.1" and "1.10" are two categories.
            matches = np.zeros(len(values), bool)
        else:
            matches = are_equal(values, self.values[closest], self.kind)
        for k, bin_ in zip(unseen, np.where(matches, self.bins[closest], RARE).tolist(), strict=True):
            bins[k] = bin_
        return bins, not np.isnan(values).any()


def value_kind(names: Sequence[str]) -> str | None:
    """Return NUMBERS or DATES if all the names spell such values."""
    for kind in NUMBERS, DATES:
        if names and not any(math.isnan(_value_of(name, kind)) for name in names):
            return kind
    return None


def values_of(names: Sequence[str], kind: str) -> Array:
    """Return the numbers, or the seconds since 1970, that the names spell, with NaN for any other name."""
    return np.array([_value_of(name, kind) for name in names], np.float64)


def _value_of(name: str, kind: str) -> float:
    if not _COMPILED[kind].fullmatch(name):
        return BOOLEANS.get(name, math.nan) if kind == NUMBERS else math.nan
    if kind == NUMBERS:
        return float(name)
    try:
        moment = datetime.fromisoformat(f"{name}-01" if name.count("-") == 1 else name)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def are_equal(values: Array, others: Array, kind: str) -> Array:
    """Compare values. A fraction equals its float32 copy, but a large whole number does not."""
    equal = (values == others) & (np.abs(values) < LARGEST_EXACT)
    if kind == NUMBERS:
        with np.errstate(over="ignore"):
            equal |= (values != np.floor(values)) & (values.astype(np.float32) == others.astype(np.float32))
    return np.asarray(equal)


def without_repeats(names: list[str], kinds: frozenset[str]) -> list[str]:
    """Keep one spelling of each value, where partitions gave several, as True and 1."""
    kind = None if TEXT in kinds else value_kind(names)
    if kind is None:
        return names
    values = values_of(names, kind)
    if kind == DATES:  # Seconds as floats do not tell nanoseconds apart.
        values[[bool(_NANOSECONDS.search(name)) for name in names]] = np.nan
    order = np.argsort(values, kind="stable")
    later, earlier = values[order[1:]], values[order[:-1]]
    repeats = order[1:][(later == earlier) & (np.abs(later) < LARGEST_EXACT)]
    return list(np.delete(np.array(names, object), repeats))


def _other_spellings(name: str, kinds: frozenset[str]) -> Iterator[str]:
    """Yield the other ways in which pandas may spell a category.

    It turns an interval's ends into floats beside a missing value, and spells a duration unlike Python.
    """
    if interval := _INTERVAL.fullmatch(name):
        yield interval.expand(r"\1\2, \3\4")
        yield interval.expand(r"\1\2.0, \3.0\4")
    elif kinds == {DURATIONS}:
        import pandas as pd

        duration: Any = pd.to_timedelta(name, errors="coerce")
        if duration is not pd.NaT:
            yield str(duration)
            yield str(duration.to_pytimedelta())
