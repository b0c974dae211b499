"""Turn Arrow's many types into the few that a forest takes, and into text and back."""

import json
import re
import uuid
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dask_frf.table.block import category_name
from dask_frf.table.frames import TEXT_DTYPE

FLOAT_DIGITS = 15  # So many decimal digits always survive in a float.
LONG_INTEGER = pa.decimal128(38, 0)  # For whole numbers beyond 64 bits, which floats would merge.
_UUID = pa.uuid()
# This also makes pandas register its types. Until then, pyarrow reads a period as a bare count.
_PERIOD = type(pa.array(pd.PeriodIndex([], freq="D")).type)


def is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view()) or isinstance(type, pa.JsonType)


def is_bytes(type: pa.DataType) -> bool:
    return type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(type)


def has_numpy_form(type: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(type)) and not (is_restorable(type) or pa.types.is_null(type))


def is_restorable(type: pa.DataType) -> bool:
    """Whether this is one of the types that NumPy lacks and that `from_text` reads."""
    kinds = (is_bytes, pa.types.is_decimal, pa.types.is_date, pa.types.is_time)
    return type == _UUID or any(is_kind(type) for is_kind in kinds)


def value_type(type: pa.DataType) -> pa.DataType:
    return type.value_type if pa.types.is_dictionary(type) else type


def plain_type(name: str, type: pa.DataType) -> pa.DataType:
    """The type in which a forest gets a column. The caller must check that whole decimals fit in 64 bits."""
    type = value_type(type)  # Each row group has a dictionary of its own.
    if is_text(type) or is_bytes(type) or type == _UUID:
        return pa.large_string()
    if isinstance(type, _PERIOD):
        return pa.int64()
    if pa.types.is_nested(type) or isinstance(type, pa.BaseExtensionType):
        raise ValueError(f"Column {name!r} holds {type}, not numbers, dates or text. Drop it or flatten it.")
    if pa.types.is_decimal(type):
        return pa.int64() if type.scale == 0 else pa.float64()
    if pa.types.is_float16(type):
        return pa.float32()
    if pa.types.is_date(type):
        return pa.timestamp("us")
    return pa.duration(type.unit) if pa.types.is_time(type) else type


def to_plain(values: pa.ChunkedArray, type: pa.DataType) -> pa.ChunkedArray:
    """Cast to a plain type, also where Arrow has no cast of its own."""
    values = values.cast(value_type(values.type))
    if pa.types.is_time(values.type) and pa.types.is_duration(type):
        return values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns")).cast(type)
    if values.type == _UUID:
        return to_text(values)
    try:
        return values.cast(type)
    except pa.ArrowInvalid:
        if not is_bytes(values.type):
            raise
        return _spell(values, category_name)


def to_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell values of any type in a way that keeps them apart."""
    type = value_type(values.type)
    values = values.cast(type)
    if is_bytes(type):
        return _spell(values, _bytes_text)
    if pa.types.is_decimal(type) and type.scale > 6:  # Arrow would write 0E-10.
        return _spell(values, "{:f}".format)
    if pa.types.is_duration(type):  # Arrow would write a count with no unit.
        return _spell(values, lambda span: pd.Timedelta(span).isoformat())
    if type == _UUID:
        return _spell(values, str)
    if isinstance(type, _PERIOD):
        return pa.chunked_array([values.to_pandas().astype(TEXT_DTYPE)], pa.large_string())
    if isinstance(type, pa.BaseExtensionType):
        return to_text(pa.chunked_array([chunk.storage for chunk in values.chunks], type.storage_type))
    if pa.types.is_nested(type):
        return _spell(values, lambda value: json.dumps(value, default=_leaf_text, ensure_ascii=False))
    return values.cast(pa.large_string())


def from_text(text: pa.Array, type: pa.DataType) -> pa.Array:
    """Undo `to_text`."""
    if is_bytes(type):
        return pa.array([None if each is None else _text_bytes(each) for each in text.to_pylist()], type)
    if type == _UUID:
        return pa.array([None if each is None else uuid.UUID(each).bytes for each in text.to_pylist()], type)
    if pa.types.is_time(type):
        return pc.binary_join_element_wise("1970-01-01", text.cast(pa.string()), "T").cast("timestamp[ns]").cast(type)
    return text.cast(type)


def named_type(name: str) -> pa.DataType:
    """The type that prints as `name`."""
    if found := re.fullmatch(r"(decimal(?:32|64|128|256))\((\d+), (-?\d+)\)", name):
        return getattr(pa, found[1])(int(found[2]), int(found[3]))
    if found := re.fullmatch(r"fixed_size_binary\[(\d+)\]", name):
        return pa.binary(int(found[1]))
    return _UUID if name == str(_UUID) else pa.type_for_alias(name)


def _spell(values: pa.ChunkedArray, spell: Callable[[Any], str]) -> pa.ChunkedArray:
    spelled = [None if value is None else spell(value) for value in values.to_pylist()]
    return pa.chunked_array([spelled], pa.large_string())


def _bytes_text(value: bytes) -> str:
    """Some writers store text as bytes, and that stays text. Other bytes are in hexadecimal, as in PostgreSQL."""
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() and not text.startswith("\\x") else f"\\x{value.hex()}"


def _text_bytes(text: str) -> bytes:
    return bytes.fromhex(text[2:]) if text.startswith("\\x") else text.encode()


def _leaf_text(value: Any) -> str:
    return _bytes_text(value) if isinstance(value, bytes) else str(value)
