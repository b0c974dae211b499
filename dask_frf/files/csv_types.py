"""One type for each CSV column, from the types that pyarrow finds in each span."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dask_frf.table.numerals import NUMBER_LIKE, is_really_numbers

_NUMERIC = {pa.int64(), pa.float64()}
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?/\d\d(\d\d)?|\d\d?[-.]\d\d?[-.]\d{4}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?, \d{{4}})([ T]\d\d?:.*)?$"
)


def clean_text(column: pa.ChunkedArray, markers: list[str]) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(column, pa.array(markers)), None, column)


def _split(cells: pa.ChunkedArray, pattern: str) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """The cells that match, and the others."""
    matches = pc.match_substring_regex(cells, pattern)
    return cells.filter(matches), cells.filter(pc.invert(matches))


def _is_date(type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(type) or pa.types.is_date(type))


@dataclass
class Evidence:
    """What one column has held so far."""

    types: set[pa.DataType] = field(default_factory=set)
    has_gaps: bool = False
    n_numbers: int = 0
    n_dates: int = 0
    n_words: int = 0  # Dates too.
    words: set[str] = field(default_factory=set)  # A few examples.
    odd_number: str | None = None  # One that pyarrow could not read.

    def add(self, column: pa.ChunkedArray, markers: list[str], decimal: str) -> None:
        self.has_gaps |= column.null_count > 0
        if column.type == pa.null():
            return
        self.types.add(column.type)
        n_values = len(column) - column.null_count
        if column.type in _NUMERIC:
            self.n_numbers += n_values
        elif column.type == pa.string():
            self._add_text(clean_text(column, markers).drop_null(), decimal)
        else:
            self.n_words += n_values
            self.n_dates += n_values * _is_date(column.type)

    def _add_text(self, cells: pa.ChunkedArray, decimal: str) -> None:
        numbers, words = _split(cells, NUMBER_LIKE)
        self.n_numbers += len(numbers)
        self.n_words += len(words)
        self.n_dates += len(_split(words, DATE_LIKE)[0])
        if len(self.words) < 2:
            self.words.update(words.unique()[:3].to_pylist())
        if odd := _split(numbers, rf"^[-+]?\d*[{decimal}]?\d*([eE][-+]?\d+)?$")[1][:1].to_pylist():
            self.odd_number = self.odd_number or odd[0]

    def settle(self, name: str) -> pa.DataType:
        if self.types in ({pa.int64()}, {pa.bool_()}):
            return next(iter(self.types))
        if self.types <= _NUMERIC:
            return pa.float64()
        if all(map(_is_date, self.types)):
            zones = {getattr(type, "tz", None) for type in self.types}
            if len(zones) == 1:
                is_fine = any(getattr(type, "unit", None) == "ns" for type in self.types)
                return pa.timestamp("ns" if is_fine else "us", zones.pop())
        if is_really_numbers(self.n_numbers, self.n_words, len(self.words)):
            raise ValueError(f"Column {name!r} holds numbers, {self._cure()}, or --categorical {name!r} if it is text.")
        if 2 * self.n_dates > self.n_words:  # 01/02/2024 is two different days.
            raise ValueError(
                f"Column {name!r} holds dates, but not all in one ISO form (it has {sorted(self.words)[:3]}). "
                "Save them as 2024-01-31, pass --missing with any marker for a missing one, "
                f"or pass --categorical {name!r} to read them as text."
            )
        return pa.string()

    def _cure(self) -> str:
        if self.odd_number is not None:
            return (
                f"but {self.odd_number!r} is not a plain one. Save it without units and thousands separators, "
                "or pass --decimal with the right mark"
            )
        if self.words:
            word = min(self.words)[:60]
            return f"but also {word!r}. Mend or delete its row, pass --missing {word!r} if it marks a missing value"
        return "but also other values. Pass --missing with each marker for a missing value"
