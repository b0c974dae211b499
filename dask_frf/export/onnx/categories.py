"""Add the operators that find the bins of a column of categories, as `model/categories.py` does."""

import numpy as np

from dask_frf.export.onnx.graph import DOUBLE, FLOAT, INT64, ML, Graph
from dask_frf.kernels.layouts import MISSING, RARE, Array
from dask_frf.model.categories import BOOLEANS, LARGEST_EXACT, PATTERNS, Categories
from dask_frf.table.schema import DATES, NUMBERS, TEXT

# ONNX's text cannot be missing, and onnxruntime takes `str` of whatever an array of objects holds.
_MISSING_TEXT = "", "nan", "None", "<NA>", "NaT"
_PLACEHOLDERS = {NUMBERS: "0", DATES: "1970-01"}  # stand in for text that Cast would fail on
_SECONDS_IN_A_DAY = 86_400.0
_DAYS_TO_1970 = 719_469.0  # from the last day of February in the year 0


def category_bins(graph: Graph, text: str, categories: Categories) -> str:
    """Look each string up by its spelling, and then by the number or date that it spells."""
    boolean_bins, _ = categories.bins_of(list(BOOLEANS), frozenset([TEXT]))
    known = dict.fromkeys(_MISSING_TEXT, MISSING)
    known.update(zip(BOOLEANS, boolean_bins, strict=True))
    known.update(categories.by_name)  # A category of the training data comes before any other meaning of its name.
    by_name = graph.add(
        "LabelEncoder", text, domain=ML, keys_strings=list(known), values_int64s=[*known.values()], default_int64=RARE
    )
    if categories.kind is None or (categories.is_text and not categories.nearest):
        return by_name

    is_value = graph.add("RegexFullMatch", text, pattern=PATTERNS[categories.kind])
    readable = graph.add("Where", is_value, text, _text(_PLACEHOLDERS[categories.kind]))
    values = graph.add("Cast", readable, to=DOUBLE) if categories.kind == NUMBERS else _parse_seconds(graph, readable)
    closest = _search_sorted(graph, categories.midpoints, values)
    matches = graph.add("And", is_value, graph.add("Equal", by_name, np.array(RARE)))
    if not categories.nearest:
        known_values = graph.add("Gather", categories.values, closest)
        matches = graph.add("And", matches, _are_equal(graph, values, known_values, categories.kind))
    return graph.add("Where", matches, graph.add("Gather", categories.bins, closest), by_name)


def _search_sorted(graph: Graph, edges: Array, values: str) -> str:
    """Count the edges below each value, by a binary search with its steps written out."""
    n_steps = max(len(edges).bit_length(), 1)
    padded = graph.constant(np.pad(edges, (0, 2**n_steps - len(edges)), constant_values=np.inf))
    found: str | Array = np.array(0)
    for step in 2 ** np.arange(n_steps)[::-1]:
        edge = graph.add("Gather", padded, graph.add("Add", found, np.array(step - 1)))
        is_above = graph.add("Cast", graph.add("Less", edge, values), to=INT64)
        found = graph.add("Add", found, graph.add("Mul", is_above, np.array(step)))
    return str(found)


def _are_equal(graph: Graph, values: str, others: str, kind: str) -> str:
    """Compare numbers or dates. Fractions also match if they are equal in single precision."""
    is_exact = graph.add("Less", graph.add("Abs", values), np.array(LARGEST_EXACT))
    equal = graph.add("And", graph.add("Equal", values, others), is_exact)
    if kind == DATES:
        return equal
    is_fraction = graph.add("Less", graph.add("Floor", values), values)
    round_alike = graph.add("Equal", *(graph.add("Cast", each, to=FLOAT) for each in (values, others)))
    return graph.add("Or", equal, graph.add("And", is_fraction, round_alike))


def _parse_seconds(graph: Graph, text: str) -> str:
    """Read ISO dates and times as seconds since 1970. ONNX has no operator for that."""
    before_t, after_t = _split_text(graph, text, "T", 2)
    day, after_space = _split_text(graph, before_t, " ", 2)
    (clock,) = _split_text(graph, graph.add("StringConcat", after_t, after_space), "Z", 1)
    clock, east = _split_text(graph, clock, "+", 2)
    clock, west = _split_text(graph, clock, "-", 2)
    seconds = graph.add("Mul", _parse_days(graph, day), np.array(_SECONDS_IN_A_DAY))
    for part, sign in (east, -1.0), (west, 1.0), (clock, 1.0):  # Adding the zone's offset like this gives UTC.
        for field, unit in zip(_split_text(graph, part, ":", 3), (3600, 60, 1), strict=True):
            seconds = graph.add("Add", seconds, graph.add("Mul", _parse_number(graph, field), np.array(sign * unit)))
    return seconds


def _parse_days(graph: Graph, text: str) -> str:
    """Count the days since 1970. Years start in March here, so that a leap day is the last of its year."""
    year, month, day = (_parse_number(graph, field) for field in _split_text(graph, text, "-", 3))
    months = graph.add("Add", graph.add("Mul", year, np.array(12.0)), graph.add("Sub", month, np.array(3.0)))

    def floor_divide(dividend: str, divisor: float) -> str:
        nudged = graph.add("Add", dividend, np.array(0.5))  # Rounding then cannot take a quotient below a whole number.
        return graph.add("Floor", graph.add("Div", nudged, np.array(divisor)))

    year = floor_divide(months, 12.0)
    month = graph.add("Sub", months, graph.add("Mul", year, np.array(12.0)))
    leap_days = graph.add("Sub", floor_divide(year, 4.0), floor_divide(year, 100.0))
    leap_days = graph.add("Add", leap_days, floor_divide(year, 400.0))
    # From March on, every five months have 153 days.
    month_days = floor_divide(graph.add("Add", graph.add("Mul", month, np.array(153.0)), np.array(2.0)), 5.0)
    year_days = graph.add("Mul", year, np.array(365.0))
    day = graph.add("Max", day, np.array(1.0))  # A date may give only the month.
    return graph.add("Sub", graph.add("Sum", year_days, leap_days, month_days, day), np.array(_DAYS_TO_1970))


def _split_text(graph: Graph, text: str, delimiter: str, count: int) -> list[str]:
    """Return the first `count` fields of each string. Those that it lacks are empty."""
    padded = graph.add("StringConcat", text, _text(delimiter * count))
    parts = graph.add("StringSplit", padded, delimiter=delimiter, n_outputs=2)
    return [graph.add("Gather", parts, np.array(k), axis=1) for k in range(count)]


def _parse_number(graph: Graph, digits: str) -> str:
    """Read digits as a number. An empty field counts as 0."""
    return graph.add("Cast", graph.add("StringConcat", _text("0"), digits), to=DOUBLE)


def _text(value: str) -> Array:
    return np.array(value, object)
