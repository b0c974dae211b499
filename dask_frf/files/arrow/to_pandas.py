"""Turn Arrow tables into frames whose dtypes are the same in every part of a table."""

from collections.abc import Collection

import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionDtype

from dask_frf.files.arrow.types import is_integer_or_boolean
from dask_frf.files.parts import original_name
from dask_frf.table.frames import text_dtype


def to_pandas(table: pa.Table, nullable: Collection[str]) -> pd.DataFrame:
    """Convert a table of plain types. `nullable` names the columns that have a missing value in any part."""
    extended = [
        column.name
        for column in table.schema
        if pa.types.is_decimal(column.type) or (column.name in nullable and is_integer_or_boolean(column.type))
    ]
    plain = table.drop_columns(extended).to_pandas(ignore_metadata=True, use_threads=False, types_mapper=text_dtype)
    if not extended:
        return plain
    others = table.select(extended).to_pandas(ignore_metadata=True, use_threads=False, types_mapper=_extension_dtype)
    return pd.concat([plain, others], axis=1)[table.column_names]


def add_originals(frame: pd.DataFrame, originals: pa.Table, nullable: Collection[str] = ()) -> pd.DataFrame:
    """Add columns to a frame under their `original_name`, in dtypes that hold any value exactly."""
    if not originals.num_columns:
        return frame
    columns = {}
    for name, values in zip(originals.column_names, originals.columns, strict=True):
        is_masked = name in nullable and is_integer_or_boolean(values.type)
        dtype = _extension_dtype(values.type) if is_masked else pd.ArrowDtype(values.type)
        columns[original_name(name)] = dtype.__from_arrow__(values)
    return pd.concat([frame, pd.DataFrame(columns, index=frame.index)], axis=1)


def _extension_dtype(arrow_type: pa.DataType) -> ExtensionDtype:
    """Return the nullable pandas dtype for decimals, booleans or integers."""
    if pa.types.is_decimal(arrow_type):
        return pd.ArrowDtype(arrow_type)
    if pa.types.is_boolean(arrow_type):
        return pd.BooleanDtype()
    return pd.api.types.pandas_dtype(str(arrow_type).replace("uint", "UInt").replace("int", "Int"))
