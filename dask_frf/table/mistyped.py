"""Refuse columns that are not what their type says, once the whole table has been seen."""

import re
from collections.abc import Mapping

from dask_frf.table.numerals import NUMBER_LIKE, is_really_numbers
from dask_frf.table.schema import TEXT, Kinds, Schema, in_words, some


def check_times(schema: Schema, kinds: Kinds) -> None:
    for column, held in kinds.items():
        if len(held) > 1 and column not in schema.categorical:
            raise ValueError(f"Column {schema.label(column)!r} holds {in_words(held)}. Give it one type throughout.")


def check_is_text(label: str, kinds: frozenset[str], counts: Mapping[str, int]) -> None:
    """Refuse a column that only seems to be text, given what it holds and how often each level occurs."""
    otherwise = "If its values are categories, list it in categorical_features."
    if kinds - {TEXT}:
        raise ValueError(
            f"Column {label!r} is typed as text or mixes kinds of value: it holds {in_words(kinds)}. Give it one "
            f"type, in Dask's meta too, and make its missing values NaN or None. {otherwise}"
        )
    words = sorted(name for name in counts if not re.match(NUMBER_LIKE, name))
    n_words = sum(counts[word] for word in words)
    if is_really_numbers(sum(counts.values()) - n_words, n_words, len(words)):
        beside = f", beside {some(words, 3)}" if words else ""
        raise ValueError(
            f"Column {label!r} holds numbers as text{beside}. Convert it with pandas.to_numeric, where "
            f"errors='coerce' makes the rest missing. {otherwise}"
        )
