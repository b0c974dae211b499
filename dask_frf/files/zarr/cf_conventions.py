"""Decode the CF conventions, by which xarray stores times, packed floats and missing values as plain numbers."""

import base64
from typing import Any

import numpy as np
import pandas as pd
import zarr

_PACKING = {"scale_factor", "add_offset", "_Unsigned"}


def decoded(values: np.ndarray, labels: list[str], array: zarr.Array) -> pd.DataFrame:
    """Make a frame of what some of an array's stored `values` stand for. Its dtypes do not depend on the values."""
    attributes: dict[str, Any] = array.attrs.asdict()
    if values.dtype.kind not in "iuf":
        return pd.DataFrame(values, columns=labels, copy=False)
    markers = _markers(array, attributes)
    missing = np.isin(values, np.array(markers).astype(values.dtype)) if markers else None
    is_time = " since " in str(attributes.get("units")) or str(attributes.get("dtype")).startswith("timedelta")
    if is_time or attributes.get("dtype") == "bool" or not _PACKING.isdisjoint(attributes):
        values = _by_xarray(values if missing is None else np.where(missing, 0, values), attributes, labels[0])
    frame = pd.DataFrame(values, columns=labels, copy=False)
    if missing is None:
        return frame
    # Integers become nullable, since floats would merge long IDs.
    return (frame.convert_dtypes() if values.dtype.kind in "biu" else frame).mask(missing)


def _markers(array: zarr.Array, attributes: dict[str, Any]) -> list[Any]:
    """The numbers that stand for a missing value. In Zarr v2, xarray uses the array's own fill value for that."""
    fill = attributes.get("_FillValue", array.fill_value if "_ARRAY_DIMENSIONS" in attributes else None)
    if isinstance(fill, str):  # JSON has no NaN, so xarray writes a float's bytes.
        fill = float(fill) if len(fill) != 12 else np.frombuffer(base64.b64decode(fill), "<f8")[0]
    markers = [fill, *np.ravel(attributes.get("missing_value", []))]
    return [marker for marker in markers if marker is not None and marker == marker]


def _by_xarray(values: np.ndarray, attributes: dict[str, Any], name: str) -> np.ndarray:
    try:
        import xarray as xr
    except ImportError:
        raise ValueError(f"Decoding the column {name!r} needs xarray. Run: pip install xarray") from None
    coding = {key: attributes[key] for key in (*_PACKING, "units", "calendar", "dtype") if key in attributes}
    unit: Any = "ns" if str(coding.get("units")).startswith("nanosecond") else "us"
    # xarray learns the type of times from their values, so it must always see one.
    stored = xr.Dataset({"column": ("cell", values.ravel() if values.size else np.zeros(1, values.dtype), coding)})
    try:
        found = xr.decode_cf(stored, decode_times=xr.coders.CFDatetimeCoder(use_cftime=False, time_unit=unit))
        plain = found["column"].to_numpy()
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"Column {name!r}, which is stored with {coding}, cannot be decoded to numbers or to times of the "
            "standard calendar. Convert it with xarray, or leave it out (--drop)."
        ) from error
    plain = plain[: values.size].reshape(values.shape)
    return plain.astype(f"{plain.dtype.kind}8[{unit}]") if plain.dtype.kind in "Mm" else plain
