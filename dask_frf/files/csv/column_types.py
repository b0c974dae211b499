"""Choose one type for each CSV column, from the types that pyarrow finds in each span."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dask_frf.files.arrow.types import FLOAT_DIGITS, LONG_INTEGER
from dask_frf.table.dates import DATE_LIKE
from dask_frf.table.numerals import NUMBER_LIKE, is_really_numbers

_NUMERIC = {pa.int64(), pa.float64()}
_HUGE = 10.0**FLOAT_DIGITS


def clean_text(column: pa.ChunkedArray, markers: list[str]) -> pa.ChunkedArray:
    """Trim the cells, and make those that are `markers` missing."""
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(column, pa.array(markers)), None, column)


def _count_matches(cells: pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py()


def _split(cells: pa.ChunkedArray, pattern: str) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Return the cells that match, and the others."""
    matches = pc.match_substring_regex(cells, pattern)
    return cells.filter(matches), cells.filter(pc.invert(matches))


def is_huge(column: pa.ChunkedArray) -> bool:
    """Say whether a column of floats may have been written with more digits than a float holds."""
    return column.type == pa.float64() and pc.any(pc.greater_equal(pc.abs(column), _HUGE), min_count=0).as_py()


def _is_date(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type))


@dataclass
class Evidence:
    """What one column has held in the spans so far, from which its type is chosen."""

    types: set[pa.DataType] = field(default_factory=set)
    has_missing: bool = False
    n_numbers: int = 0
    n_dates: int = 0
    n_words: int = 0  # cells that are not numbers, dates included
    words: set[str] = field(default_factory=set)  # a few examples
    odd_number: str | None = None  # one that pyarrow could not read
    has_na: bool = False  # whether NA is among its text
    has_blanks: bool = False  # whether empty cells are among its text
    n_codes: int = 0  # words of two capitals, such as FR
    has_prefixes: bool = False  # whether a whole number starts with a zero or a plus sign
    most_digits: int = 0  # before the decimal mark, among its huge floats
    has_fractions: bool = False

    def add(self, column: pa.ChunkedArray, markers: list[str], decimal: str) -> None:
        self.has_missing |= column.null_count > 0
        if column.type == pa.null():
            return
        self.types.add(column.type)
        n_values = len(column) - column.null_count
        if column.type in _NUMERIC:
            self.n_numbers += n_values
            self.has_fractions |= column.type == pa.float64() and not is_huge(column)
        elif column.type == pa.string():
            cells = clean_text(column, markers)
            missing_cells = pc.utf8_trim_whitespace(column.filter(cells.is_null())).unique().to_pylist()
            self.has_na |= "NA" in missing_cells
            self.has_blanks |= "" in missing_cells
            self._add_text(cells.drop_null(), decimal)
        else:
            self.n_words += n_values
            if _is_date(column.type):
                self.n_dates += n_values

    def _add_text(self, cells: pa.ChunkedArray, decimal: str) -> None:
        numbers, words = _split(cells, NUMBER_LIKE)
        self.n_numbers += len(numbers)
        self.n_words += len(words)
        self.n_dates += _count_matches(words, DATE_LIKE)
        self.n_codes += _count_matches(words, "^[A-Z]{2}$")
        if len(self.words) < 2:
            self.words.update(words.unique()[:3].to_pylist())
        _, odd_numbers = _split(numbers, rf"^[-+]?\d*[{decimal}]?\d*([eE][-+]?\d+)?$")
        if len(odd_numbers) and not self.odd_number:
            self.odd_number = odd_numbers[0].as_py()

    def add_spelling(self, numbers: pa.ChunkedArray, text: pa.ChunkedArray) -> None:
        """Compare a span's whole numbers, or its very large floats, with the cells that they were read from."""
        cells = text.filter(numbers.is_valid())
        if numbers.type == pa.int64():
            self.has_prefixes |= _count_matches(cells, r"^(0[0-9xX]|\+)") > 0
        else:
            _, fractions = _split(cells, r"^[-+]?\d+$")
            self.has_fractions |= len(fractions) > 0
            digits = pc.utf8_length(pc.replace_substring_regex(cells, r"^[-+]?(\d*).*", r"\1"))
            self.most_digits = max(self.most_digits, pc.max(digits).as_py())

    def na_is_a_code(self, is_named_text: bool) -> bool:
        """Say whether NA is a code among others, such as Namibia's.

        That needs the user to have named the column as text, or else blank cells, which then mark what is missing.
        """
        return 0 < self.n_codes == self.n_words and (is_named_text or self.has_blanks)

    def is_lossy(self, arrow_type: pa.DataType, na_is_a_category: bool) -> bool:
        """Say whether the column, when read as `arrow_type`, loses something that can tell two keys apart."""
        if arrow_type == pa.string():
            return self.has_na and not na_is_a_category
        return self.has_prefixes or self.most_digits > FLOAT_DIGITS

    def choose_type(self, name: str) -> pa.DataType:
        """Return the type to read the column in, or refuse a mixture that is probably a mistake."""
        if self.types in ({pa.int64()}, {pa.bool_()}, {pa.time32("s")}):
            return next(iter(self.types))
        if self.types <= _NUMERIC:
            is_long = not self.has_fractions and FLOAT_DIGITS < self.most_digits <= LONG_INTEGER.precision
            return LONG_INTEGER if is_long else pa.float64()
        if all(map(_is_date, self.types)):
            zones = {getattr(each, "tz", None) for each in self.types}
            if len(zones) == 1:
                is_fine = any(getattr(each, "unit", None) == "ns" for each in self.types)
                return pa.timestamp("ns" if is_fine else "us", zones.pop())
        if is_really_numbers(self.n_numbers, self.n_words, len(self.words)):
            advice = self._advice_on_numbers()
            raise ValueError(f"Column {name!r} holds numbers, {advice}, or --categorical {name!r} if it is text.")
        if 2 * self.n_dates > self.n_words:  # 01/02/2024 is two different days.
            raise ValueError(
                f"Column {name!r} holds dates, but not all in one ISO form (it has {sorted(self.words)[:3]}). "
                "Save them as 2024-01-31, pass --missing with any marker for a missing one, "
                f"or pass --categorical {name!r} to read them as text."
            )
        return pa.string()

    def _advice_on_numbers(self) -> str:
        if self.odd_number is not None:
            return (
                f"but {self.odd_number!r} is not a plain one. Save it without units and thousands separators, "
                "or pass --decimal with the right mark"
            )
        if self.words:
            word = min(self.words)[:60]
            return f"but also {word!r}. Mend or delete its row, pass --missing {word!r} if it marks a missing value"
        return "but also other values. Pass --missing with each marker for a missing value"
