import numpy as np
import pandas as pd
import pytest
import zarr
from pandas.testing import assert_frame_equal

from dask_frf.table.frames import TEXT_DTYPE


@pytest.mark.quick
@pytest.mark.parametrize("version", [2, 3])
def test_plain_zarr(tmp_path, load, small_parts, version):
    X = np.arange(600, dtype="float32").reshape(200, 3)
    group = zarr.open_group(tmp_path / "g.zarr", mode="w", zarr_format=version)
    group.create_array("y", shape=(200,), dtype=str)[:] = np.array(["a", "b"] * 100)
    group.create_array("weight", data=np.arange(200))
    vectors = pd.DataFrame({"weight": range(200), "y": pd.array(["a", "b"] * 100, TEXT_DTYPE)})
    assert_frame_equal(load(tmp_path / "g.zarr"), vectors)

    group.create_array("X", data=X, chunks=(30, 2))
    matrix = pd.DataFrame(X, columns=["x0", "x1", "x2"])
    assert_frame_equal(load(tmp_path / "g.zarr"), matrix.join(vectors))
    assert_frame_equal(load(tmp_path / "g.zarr" / "X"), matrix)

    group.create_array("short", data=np.arange(5))
    assert list(load(tmp_path / "g.zarr", ["x1", "y"])) == ["x1", "y"]
    with pytest.raises(ValueError, match="'short' has 5 rows"):
        load(tmp_path / "g.zarr")
