"""Cast Arrow columns to plain types, and to text and back, also where Arrow has no cast of its own."""

import json
import uuid
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dask_frf.files.arrow.types import UUID, is_bytes, is_period, value_type
from dask_frf.table.block import category_name
from dask_frf.table.frames import TEXT_DTYPE


def to_plain(values: pa.ChunkedArray, plain: pa.DataType) -> pa.ChunkedArray:
    """Cast a column to the type that `plain_type` chose for it."""
    values = values.cast(value_type(values.type))
    if pa.types.is_time(values.type) and pa.types.is_duration(plain):
        nanoseconds = values.cast(pa.time64("ns")).cast(pa.int64())
        return nanoseconds.cast(pa.duration("ns")).cast(plain)
    if values.type == UUID:
        return to_text(values)
    try:
        return values.cast(plain)
    except pa.ArrowInvalid:
        if not is_bytes(values.type):
            raise
        return _format_each(values, category_name)


def to_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Turn values of any type into text that keeps them apart."""
    arrow_type = value_type(values.type)
    values = values.cast(arrow_type)
    if is_bytes(arrow_type):
        return _format_each(values, _bytes_to_text)
    if pa.types.is_decimal(arrow_type) and arrow_type.scale > 6:  # Arrow would write 0E-10.
        return _format_each(values, "{:f}".format)
    if pa.types.is_duration(arrow_type):  # Arrow would write a count with no unit.
        return _format_each(values, lambda duration: pd.Timedelta(duration).isoformat())
    if arrow_type == UUID:
        return _format_each(values, str)
    if is_period(arrow_type):
        return pa.chunked_array([values.to_pandas().astype(TEXT_DTYPE)], pa.large_string())
    if isinstance(arrow_type, pa.BaseExtensionType):
        return to_text(pa.chunked_array([chunk.storage for chunk in values.chunks], arrow_type.storage_type))
    if pa.types.is_nested(arrow_type):
        return _format_each(values, lambda value: json.dumps(value, default=_scalar_to_text, ensure_ascii=False))
    return values.cast(pa.large_string())


def from_text(text: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    """Invert `to_text`, for a type that `is_restorable`."""
    if is_bytes(arrow_type):
        return pa.array([None if cell is None else _text_to_bytes(cell) for cell in text.to_pylist()], arrow_type)
    if arrow_type == UUID:
        return pa.array([None if cell is None else uuid.UUID(cell).bytes for cell in text.to_pylist()], arrow_type)
    if pa.types.is_time(arrow_type):  # Arrow parses a time of day only as part of a timestamp.
        timestamps = pc.binary_join_element_wise("1970-01-01", text.cast(pa.string()), "T")
        return timestamps.cast("timestamp[ns]").cast(arrow_type)
    return text.cast(arrow_type)


def _format_each(values: pa.ChunkedArray, format_value: Callable[[Any], str]) -> pa.ChunkedArray:
    text = [None if value is None else format_value(value) for value in values.to_pylist()]
    return pa.chunked_array([text], pa.large_string())


def _bytes_to_text(value: bytes) -> str:
    """Keep text that was stored as bytes, and write other bytes in hexadecimal, as PostgreSQL does."""
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() and not text.startswith("\\x") else f"\\x{value.hex()}"


def _text_to_bytes(text: str) -> bytes:
    return bytes.fromhex(text[2:]) if text.startswith("\\x") else text.encode()


def _scalar_to_text(value: object) -> str:
    return _bytes_to_text(value) if isinstance(value, bytes) else str(value)
