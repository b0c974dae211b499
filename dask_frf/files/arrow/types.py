"""Sort Arrow's many types into the few *plain* ones that a forest takes."""

import re

import pandas as pd
import pyarrow as pa

FLOAT_DIGITS = 15  # So many decimal digits always survive in a float.
LONG_INTEGER = pa.decimal128(38, 0)  # This holds whole numbers beyond 64 bits, which floats would merge.
UUID = pa.uuid()
# This also makes pandas register its types. Until then, pyarrow reads a period as a bare count.
_PERIOD = type(pa.array(pd.PeriodIndex([], freq="D")).type)


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view()) or isinstance(arrow_type, pa.JsonType)


def is_bytes(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(arrow_type)


def is_period(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, _PERIOD)


def is_integer_or_boolean(arrow_type: pa.DataType) -> bool:
    """Say whether this is one of the types whose NumPy dtype has no missing value."""
    return bool(pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type))


def has_numpy_dtype(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(arrow_type)) and not (is_restorable(arrow_type) or pa.types.is_null(arrow_type))


def is_restorable(arrow_type: pa.DataType) -> bool:
    """Say whether this is one of the types that NumPy lacks and that `from_text` restores."""
    kinds = (is_bytes, pa.types.is_decimal, pa.types.is_date, pa.types.is_time)
    return arrow_type == UUID or any(is_kind(arrow_type) for is_kind in kinds)


def value_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the type of a dictionary's values, and any other type as it is."""
    return arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type


def plain_type(name: str, stored: pa.DataType) -> pa.DataType:
    """Return the type in which a forest gets a column. The caller must check that whole decimals fit in 64 bits."""
    stored = value_type(stored)  # Each row group has a dictionary of its own.
    if is_text(stored) or is_bytes(stored) or stored == UUID:
        return pa.large_string()
    if is_period(stored):
        return pa.int64()
    if pa.types.is_nested(stored) or isinstance(stored, pa.BaseExtensionType):
        raise ValueError(f"Column {name!r} holds {stored}, not numbers, dates or text. Drop it or flatten it.")
    if pa.types.is_decimal(stored):
        return pa.int64() if stored.scale == 0 else pa.float64()
    if pa.types.is_float16(stored):
        return pa.float32()
    if pa.types.is_date(stored):
        return pa.timestamp("us")
    if pa.types.is_time(stored):
        return pa.duration(stored.unit)
    return stored


def parse_type(name: str) -> pa.DataType:
    """Return the type that prints as `name`."""
    if match := re.fullmatch(r"(decimal(?:32|64|128|256))\((\d+), (-?\d+)\)", name):
        kind, precision, scale = match.groups()
        return getattr(pa, kind)(int(precision), int(scale))
    if match := re.fullmatch(r"fixed_size_binary\[(\d+)\]", name):
        return pa.binary(int(match[1]))
    return UUID if name == str(UUID) else pa.type_for_alias(name)
