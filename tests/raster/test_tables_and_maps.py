import sys

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.exceptions import NotFittedError

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.raster import predict_map, training_table
from tests.forests import assert_same_forest

BANDS = ["red", "green", "nir"]
CHUNKS = {"y": 8, "x": 10, "band": 1}


@pytest.fixture
def cube():
    values = np.random.default_rng(0).integers(1, 1000, (3, 24, 30)).astype("u2")
    values[:, 2, 3] = values[0, 3, 3] = 0
    coords = {"band": BANDS, "y": 50 - 0.1 * np.arange(24), "x": 7 + 0.1 * np.arange(30), "spatial_ref": 0}
    return xr.DataArray(values, coords, ("band", "y", "x"), attrs={"nodata": 0, "crs": "EPSG:4326"})


@pytest.fixture
def labels(cube):
    values = np.zeros((24, 30), "u1")
    values[1:7, 2:15] = values[18:22, 22:28] = 1
    values *= 1 + (cube.values[2] > 500).astype("u1")
    return xr.DataArray(values, {"y": cube["y"], "x": cube["x"]}, attrs={"_FillValue": 0})


def pixels(cube):
    return pd.DataFrame(cube.where(cube > 0).values.reshape(3, -1).T, columns=BANDS).rename_axis("pixel")


def expected_table(cube, labels):
    table = pixels(cube).assign(label=labels.values.ravel())
    return table[table["label"] > 0].dropna(subset=BANDS, how="all")


def fitted(cube, labels, estimator=RandomForestClassifier, **parameters):
    return estimator(3, random_state=0, **parameters).fit(training_table(cube, labels, "band"), "label")


def assert_same_table(table, expected):
    table = table if isinstance(table, pd.DataFrame) else table.compute()
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, check_index_type=False)


CUBES = {
    "numpy": lambda cube: cube,
    "dask": lambda cube: cube.chunk(CHUNKS),
    "bands last": lambda cube: cube.transpose("y", "x", "band").chunk(5),
    "NaN": lambda cube: cube.where(cube > 0).drop_attrs(),
    "fill value": lambda cube: cube.astype("f4").where(cube > 0, -3.4e38).drop_attrs().assign_attrs(_FillValue=-3.4e38),
    "dataset": lambda cube: xr.Dataset({band: cube.sel(band=band, drop=True) for band in BANDS} | {"crs": 0}),
    "half lazy dataset": lambda cube: xr.Dataset(
        {band: cube.sel(band=band, drop=True) for band in BANDS} | {"nir": cube.sel(band="nir", drop=True).T.chunk(7)}
    ),
}


@pytest.mark.parametrize("name", CUBES)
def test_every_cube_gives_the_same_table_forest_and_map(name, cube, labels):
    given, expected = CUBES[name](cube), expected_table(cube, labels)
    dims = () if "dataset" in name else "band"
    table = training_table(given, labels, dims)
    assert_same_table(table, expected)
    forest = RandomForestClassifier(3, random_state=0).fit(table, "label")
    assert_same_forest(forest, RandomForestClassifier(3, random_state=0).fit(expected, "label"))
    classes = forest.predict(pixels(cube)).reshape(24, 30).astype(float)
    classes[2, 3] = np.nan
    np.testing.assert_array_equal(predict_map(forest, given, dims), classes)


def test_only_chunks_with_labels_are_read_and_a_map_reads_each_once(cube, labels):
    read = []

    def spy(chunk, block_id=None):
        read.append(block_id[1:])
        return chunk

    watched = cube.copy(data=da.from_array(cube.values, (3, 8, 10)).map_blocks(spy, meta=cube.values[:0, :0, :0]))
    table, classes = training_table(watched, labels, "band"), predict_map(fitted(cube, labels), watched, "band")
    assert not read
    table.compute()
    assert sorted(read) == [(0, 0), (0, 1), (2, 2)]
    read.clear()
    classes.compute()
    assert len(read) == 9


@pytest.mark.parametrize(
    "change",
    [
        lambda labels: labels.T,
        lambda labels: labels.sortby("y"),
        lambda labels: labels[1:22, 2:28].chunk(9),
        lambda labels: labels.assign_coords(x=labels["x"].astype("f4"), y=labels["y"] + 1e-9),
        lambda labels: labels.pad(x=1, constant_values=2).assign_coords(x=6.9 + 0.1 * np.arange(32)),
        lambda labels: labels.where(labels > 0).drop_attrs(),
        lambda labels: labels.drop_vars(["x", "y"]),
    ],
    ids=["transposed", "flipped", "cropped", "rounded", "larger", "NaN", "no coordinates"],
)
def test_labels_are_placed_by_their_coordinates(change, cube, labels):
    assert_same_table(training_table(cube.chunk(CHUNKS), change(labels), "band"), expected_table(cube, labels))


def test_polygons_become_groups(cube, labels):
    polygons = labels.copy(data=np.arange(720).reshape(24, 30) // 60 + 1)
    table = training_table(cube.chunk(CHUNKS), labels, "band", groups=polygons.sortby("y"))
    expected = expected_table(cube, labels).assign(group=lambda table: table.index // 60 + 1)
    assert_same_table(table, expected)
    forest = RandomForestClassifier(2).fit(table, "label", groups="group")
    assert forest.feature_names_in_.tolist() == BANDS
    with pytest.raises(ValueError, match="groups has no data for 24 labelled pixels"):
        training_table(cube, labels, "band", groups=polygons[:10])


def test_bands_by_dates_beside_a_static_layer(cube, labels):
    series = xr.concat([cube, cube + 1], pd.Index(pd.to_datetime(["2024-05-01", "2024-08-01"]), name="time"))
    both = xr.Dataset({"s2": series.chunk(CHUNKS), "height": cube.isel(band=0, drop=True).drop_attrs() * 2.0})
    table = training_table(both, labels, ("time", "band")).compute()
    assert list(table.columns[[0, 5, 6]]) == ["s2_time_2024-05-01_red", "s2_time_2024-08-01_nir", "height"]
    np.testing.assert_array_equal(table.iloc[:, 5], cube.values[2].ravel()[table.index] + 1)
    forest = RandomForestClassifier(2).fit(training_table(both, labels, ("time", "band")), "label")
    assert predict_map(forest, both, ("time", "band")).notnull().all()
    by_date = predict_map(fitted(cube, labels), series, "band")
    xr.testing.assert_equal(by_date.isel(time=0, drop=True), predict_map(fitted(cube, labels), cube, "band"))


def test_a_map_of_probabilities_keeps_the_coordinates_and_chunks(cube, labels):
    forest = fitted(cube, labels)
    shares = predict_map(forest, cube.chunk(CHUNKS), "band", proba=True)
    assert shares.chunksizes == {"y": (8,) * 3, "x": (10,) * 3, "class": (2,)}
    expected = forest.predict_proba(pixels(cube)).reshape(24, 30, 2)
    expected[2, 3] = np.nan
    coords = {"y": cube["y"], "x": cube["x"], "class": [1, 2], "spatial_ref": 0}
    expected = xr.DataArray(expected, coords, ("y", "x", "class"), "probability", {"crs": "EPSG:4326"})
    xr.testing.assert_identical(shares.compute(), expected)


def test_bands_are_matched_by_name(cube, labels):
    forest = fitted(cube.sel(band=["nir", "red"]), labels)
    xr.testing.assert_equal(predict_map(forest, cube, "band"), predict_map(forest, cube[[2, 0]], "band"))
    with pytest.raises(ValueError, match=r"lacks features.*'nir'"):
        predict_map(forest, cube[:2], "band")


def test_pixels_with_any_gap_can_be_left_out(cube, labels):
    assert_same_table(training_table(cube, labels, "band", empty_if="any"), expected_table(cube, labels).dropna())
    empty = predict_map(fitted(cube, labels), cube, "band", empty_if="any").isnull()
    assert np.argwhere(empty.values).tolist() == [[2, 3], [3, 3]]


def test_none_in_a_lazy_layer_is_no_label(cube, labels):
    names = da.from_array(np.array([None, "crop", "wood"])[labels.values], chunks=8)
    table = training_table(cube, labels.copy(data=names), "band")
    assert table.index.tolist() == expected_table(cube, labels).index.tolist()


def test_a_chunk_with_no_data_at_all(cube, labels):
    cube[:, :8, :10] = 0
    lazy = cube.chunk(CHUNKS)
    assert predict_map(fitted(lazy, labels), lazy, "band").isnull().sum() == 80


@pytest.mark.parametrize("names", [np.array([None, "crop", "wood"]), np.array([0, 2**24, 2**24 + 1])])
def test_maps_hold_the_users_own_labels(names, cube, labels):
    forest = fitted(cube.chunk(CHUNKS), labels.copy(data=names[labels.values]))
    classes = predict_map(forest, cube, "band")
    assert classes.dtype == classes.compute().dtype
    assert set(classes[4:].values.ravel().tolist()) == set(names[1:].tolist())
    assert classes.isnull().sum() == 1


def test_a_map_of_quantities_with_a_categorical_band(cube, labels):
    cube[1] %= 4
    forest = fitted(cube, labels, RandomForestRegressor, categorical_features=["green"])
    np.testing.assert_array_equal(
        predict_map(forest, cube, "band")[4:], forest.predict(pixels(cube)).reshape(24, 30)[4:]
    )
    with pytest.raises(ValueError, match="regressor has no class probabilities"):
        predict_map(forest, cube, "band", proba=True)


def test_the_graph_holds_the_model_once_and_a_few_tasks_for_each_chunk():
    forest = RandomForestClassifier(20, random_state=0).fit(
        np.random.default_rng(0).random((9000, 3)), np.arange(9000) % 2
    )
    wide = xr.DataArray(da.ones((3, 300, 300), chunks=(3, 10, 10)), {"band": BANDS}, ("band", "y", "x"))
    graph = dict(dask.optimize(predict_map(forest, wide, "band").data)[0].dask)
    assert len(graph) < 4 * 900
    holders = [key for key, each in graph.items() if len(cloudpickle.dumps(each)) > forest.forest_.trees.nodes.nbytes]
    assert len(holders) == 1


def test_on_workers_from_zarr_to_zarr(cube, labels, client, planned, tmp_path):
    cube.chunk(CHUNKS).assign_coords(band=np.array(BANDS, object)).to_dataset(name="s2").to_zarr(
        tmp_path / "cube", consolidated=False
    )
    stored = xr.open_zarr(tmp_path / "cube", consolidated=False)["s2"]
    with planned():
        forest = fitted(stored, labels)
    assert_same_forest(forest, fitted(cube, labels))
    predict_map(forest, stored, "band").to_zarr(tmp_path / "map", consolidated=False)
    written = xr.open_zarr(tmp_path / "map", consolidated=False)["prediction"]
    np.testing.assert_array_equal(written[4:], forest.predict(pixels(cube)).reshape(24, 30)[4:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cube, labels: (cube, labels, "time"), "'time', but the cube's dimensions are"),
        (lambda cube, labels: (cube, labels), "List the cube's other dimensions in feature_dims"),
        (lambda cube, labels: (cube, labels, cube.dims), "no dimension for the pixels"),
        (lambda cube, labels: (cube, labels.assign_coords(x=labels["x"] + 0.05), "band"), "between the cube's pixels"),
        (lambda cube, labels: (cube, labels.assign_coords(x=labels["x"] + 500), "band"), "No labelled pixel"),
        (lambda cube, labels: (cube, labels.drop_vars("x")[:, 1:], "band"), "differ in size along 'x'"),
        (lambda cube, labels: (cube.astype(str), labels, "band"), "must hold numbers"),
        (lambda cube, labels: (labels.to_dataset(name="label"), labels), "more than one column named 'label'"),
        (lambda cube, labels: (cube.values, labels, "band"), "must be an xarray"),
        (lambda cube, labels: (cube, labels.values, "band"), "must come in a DataArray"),
    ],
)
def test_bad_input(change, message, cube, labels):
    with pytest.raises((ValueError, TypeError), match=message):
        training_table(*change(cube, labels))


def test_a_map_needs_a_fitted_forest(cube):
    with pytest.raises(NotFittedError):
        predict_map(RandomForestClassifier(), cube, "band")


def test_without_xarray(cube, labels, monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(ImportError, match=r"dask-frf\[raster\]"):
        training_table(cube, labels, "band")
