"""One type for each CSV column, from the types that pyarrow finds in each span."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dask_frf.files.csv_layout import NUMBER

# What a person would call a number: also "1,234.5", "(12)", "$5", "12 %" and "1'000".
_DRESSING = r"[-+\x{2212}$€£¥%()'\s\p{Zs}]*"
NUMBER_LIKE = rf"^{_DRESSING}[.,]?\d([\d.,'\x{{2019}}_\s\p{{Zs}}]*)([eE][-+]?\d+)?{_DRESSING}$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?/\d\d(\d\d)?|\d\d?[-.]\d\d?[-.]\d{4}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?, \d{{4}})([ T]\d\d?:.*)?$"
)


def clean_text(column: pa.ChunkedArray, markers: list[str]) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(column, pa.array(markers)), None, column)


@dataclass
class Evidence:
    """What one column has held so far."""

    types: set[pa.DataType] = field(default_factory=set)
    has_gaps: bool = False
    n_numbers: int = 0
    n_words: int = 0
    n_dates: int = 0  # Among the words.
    words: set[str] = field(default_factory=set)  # A few examples.
    odd_number: str | None = None  # One that pyarrow could not read.

    def add(self, column: pa.ChunkedArray, markers: list[str], decimal: str) -> None:
        type = column.type
        self.has_gaps |= column.null_count > 0
        if pa.types.is_null(type):
            return
        self.types.add(type)
        if pa.types.is_integer(type) or pa.types.is_floating(type):
            self.n_numbers += len(column) - column.null_count
            return
        if not pa.types.is_string(type):
            if pa.types.is_timestamp(type) or pa.types.is_date(type):
                self.n_dates += len(column) - column.null_count
            self.n_words += len(column) - column.null_count
            return
        cells = clean_text(column, markers).drop_null()
        is_number = pc.match_substring_regex(cells, NUMBER_LIKE)
        is_date = pc.match_substring_regex(cells, DATE_LIKE)
        self.n_dates += len(cells.filter(is_date))
        is_number = pc.and_not(is_number, is_date)
        numbers, words = cells.filter(is_number), cells.filter(pc.invert(is_number))
        self.n_numbers += len(numbers)
        self.n_words += len(words)
        if len(self.words) < 2:
            self.words.update(words.unique()[:3].to_pylist())
        if self.odd_number is None:
            is_plain = pc.match_substring_regex(numbers, f"^{NUMBER.replace('[.,]', f'[{decimal}]')}$")
            self.odd_number = next(iter(numbers.filter(pc.invert(is_plain))[:1].to_pylist()), None)

    def settle(self, name: str) -> pa.DataType:
        if self.types in ({pa.int64()}, {pa.bool_()}):
            return next(iter(self.types))
        if self.types <= {pa.int64(), pa.float64()}:
            return pa.float64()
        if all(pa.types.is_timestamp(type) or pa.types.is_date(type) for type in self.types):
            zones = {getattr(type, "tz", None) for type in self.types}
            if len(zones) == 1:
                is_fine = any(getattr(type, "unit", None) == "ns" for type in self.types)
                return pa.timestamp("ns" if is_fine else "us", zones.pop())
        # A single word among numbers is a marker for missing values, however common it is.
        if self.n_numbers and (self.n_numbers >= self.n_words or len(self.words) == 1):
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
            return f"but also {word!r}. Pass --missing {word!r} if that marks a missing value"
        return "but also other values. Pass --missing with each marker for a missing value"
