"""Refuse columns that are not what their type says, once the whole table has been seen."""

import heapq
import re
from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.dates import DATE_LIKE
from dask_frf.table.numerals import NUMBER_LIKE, is_really_numbers
from dask_frf.table.schema import TEXT, Kinds, Schema, first_few, in_words

_SHOWN_WORDS = 3
_SHOWN_LETTERS = 60
_DATES_SHARE = 0.8  # A smaller share of codes, such as 30-11-08, may look like dates by chance.


class Numerals(NamedTuple):
    """How many rows of a text column spell numbers, and how many do not."""

    n_numbers: int
    n_words: int
    words: list[str]  # the first few, sorted

    @classmethod
    def of(cls, names: list[str], rows: Array) -> Numerals:
        """Count from a column's distinct values, and the number of rows that have each."""
        match_number = re.compile(NUMBER_LIKE).match
        is_word = np.array([match_number(name) is None for name in names], bool)
        words = heapq.nsmallest(_SHOWN_WORDS, compress(names, is_word))
        return cls(n_numbers=int(rows[~is_word].sum()), n_words=int(rows[is_word].sum()), words=words)

    @classmethod
    def merged(cls, parts: Sequence[Numerals]) -> Numerals:
        return cls(
            n_numbers=sum(part.n_numbers for part in parts),
            n_words=sum(part.n_words for part in parts),
            words=heapq.nsmallest(_SHOWN_WORDS, {word for part in parts for word in part.words}),
        )


def are_mostly_dates(texts: Collection[str]) -> bool:
    n_dates = sum(1 for text in texts if re.match(DATE_LIKE, text))
    return n_dates > _DATES_SHARE * len(texts)


def check_times(schema: Schema, kinds: Kinds) -> None:
    """Refuse a numeric feature that holds dates in one block and durations in another."""
    for column, held in kinds.items():
        if len(held) > 1 and column not in schema.categorical:
            raise ValueError(f"Column {schema.label(column)!r} holds {in_words(held)}. Give it one type throughout.")


def check_is_text(label: str, kinds: frozenset[str], numerals: Numerals) -> None:
    """Refuse a column that only seems to be text, given what it holds."""
    otherwise = "If its values are categories, list it in categorical_features."
    if kinds - {TEXT}:
        raise ValueError(
            f"Column {label!r} is typed as text or mixes kinds of value: it holds {in_words(kinds)}. Give it one "
            f"type, in Dask's meta too, and make its missing values NaN or None. {otherwise}"
        )
    if is_really_numbers(numerals.n_numbers, numerals.n_words, len(numerals.words)):
        words = [word[:_SHOWN_LETTERS] for word in numerals.words]
        beside = f", beside {first_few(words)}" if words else ""
        raise ValueError(
            f"Column {label!r} holds numbers as text{beside}. Convert it with pandas.to_numeric, where "
            f"errors='coerce' makes the rest missing. {otherwise}"
        )
