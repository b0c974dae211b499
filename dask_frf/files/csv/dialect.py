"""Find the dialect of a CSV file. DuckDB's sniffer proposes it, and an implausible proposal is refused."""

import csv
import io
import re
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from dask_frf.files.options import ReadOptions
from dask_frf.files.text import TextFile, compose_accents
from dask_frf.table.numerals import NUMBER_LIKE

HEAD_LINES = 200
HEAD_CHARS = 2**20
MAX_TITLE_LINES = 20
# The sniffer needs about 20 kB for each column, so it sees only a part of a wide file.
SNIFFED_CHARS = 4000
SNIFFED_COLUMNS = 200


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written, and where its data starts."""

    delimiter: str
    decimal: str
    header: bool
    names: list[str]
    lines_before_data: int
    ends_in_delimiter: bool  # on every line, which makes a last column with no name and no values


class Row(NamedTuple):
    """A row's cells, with the numbers of the file's lines that come before its start and before its end."""

    lines_before: int
    lines_through: int
    cells: list[str]


class Proposal(NamedTuple):
    """What the sniffer proposes. The defaults stand where it gives up."""

    delimiter: str = ","
    skip: int = 0
    header: bool = True
    types: tuple[str, ...] = ()


def sniff(file: TextFile, options: ReadOptions) -> Dialect:
    """Work out from a file's first lines whatever the options leave open."""
    lines = _read_head(file, options.skip_rows or 0)
    delimiter = options.delimiter or _sniff_delimiter(lines)
    rows = _parse_rows(file.path, lines, delimiter, options.skip_rows or 0)
    if options.skip_rows is None:
        rows = rows[_count_title_rows(file.path, rows, options) :]
    first = rows[0]
    if len(first.cells) == 1 and not options.delimiter and len(rows) > 1:
        _check_one_column(file.path, rows)
    rows = [row for row in rows if len(row.cells) == len(first.cells)]  # Reading reports the others.
    possible_marks = ["."] if delimiter == "," else [".", ","]
    marks = [options.decimal] if options.decimal else possible_marks
    proposals = {mark: _propose_for_rows(rows, options, decimal_separator=mark, skip=0) for mark in marks}
    decimal = max(marks, key=lambda mark: proposals[mark].types.count("DOUBLE"))
    header = proposals[decimal].header if options.header is None else options.header
    if decimal == "," and not options.decimal:
        _check_decimal_commas(file.path, rows)
    if options.header is None:
        _check_header(file.path, rows, header)
    names = [(cell if header else "") or f"column{i}" for i, cell in enumerate(first.cells, 1)]
    ends_in_delimiter = header and not any(row.cells[-1] for row in rows)
    return Dialect(
        delimiter=delimiter,
        decimal=decimal,
        header=header,
        names=names[:-1] if ends_in_delimiter else names,
        lines_before_data=first.lines_through if header else first.lines_before,
        ends_in_delimiter=ends_in_delimiter,
    )


def has_same_names(file: TextFile, dialect: Dialect, options: ReadOptions) -> bool:
    """Say whether a file plainly has another's columns. This is much quicker than sniffing it."""
    skip = options.skip_rows or 0
    rows = _parse_rows(file.path, _read_head(file, skip), dialect.delimiter, skip)
    if dialect.header:
        return any(row.cells == dialect.names for row in rows[: MAX_TITLE_LINES + 1])
    return len(rows[0].cells) == len(dialect.names)


def _read_head(file: TextFile, skip: int) -> list[str]:
    lines: list[str] = []
    size = 0
    with file.open() as stream:
        for line in islice(stream, skip, skip + HEAD_LINES):
            lines.append(compose_accents(line))
            size += len(line)
            if size > HEAD_CHARS and len(lines) > 5:
                break
    if any("\0" in line for line in lines):
        raise ValueError(f"{file.path} holds zero bytes. Pass --encoding utf-16, or --format if it is not CSV.")
    return lines


def _parse_rows(path: str, lines: list[str], delimiter: str, skipped: int) -> list[Row]:
    """Parse the rows that are not blank."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = []
    before = skipped
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(Row(before, skipped + reader.line_num, [cell.strip() for cell in cells]))
            before = skipped + reader.line_num
    except csv.Error as error:
        if not rows:
            raise ValueError(f"{path} does not start with a row of cells ({error}). Pass --delimiter.") from error
    if not rows:
        raise ValueError(f"{path} is empty{' below --skip-rows' if skipped else ''}.")
    return rows


@lru_cache(maxsize=8)  # A command asks for a file's names and then for its rows.
def _propose(sample: str, **settings: Any) -> Proposal:
    import duckdb  # Workers need not hold it.

    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    settings = {"quote": '"', "escape": '"', "comment": "", **settings}
    arguments = "".join(f", {name} = ${name}" for name in settings)
    query = f"SELECT Delimiter, SkipRows, HasHeader, Columns FROM sniff_csv($path{arguments})"
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=config) as database:
        path = Path(folder, "sample.csv")
        path.write_text(sample, encoding="utf-8")
        try:
            delimiter, skip, header, columns = database.execute(query, {"path": str(path), **settings}).fetchall()[0]
        except duckdb.InvalidInputException:
            return Proposal()
    return Proposal(delimiter, skip, header, tuple(column["type"] for column in columns))


def _propose_for_rows(rows: list[Row], options: ReadOptions, **settings: Any) -> Proposal:
    """Ask the sniffer about rows that are already split into cells. Of wide rows, it sees the two ends."""
    sample = io.StringIO()
    half = SNIFFED_COLUMNS // 2
    narrow = (row.cells[:half] + row.cells[half:][-half:] for row in rows)
    csv.writer(sample, delimiter=";", lineterminator="\n").writerows(narrow)
    return _propose(sample.getvalue(), delim=";", nullstr=tuple(options.markers), **settings)


def _sniff_delimiter(lines: list[str]) -> str:
    lines = [line for line in lines if line.strip()]
    longest = max(lines, key=len, default="")
    if max(map(longest.count, ",;|\t")) > SNIFFED_COLUMNS:
        wide_line = lines[0] if len(lines[0]) > SNIFFED_COLUMNS else longest
        without_quotes = re.sub(r'"[^"]*"?', "x", wide_line)
        lines = [without_quotes[:SNIFFED_CHARS]]
    # A ragged row hides the delimiter from the strict sniffer, and a title hides it from the lenient one.
    for lenient in (False, True):
        proposal = _propose("".join(lines), ignore_errors=lenient)
        if len(proposal.types) > 1:
            return proposal.delimiter
    return ","


def _check_decimal_commas(path: str, rows: list[Row]) -> None:
    commas = [cell for row in rows for cell in row.cells if "," in cell and _is_number(cell)]
    if commas and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise ValueError(
            f"In {path}, the comma in {commas[0]!r} may mark decimals or thousands. "
            "Pass --decimal ',' or save the file without thousands separators."
        )


def _count_title_rows(path: str, rows: list[Row], options: ReadOptions) -> int:
    """Count the rows of title above the table, and refuse a file in which that is in doubt."""
    skip = _propose_for_rows(rows, options).skip
    if skip > min(MAX_TITLE_LINES, len(rows) - 1):
        return 0
    width = len(rows[skip].cells)
    filled = [sum(map(bool, row.cells)) for row in rows]
    # The sniffer also skips good rows, to reach one that has a cell too many. Reading from the top reports that row.
    if any(count > max(1, width // 2) for count in filled[:skip]):
        return 0
    is_padded_title = filled[skip] == 1 and rows[skip].cells[0] and width > 1 and max(filled) > 1
    if is_padded_title and options.header is not False and not _is_number(rows[skip].cells[0]):
        table = next(row for row, count in zip(rows, filled, strict=True) if count >= max(2, max(filled) / 2))
        raise ValueError(
            f"Line {rows[skip].lines_before + 1} of {path} may be a title: it holds only {rows[skip].cells[0]!r}. "
            f"Pass --skip-rows {table.lines_before} if it is, or --skip-rows {rows[skip].lines_before} if not."
        )
    if skip and any(map(_is_number, rows[skip].cells)):
        raise ValueError(
            f"Line {rows[skip].lines_before + 1} of {path} has more cells than the lines above, and is not a header. "
            f"Pass --skip-rows {rows[skip].lines_before} if those are a title; otherwise mend the line."
        )
    return skip


def _check_one_column(path: str, rows: list[Row]) -> None:
    if all(re.search(r"\s", row.cells[0]) for row in rows) or re.search(r"[;|\t]", rows[len(rows) // 2].cells[0]):
        raise ValueError(
            f"{path} reads as a single column, starting with {rows[0].cells[0][:60]!r}. "
            "Pass --delimiter, and --skip-rows if a title is above the header."
        )


def _check_header(path: str, rows: list[Row], header: bool) -> None:
    """Refuse a first row that may be either names or data, whatever the sniffer took it for."""
    first = rows[0].cells
    if header:  # The sniffer says so of any table of text, and of a first row with one odd cell.
        numbers = sum(map(_is_number, first))
        recurring = sum(any(row.cells[i] == cell for row in rows[1:]) for i, cell in enumerate(first) if cell)
        doubtful = 2 * max(numbers, recurring) >= len(first)
    else:  # Years, wavelengths and pandas's own numbers are names, and they rise in equal steps.
        is_rising = any(map(_rises_evenly, (first, first[1:], first[:-1])))
        doubtful = is_rising and not any(_rises_evenly(row.cells) for row in rows[1:2])
    if doubtful:
        raise ValueError(f"The first row of {path}, {first[:5]}, may be names or data. Pass --header or --no-header.")


def _rises_evenly(cells: list[str]) -> bool:
    numbers = [float(cell) for cell in cells if re.fullmatch(r"\d+(\.\d+)?", cell)]
    steps = {round(b - a, 6) for a, b in pairwise(numbers)}
    return len(numbers) >= 3 and len(steps) == 1 and min(steps) > 0


def _is_number(cell: str) -> bool:
    return bool(re.match(NUMBER_LIKE, cell))
