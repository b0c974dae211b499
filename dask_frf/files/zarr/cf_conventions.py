"""Decode the CF conventions, by which xarray stores times, packed floats and missing values as plain numbers."""

import base64
from typing import Any, Literal

import numpy as np
import pandas as pd
import zarr

_PACKING = {"scale_factor", "add_offset", "_Unsigned"}
_BASE64_FLOAT_CHARS = 12


def decode_cf(values: np.ndarray, names: list[str], array: zarr.Array) -> pd.DataFrame:
    """Make a frame of what some of an array's stored `values` stand for. Its dtypes do not depend on the values."""
    attributes: dict[str, Any] = array.attrs.asdict()
    if values.dtype.kind not in "iuf":
        return pd.DataFrame(values, columns=names, copy=False)
    markers = _missing_markers(array, attributes)
    missing = np.isin(values, np.array(markers).astype(values.dtype)) if markers else None
    is_time = " since " in str(attributes.get("units")) or str(attributes.get("dtype")).startswith("timedelta")
    if is_time or attributes.get("dtype") == "bool" or not _PACKING.isdisjoint(attributes):
        if missing is not None:
            values = np.where(missing, 0, values)
        values = _decode_with_xarray(values, attributes, names[0])
    frame = pd.DataFrame(values, columns=names, copy=False)
    if missing is None:
        return frame
    if values.dtype.kind in "biu":  # Integers become nullable, since floats would merge long IDs.
        frame = frame.convert_dtypes()
    return frame.mask(missing)


def _missing_markers(array: zarr.Array, attributes: dict[str, Any]) -> list[Any]:
    """Return the numbers that stand for a missing value. In Zarr v2, xarray uses the array's own fill value."""
    fill = attributes.get("_FillValue", array.fill_value if "_ARRAY_DIMENSIONS" in attributes else None)
    if isinstance(fill, str):  # JSON has no NaN, so xarray writes a float's bytes.
        fill = np.frombuffer(base64.b64decode(fill), "<f8")[0] if len(fill) == _BASE64_FLOAT_CHARS else float(fill)
    markers = [fill, *np.ravel(attributes.get("missing_value", []))]
    return [marker for marker in markers if marker is not None and marker == marker]  # NaN needs no masking.


def _decode_with_xarray(values: np.ndarray, attributes: dict[str, Any], name: str) -> np.ndarray:
    try:
        import xarray as xr
    except ImportError:
        raise ValueError(f"Decoding the column {name!r} needs xarray. Run: pip install xarray") from None
    coding = {key: attributes[key] for key in (*_PACKING, "units", "calendar", "dtype") if key in attributes}
    unit: Literal["ns", "us"] = "ns" if str(coding.get("units")).startswith("nanosecond") else "us"
    # xarray learns the type of times from their values, so it must always see one.
    cells = values.ravel() if values.size else np.zeros(1, values.dtype)
    stored = xr.Dataset({"column": ("cell", cells, coding)})
    try:
        decoded = xr.decode_cf(stored, decode_times=xr.coders.CFDatetimeCoder(use_cftime=False, time_unit=unit))
        plain = decoded["column"].to_numpy()
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"Column {name!r}, which is stored with {coding}, cannot be decoded to numbers or to times of the "
            "standard calendar. Convert it with xarray, or leave it out (--drop)."
        ) from error
    plain = plain[: values.size].reshape(values.shape)
    return plain.astype(f"{plain.dtype.kind}8[{unit}]") if plain.dtype.kind in "Mm" else plain
