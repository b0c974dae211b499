import numpy as np
import pytest
import zarr

from dask_frf.storage.chunked_array import ChunkedArray
from dask_frf.storage.folder import Folder, StoreError

ROWS = np.arange(190).reshape(95, 2)


@pytest.fixture(params=[False, True], ids=["plain", "compressed"])
def compressed(request):
    return request.param


def written(location, compressed):
    array = ChunkedArray.create(Folder.at(location), (200, 2), ROWS.dtype, 10, compressed)
    array.write(20, ROWS)
    return array


@pytest.mark.parametrize("protocol", ["file", "memory"])
@pytest.mark.parametrize(("start", "stop"), [(0, 95), (7, 95), (10, 20), (13, 16), (9, 11), (40, 40)])
def test_any_rows_read_back(tmp_path, protocol, compressed, start, stop):
    array, out = written(f"{protocol}://{tmp_path}/array", compressed), np.empty((stop - start, 2), ROWS.dtype)
    ChunkedArray.open(array.folder).read_into(20 + start, out)
    np.testing.assert_array_equal(out, ROWS[start:stop])


def test_it_is_zarr(tmp_path, compressed):
    written(tmp_path / "array", compressed)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "array", mode="r")[20:115], ROWS)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: b"?" + data[1:]])
def test_damage_outside_the_rows_that_are_read_is_noticed_too(tmp_path, compressed, damage):
    array = written(tmp_path / "array", compressed)
    chunk = tmp_path / "array/c.3.0"
    chunk.write_bytes(damage(chunk.read_bytes()))
    with pytest.raises(StoreError, match="damaged"):
        array.read_into(34, np.empty((2, 2), ROWS.dtype))
