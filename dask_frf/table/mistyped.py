"""Refuse columns that are not what their type says, once the whole table has been seen."""

import heapq
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.records import Array
from dask_frf.table.dates import DATE_LIKE
from dask_frf.table.numerals import NUMBER_LIKE, is_really_numbers
from dask_frf.table.schema import TEXT, Kinds, Schema, in_words, some

_SHOWN_WORDS, _SHOWN_LETTERS = 3, 60
_DATES_SHARE = 0.8  # of a column of dates; fewer codes, such as 30-11-08, look like dates by chance
_LONGEST_VALUE = 100  # letters of a number or a date


class Spellings(NamedTuple):
    """How many rows of a text column spell numbers, and how many do not."""

    n_numbers: int
    n_words: int
    n_dates: int  # among the words
    words: list[str]  # the first few, sorted

    @classmethod
    def of(cls, names: list[str], rows: Array) -> "Spellings":
        import pyarrow as pa
        from pyarrow.compute import match_substring_regex

        text = pa.array([name[:_LONGEST_VALUE] for name in names], pa.string())
        is_number, is_date = (np.asarray(match_substring_regex(text, pattern)) for pattern in (NUMBER_LIKE, DATE_LIKE))
        words = heapq.nsmallest(_SHOWN_WORDS, compress(names, ~is_number))
        return cls(int(rows[is_number].sum()), int(rows[~is_number].sum()), int(rows[is_date].sum()), words)

    @classmethod
    def merged(cls, parts: Sequence["Spellings"]) -> "Spellings":
        *counts, words = zip(*parts, strict=True)
        n_numbers, n_words, n_dates = map(sum, counts)
        return cls(n_numbers, n_words, n_dates, heapq.nsmallest(_SHOWN_WORDS, set().union(*words)))

    @property
    def are_mostly_dates(self) -> bool:
        return self.n_dates > _DATES_SHARE * (self.n_numbers + self.n_words)


def check_times(schema: Schema, kinds: Kinds) -> None:
    for column, held in kinds.items():
        if len(held) > 1 and column not in schema.categorical:
            raise ValueError(f"Column {schema.label(column)!r} holds {in_words(held)}. Give it one type throughout.")


def check_is_text(label: str, kinds: frozenset[str], spellings: Spellings) -> None:
    """Refuse a column that only seems to be text, given what it holds."""
    otherwise = "If its values are categories, list it in categorical_features."
    if kinds - {TEXT}:
        raise ValueError(
            f"Column {label!r} is typed as text or mixes kinds of value: it holds {in_words(kinds)}. Give it one "
            f"type, in Dask's meta too, and make its missing values NaN or None. {otherwise}"
        )
    if is_really_numbers(spellings.n_numbers, spellings.n_words, len(spellings.words)):
        beside = f", beside {some([word[:_SHOWN_LETTERS] for word in spellings.words])}" if spellings.words else ""
        raise ValueError(
            f"Column {label!r} holds numbers as text{beside}. Convert it with pandas.to_numeric, where "
            f"errors='coerce' makes the rest missing. {otherwise}"
        )
