"""Stores that xarray wrote read as xarray reads them."""

import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from pandas.testing import assert_frame_equal

N = 300
TABLE = pd.DataFrame(
    {
        "day": pd.date_range("2025-06-01", periods=N, unit="us").where(np.arange(N) % 7 > 0),
        "filled": np.where(np.arange(N) % 5, 1.5, np.nan),
        "flag": np.arange(N) % 2 == 0,
        "hour": pd.date_range("1999-12-31 12:00", periods=N, freq="90min", unit="us"),
        "packed": np.where(np.arange(N) % 3, np.arange(N) / 4, np.nan),
        "tick": pd.date_range("2025-06-01", periods=N, freq="1ns", unit="ns"),
        "until": pd.date_range("9000-01-01", periods=N, unit="us"),
        "wait": pd.to_timedelta(np.arange(N), "h").as_unit("us"),
        "zero": np.arange(N) % 2,
    }
)
ENCODING = {
    "filled": {"_FillValue": -9999.0},
    "hour": {"units": "hours since 1900-01-01", "dtype": "float64", "calendar": "standard"},
    "packed": {"dtype": "int16", "scale_factor": 0.25, "add_offset": 10.0, "_FillValue": -9999},
}


def save(path, variables, version=3, **options):
    xr.Dataset(variables).to_zarr(path, zarr_format=version, consolidated=False, **options)
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_times_packed_floats_and_fill_values(tmp_path, load, small_parts, version):
    variables = {name: ("row", column.to_numpy()) for name, column in TABLE.items()}
    assert_frame_equal(load(save(tmp_path / "t.zarr", variables, version, encoding=ENCODING)), TABLE)


@pytest.mark.parametrize("version", [2, 3])
def test_a_packed_matrix(tmp_path, load, version):
    X = TABLE["packed"].to_numpy().reshape(-1, 3)
    path = save(tmp_path / "t.zarr", {"X": (("row", "band"), X)}, version, encoding={"X": ENCODING["packed"]})
    np.testing.assert_array_equal(load(path), X)
    np.testing.assert_array_equal(load(path / "X", ["x1"]), X[:, 1:2])


def test_integers_with_a_marker_stay_exact(tmp_path, load):
    path = save(tmp_path / "t.zarr", {"id": ("row", [2**62 + 1, -1, 0], {"missing_value": -1})})
    assert load(path)["id"].tolist() == [2**62 + 1, pd.NA, 0]


def test_zarrs_own_fill_value_is_data(tmp_path, load):
    zarr.open_group(tmp_path / "t.zarr", zarr_format=2).create_array("a", data=np.arange(2), fill_value=0)
    assert load(tmp_path / "t.zarr")["a"].tolist() == [0, 1]


def test_what_cannot_be_decoded_is_refused(tmp_path, load, monkeypatch):
    days = ("row", [0, 59], {"units": "days since 2000-01-01", "calendar": "360_day"})
    path = save(tmp_path / "t.zarr", {"day": days, "x": ("row", [0.5, np.nan])})
    with pytest.raises(ValueError, match=r"'day'.*360_day"):
        load(path)
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(ValueError, match="pip install xarray"):
        load(path)
    assert load(path, ["x"])["x"][0] == 0.5
