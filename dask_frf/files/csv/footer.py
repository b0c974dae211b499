"""Leave out the rows that spreadsheets and reports put below a table: totals, averages and notes."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from math import isclose
from typing import Any

import numpy as np
import pyarrow as pa

from dask_frf.files.csv.dialect import Dialect

MAX_ROWS = 20
_TOTAL = re.compile(
    r"(?i)[\s*=-]*((grand |sub[- ]?)?tota(ls?|le|al|ux)( g[eé]n[eé]ral)?|sum(me|a)?|gesamt(summe|ergebnis)?"
    r"|итого|合计|合計|总计)[\s*=:-]*"
)
_LABEL = re.compile(rf"{_TOTAL.pattern}|(average|avg|mean|median|m(in|ax)imum|count|stdev|overall):?")
_NOTE = re.compile(
    r"(?i)(sources?|notes?|quelle|totals?|rows|records) ?:|(generated|exported|printed|downloaded|copyright)[ :]"
    r"|©|\* |# |\(?\d+ (rows?|records?)\b|\W*end of (report|file|data)"
)


class Footer:
    """The running sums of one file's columns, which tell whether its last rows are data."""

    def __init__(self, path: str, dialect: Dialect) -> None:
        self.path = path
        self.dialect = dialect
        self.sums: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self.n_nonzero: Counter[str] = Counter()
        self.largest: dict[str, float] = {}

    def add(self, table: pa.Table) -> None:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type in (pa.int64(), pa.float64()):
                numbers = column.drop_null().to_numpy().astype(float)
                with np.errstate(all="ignore"):
                    self.sums[name] += numbers.sum()
                self.largest[name] = np.abs(numbers).max(initial=self.largest.get(name, 0))
                self.counts[name] += len(numbers)
                self.n_nonzero[name] += int(np.count_nonzero(numbers))

    def without_notes(self, text: str) -> str:
        """Remove lines such as "Source: ..." from a file's last span."""
        if len(self.dialect.names) == 1:
            return text
        body, notes = self._take_last_rows(text, lambda filled: len(filled) == 1 and bool(_NOTE.match(filled[0])))
        return body if notes else text

    def without_totals(self, text: str, table: pa.Table) -> str:
        """Remove totals and averages from a file's last span, which is parsed as `table` and has not been added."""
        body, rows = self._take_last_rows(text, lambda filled: len(filled) > 1 and bool(_LABEL.fullmatch(filled[0])))
        if not rows:
            body, rows = self._take_last_rows(text, lambda filled: True, max_rows=1)
            return body if rows and self._are_unlabelled_totals(rows[0], table) else text
        if self._are_like_data(body, rows):
            return text
        n_data_rows = len(table) - len(rows)
        self.add(table.slice(0, n_data_rows))
        doubtful = None
        for cells, parsed in zip(rows, table.slice(n_data_rows).to_pylist(), strict=True):
            label = _first_filled(cells)
            numbers = _numbers(parsed)
            is_total = bool(_TOTAL.fullmatch(label))
            agreeing = [value for name, value in numbers.items() if self._agrees(name, value, is_total)]
            agrees = 0 < len(numbers) <= 2 * len(agreeing)
            # "Average" is also a grade, and a small whole number is often near its column's mean.
            if agrees and (is_total or (len(agreeing) == len(numbers) and any(value % 1 for value in agreeing))):
                return body
            if not doubtful and (is_total or agrees):
                doubtful = label
        if doubtful:
            raise ValueError(
                f"The row {doubtful!r} at the end of {self.path} may be data or a row of totals: its numbers do not "
                "settle which. Delete all rows of totals, or move the row up if it is data."
            )
        return text

    def _are_like_data(self, body: str, rows: list[list[str]]) -> bool:
        """Say whether the label is a value of its column, as in a column of "Partial" and "Total" losses."""
        label = _first_filled(rows[-1])
        mark = re.escape(self.dialect.delimiter)
        is_above = re.search(rf'(?m)(^|{mark}) *"?{re.escape(label)}"? *{mark}', body)
        if not (is_above or any(label in row for row in rows[:-1])):
            return False
        # The totals of groups also recur, but they have empty cells where no row of data has one.
        _, rows_above = self._take_last_rows(body, lambda filled: True)
        others = [row for row in rows_above if label not in row]
        empty_columns = [j for j, cell in enumerate(rows[-1]) if not cell]
        return not others or all(any(not row[j] for row in others) for j in empty_columns)

    def _are_unlabelled_totals(self, cells: list[str], table: pa.Table) -> bool:
        """Say whether a last row with no known label has the sum of each column, and not by chance."""
        numbers = _numbers(table.slice(len(table) - 1).to_pylist()[0])
        if len(numbers) < (2 if all(cells) else 1):
            return False
        self.add(table.select(list(numbers)).slice(0, len(table) - 1))
        is_telling = any(
            self.n_nonzero[name] >= 5 and abs(value) > self.largest[name] for name, value in numbers.items()
        )
        return is_telling and all(isclose(value, self.sums[name]) for name, value in numbers.items())

    def _agrees(self, name: str, value: float, is_total: bool) -> bool:
        """Compare with the column's sum or mean, allowing for a cell that a spreadsheet shows with few decimals."""
        decimals = len(f"{value:f}".rstrip("0").partition(".")[2])
        if self.counts[name] < 2:
            return False
        expected = self.sums[name] / (1 if is_total else self.counts[name])
        return isclose(value, expected, rel_tol=1e-4, abs_tol=0.5 / 10**decimals)

    def _take_last_rows(
        self, text: str, accept: Callable[[list[str]], bool], max_rows: int = MAX_ROWS
    ) -> tuple[str, list[list[str]]]:
        """Take rows from the end while their filled cells are accepted. Return the text above, and those rows."""
        end = len(text)
        rows: list[list[str]] = []
        while end and len(rows) < max_rows:
            start = text.rfind("\n", 0, end - 1) + 1
            line = text[start:end]
            if line.count('"') % 2 or len(line) > csv.field_size_limit():  # A cell of several lines, or a huge row.
                break
            delimiter = self.dialect.delimiter
            read = csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " ")
            cells = [cell.strip() for cell in next(read)][: len(self.dialect.names)]
            if any(cells):
                if not accept([cell for cell in cells if cell]):
                    break
                rows.insert(0, cells + [""] * (len(self.dialect.names) - len(cells)))
            end = start
        return text[:end], rows


def _first_filled(cells: list[str]) -> str:
    return next(filter(None, cells))


def _numbers(row: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in row.items() if type(value) in (int, float)}
