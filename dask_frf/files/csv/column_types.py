"""One type for each CSV column, from the types that pyarrow finds in each span."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dask_frf.files.arrow_types import FLOAT_DIGITS, LONG_INTEGER
from dask_frf.table.dates import DATE_LIKE
from dask_frf.table.numerals import NUMBER_LIKE, is_really_numbers

_NUMERIC = {pa.int64(), pa.float64()}


def clean_text(column: pa.ChunkedArray, markers: list[str]) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(column, pa.array(markers)), None, column)


def _split(cells: pa.ChunkedArray, pattern: str) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """The cells that match, and the others."""
    matches = pc.match_substring_regex(cells, pattern)
    return cells.filter(matches), cells.filter(pc.invert(matches))


def is_huge(column: pa.ChunkedArray) -> bool:
    """Whether a column of floats may have been written with more digits than a float holds."""
    return column.type == pa.float64() and pc.any(pc.greater_equal(pc.abs(column), 1e15), min_count=0).as_py()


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
    has_na: bool = False  # Whether NA is among its text.
    has_blanks: bool = False  # Whether empty cells are.
    n_codes: int = 0  # Words of two capitals, such as FR.
    has_prefixes: bool = False  # Whether a whole number starts with a zero or a plus sign.
    most_digits: int = 0  # Before the decimal mark, among its huge floats.
    has_fractions: bool = False

    def add(self, column: pa.ChunkedArray, markers: list[str], decimal: str) -> None:
        self.has_gaps |= column.null_count > 0
        if column.type == pa.null():
            return
        self.types.add(column.type)
        n_values = len(column) - column.null_count
        if column.type in _NUMERIC:
            self.n_numbers += n_values
            self.has_fractions |= column.type == pa.float64() and not is_huge(column)
        elif column.type == pa.string():
            cells = clean_text(column, markers)
            gaps = pc.utf8_trim_whitespace(column.filter(cells.is_null())).unique().to_pylist()
            self.has_na |= "NA" in gaps
            self.has_blanks |= "" in gaps
            self._add_text(cells.drop_null(), decimal)
        else:
            self.n_words += n_values
            self.n_dates += n_values * _is_date(column.type)

    def _add_text(self, cells: pa.ChunkedArray, decimal: str) -> None:
        numbers, words = _split(cells, NUMBER_LIKE)
        self.n_numbers += len(numbers)
        self.n_words += len(words)
        self.n_dates += len(_split(words, DATE_LIKE)[0])
        self.n_codes += len(_split(words, "^[A-Z]{2}$")[0])
        if len(self.words) < 2:
            self.words.update(words.unique()[:3].to_pylist())
        if odd := _split(numbers, rf"^[-+]?\d*[{decimal}]?\d*([eE][-+]?\d+)?$")[1][:1].to_pylist():
            self.odd_number = self.odd_number or odd[0]

    def add_spelling(self, numbers: pa.ChunkedArray, text: pa.ChunkedArray) -> None:
        """Compare a span's whole numbers, or its very large floats, with the cells that they were read from."""
        cells = text.filter(numbers.is_valid())
        if numbers.type == pa.int64():
            self.has_prefixes |= len(_split(cells, r"^(0[0-9xX]|\+)")[0]) > 0
        else:
            self.has_fractions |= len(_split(cells, r"^[-+]?\d+$")[1]) > 0
            digits = pc.utf8_length(pc.replace_substring_regex(cells, r"^[-+]?(\d*).*", r"\1"))
            self.most_digits = max(self.most_digits, pc.max(digits).as_py())

    def na_is_a_code(self, is_named_text: bool) -> bool:
        """Among codes of two capitals NA is Namibia, if the user says so or if missing values are empty cells."""
        return 0 < self.n_codes == self.n_words and (is_named_text or self.has_blanks)

    def is_lossy(self, type: pa.DataType, na_is_a_word: bool) -> bool:
        """Whether the column, when read as `type`, loses something that can tell two keys apart."""
        if type == pa.string():
            return self.has_na and not na_is_a_word
        return self.has_prefixes or self.most_digits > FLOAT_DIGITS

    def settle(self, name: str) -> pa.DataType:
        if self.types in ({pa.int64()}, {pa.bool_()}, {pa.time32("s")}):
            return next(iter(self.types))
        if self.types <= _NUMERIC:
            is_long = not self.has_fractions and FLOAT_DIGITS < self.most_digits <= LONG_INTEGER.precision
            return LONG_INTEGER if is_long else pa.float64()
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
