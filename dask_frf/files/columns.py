"""Choose columns by name, and match them between the files of one table."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence


def select_columns(names: Iterable[str], wanted: Collection[str] | None) -> list[str]:
    """Return those of a table's `names` that are wanted, in the table's order. None stands for all of them."""
    names = list(names)
    chosen = names if wanted is None else [name for name in names if name in wanted]
    if repeated := [name for name, count in Counter(chosen).items() if count > 1]:
        raise ValueError(f"More than one column is named {repeated[0]!r}. Rename one of them.")
    if not chosen:
        raise ValueError(f"None of the wanted columns is in the data, whose columns start with {names[:5]}.")
    return chosen


def select_if_any(names: Sequence[str], wanted: Collection[str] | None) -> list[str]:
    """Do as `select_columns` for one of several files, which may have none of the wanted columns."""
    if wanted is None:
        return select_columns(names, None)
    wanted = set(wanted)
    return [] if wanted.isdisjoint(names) else select_columns(names, wanted)


def union_of_names(names_by_file: Iterable[Sequence[str]]) -> list[str]:
    """Return the names of the first file's columns, and then those that only later files have."""
    union: list[str] = []
    for names in names_by_file:
        known = set(union)
        union += [name for name in names if name not in known]
    return union


def check_has_columns(path: str, names: Iterable[str], other_path: str, other_names: Iterable[str]) -> None:
    """Refuse a file that lacks a column of another. It may belong to another table, or may have renamed the column."""
    if absent := sorted(set(other_names).difference(names)):
        raise ValueError(
            f"{path} and {other_path} have different columns: only the latter has {absent[:5]}. "
            "Give all files the same columns, or leave those out (--drop)."
        )
