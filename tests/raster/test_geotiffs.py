"""Rasters as rioxarray reads and writes them: no-data values, band descriptions and coordinate systems."""

import sys
from functools import partial

import numpy as np
import pyproj
import pytest
import rasterio
import rioxarray
import xarray as xr

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.raster import predict_map, training_table
from tests.memory import peak_of

pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul")  # in rioxarray
BANDS = ("red", "green", "nir")
VALUES = np.random.default_rng(0).integers(1, 3000, (3, 12, 15)).astype("u2")
VALUES[:, 0, 0] = 0
N_FILLED = 12 * 15 - 1
CLASSES = VALUES[2] // 1000  # 0, 1 and 2
UTM = pyproj.CRS(32633)


@pytest.fixture
def geotiff(tmp_path_factory):
    def write_and_open(values, descriptions=None, nodata=0, crs=32633, scale=1.0, **options):
        values, path = values.reshape(-1, 12, 15), tmp_path_factory.mktemp("raster") / "raster.tif"
        place = {"crs": f"EPSG:{crs}", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6), "nodata": nodata}
        with rasterio.open(path, "w", "GTiff", 15, 12, len(values), dtype=values.dtype, **place) as file:
            file.write(values)
            file.descriptions, file.scales = descriptions or file.descriptions, [scale] * len(values)
        return rioxarray.open_rasterio(path, **options)

    return write_and_open


@pytest.fixture
def cube(geotiff):
    return geotiff(VALUES, BANDS, scale=1e-4)


def labels_of(cube, labels):
    return training_table(cube, labels, "band")["label"].tolist()


def fitted(cube, labels, feature_dims="band", kind=RandomForestClassifier):
    return kind(3, bootstrap=False, random_state=0).fit(training_table(cube, labels, feature_dims), "label")


def bare(cube, values):
    return xr.DataArray(values, {"y": cube["y"], "x": cube["x"]}, ("y", "x"))


MASKS = {
    "boolean": lambda mask: mask,
    "uint8": lambda mask: mask.astype("u1"),
    "the cube's type": lambda mask: mask.astype("u2").chunk(5),
    "0 and 255": lambda mask: mask * 255,
    "with gaps": lambda mask: mask.where(mask["x"] < 500_100),
}


@pytest.mark.parametrize("descriptions", [BANDS, None])
@pytest.mark.parametrize("name", MASKS)
def test_a_mask_keeps_the_class_that_it_inherited_as_no_data(name, descriptions, geotiff):
    cube = geotiff(VALUES, descriptions, scale=1e-4)
    mask = MASKS[name](cube[2] > 1500)
    assert (mask.attrs["_FillValue"], mask.attrs["scale_factor"]) == (0, 1e-4)
    expected = mask.values.ravel()[1:]
    assert labels_of(cube, mask) == expected[expected == expected].tolist()


def test_a_mask_of_several_variables_or_of_a_cube_that_was_since_decoded(geotiff, cube):
    bands = geotiff(VALUES, BANDS, band_as_variable=True)
    assert len(training_table(bands, (bands["band_3"] > bands["band_1"]).astype(int))) == N_FILLED
    assert len(labels_of(geotiff(VALUES, BANDS, masked=True), (cube[2] > 1500).astype(int))) == N_FILLED


@pytest.mark.parametrize("descriptions", [BANDS, None])
def test_a_label_rasters_own_no_data_is_left_out(descriptions, geotiff):
    cube, expected = geotiff(VALUES, descriptions), CLASSES[CLASSES > 0].tolist()
    assert labels_of(cube, geotiff(CLASSES)) == expected
    assert labels_of(cube, geotiff(CLASSES, masked=True)) == expected
    assert labels_of(cube, geotiff(CLASSES.astype("u1")).astype(int)) == expected
    assert labels_of(cube, (cube[2] // 1000).assign_attrs(nodata=0)) == expected
    assert labels_of(cube, (cube[2] // 1000).rio.write_nodata(2)) == CLASSES[CLASSES < 2][1:].tolist()


def test_a_part_of_a_label_raster_may_have_one_class(geotiff, cube):
    classes = CLASSES.clip(max=1)
    classes[-1, -1] = 2
    assert labels_of(cube[:, :6], geotiff(classes)) == [1] * classes[:6].sum()


def test_an_inherited_value_that_no_class_would_have_is_no_data(geotiff):
    cube = geotiff(VALUES.astype("i2"), BANDS, nodata=-9999)
    assert labels_of(cube, cube[0].copy(data=np.where(CLASSES == 1, 1, -9999))) == [1] * (CLASSES == 1).sum()


def test_a_zero_that_could_be_either_is_refused_with_both_ways_out(geotiff, cube):
    saved_mask = geotiff(CLASSES.clip(max=1).astype("u1"))
    for labels, reason in (cube[2] // 1000, "inherited"), (saved_mask, "a single class"):
        with pytest.raises(ValueError, match=f"Cannot tell whether 0 is a label.*{reason}"):
            labels_of(cube, labels)
        assert len(labels_of(cube, labels.drop_attrs(deep=False))) == N_FILLED
        assert len(labels_of(cube, labels.where(labels != 0))) == (CLASSES > 0).sum()


def test_an_inherited_zero_is_a_group(geotiff, cube):
    table = training_table(cube, cube[2] > 1500, "band", groups=cube[2] // 1000)
    assert table["group"].tolist() == CLASSES.ravel()[1:].tolist()
    with pytest.raises(ValueError, match="groups has no data"):
        training_table(cube, cube[2] > 1500, "band", groups=geotiff(CLASSES))


def test_a_mask_among_the_features(cube):
    features = xr.Dataset({"red": cube.sel(band=1, drop=True), "green": cube.sel(band=3, drop=True) > 1500})
    labels = bare(cube, (VALUES[2] > 1500).astype(int))
    table = training_table(features, labels, empty_if="any")
    assert table["green"].tolist() == labels.values.ravel()[1:].tolist()
    # The first release trained on NaN in place of False.
    for rows in table, table.replace({"green": {0: np.nan}}):
        forest = RandomForestClassifier(3, max_features=None, random_state=0).fit(rows, "label")
        np.testing.assert_array_equal(predict_map(forest, features), labels.where(VALUES[0] > 0))


@pytest.mark.parametrize(
    ("descriptions", "change", "names"),
    [
        (BANDS, lambda cube: cube, BANDS),
        (BANDS, lambda cube: cube.sel(band=[3, 1]), ("nir", "red")),
        (BANDS, lambda cube: cube.sel(band=[3, 2, 1]), BANDS[::-1]),
        (BANDS, lambda cube: cube.assign_coords(band=[4, 3, 8]), BANDS),
        (BANDS, lambda cube: cube.assign_coords(band=list("abc")), "abc"),
        (BANDS, lambda cube: cube.assign_attrs(long_name=None), ("band_1", "band_2", "band_3")),
        (("red", None, "nir"), lambda cube: cube, ("red", "band_2", "nir")),
        (("red", "same", "same"), lambda cube: cube, ("red", "band_2", "band_3")),
        (("same",) * 3, lambda cube: cube, ("band_1", "band_2", "band_3")),
    ],
)
def test_descriptions_name_the_bands(descriptions, change, names, geotiff):
    cube = change(geotiff(VALUES, descriptions))
    assert list(training_table(cube, bare(cube, CLASSES), "band")) == [*names, "label"]


def test_bands_are_matched_by_their_descriptions(geotiff, cube):
    forest = fitted(cube, bare(cube, CLASSES))
    expected = np.where(VALUES[0], CLASSES, np.nan)
    for same, dims in [
        (geotiff(VALUES[::-1], BANDS[::-1]), "band"),
        (geotiff(VALUES[::-1], BANDS[::-1]).rename(band="layer"), "layer"),
        (geotiff(VALUES[::-1], BANDS[::-1], band_as_variable=True), ()),
        (cube.sel(band=[2, 3, 1]), "band"),
    ]:
        np.testing.assert_array_equal(predict_map(forest, same, dims), expected)
    for other in geotiff(VALUES, ("red", "green", "swir")), geotiff(VALUES):
        with pytest.raises(ValueError, match=r"lacks features.*'nir'\. It has"):
            predict_map(forest, other, "band")


@pytest.mark.parametrize("descriptions", [BANDS, ("band_0", "band_1", "band_2")])
def test_a_forest_that_knows_the_bands_by_number_takes_them_by_number(descriptions, geotiff):
    """The first release numbered described bands too."""
    numbered = geotiff(VALUES)
    forest = fitted(numbered, bare(numbered, CLASSES))
    xr.testing.assert_equal(
        predict_map(forest, geotiff(VALUES, descriptions), "band"), predict_map(forest, numbered, "band")
    )


@pytest.mark.parametrize("role", ["label", "group"])
def test_another_crs_is_refused_with_both_named(role, geotiff, cube):
    plain = bare(cube, CLASSES + 1)
    other = pyproj.CRS(32634)
    for layer in (
        geotiff(CLASSES + 1, crs=32634),
        plain.assign_attrs(crs=other.to_wkt()),
        plain.assign_coords(epsg=32634),
        plain.rio.write_crs(other, grid_mapping_name="projection"),
    ):
        with pytest.raises(ValueError, match=f"{role}s' CRS is EPSG:32634, but the cube's is EPSG:32633"):
            training_table(cube, layer if role == "label" else plain, "band", groups=layer)


def test_a_datasets_crs_may_be_one_of_its_variables(geotiff):
    bands = geotiff(VALUES, band_as_variable=True).reset_coords("spatial_ref")
    with pytest.raises(ValueError, match="the cube's is EPSG:32633"):
        training_table(bands, geotiff(CLASSES, crs=32634))
    assert predict_map(fitted(bands, geotiff(CLASSES), ()), bands).rio.crs == UTM


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (32633, 32633),
        (32633, "+init=epsg:32633"),
        (32633, UTM),
        (32633, UTM.to_wkt("WKT1_ESRI")),
        (32633, "+proj=utm +zone=33 +datum=WGS84 +units=m +no_defs"),
        (32633, "+proj=utm +zone=33 +ellps=WGS84 +towgs84=0,0,0"),
        (32633, "EPSG:32633+5773"),
        (4326, "OGC:CRS84"),
    ],
    ids=["number", "init", "object", "ESRI", "PROJ", "bound", "with heights", "axes swapped"],
)
def test_one_crs_spelt_two_ways(ours, theirs, geotiff):
    cube = geotiff(VALUES, crs=ours)
    assert len(labels_of(cube, bare(cube, CLASSES).assign_attrs(crs=theirs))) == N_FILLED


def test_without_pyproj_epsg_codes_are_still_compared(cube, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyproj", None)
    labels = bare(cube, CLASSES)
    assert len(labels_of(cube, labels.assign_attrs(crs="epsg:32633"))) == N_FILLED
    with pytest.raises(ValueError, match=r"is EPSG:32634, but the cube's is EPSG:32633.*install pyproj"):
        labels_of(cube, labels.assign_attrs(crs=32634))


def test_a_grid_mapping_with_no_wkt(cube):
    def labels_in(code):
        parameters = {name: value for name, value in pyproj.CRS(code).to_cf().items() if name != "crs_wkt"}
        return bare(cube, CLASSES).assign_coords(spatial_ref=xr.Variable((), 0, parameters))

    assert len(labels_of(cube, labels_in(32633))) == N_FILLED
    with pytest.raises(ValueError, match="zone 34N"):
        labels_of(cube, labels_in(32634))


def written(found, kind, folder):
    """Write a map, and return it with its no-data value decoded."""
    if kind == "tif":
        found.transpose(..., "y", "x").rio.to_raster(folder / "map.tif")
        return rioxarray.open_rasterio(folder / "map.tif", masked=True).squeeze().transpose("y", "x", ...)
    if kind == "nc":
        found.to_netcdf(folder / "map.nc")
        return xr.load_dataarray(folder / "map.nc", decode_coords="all")
    found.to_zarr(folder / "map", zarr_format=int(kind[-1]), consolidated=False)
    return xr.open_zarr(folder / "map", consolidated=False, decode_coords="all")[found.name]


@pytest.mark.parametrize("kind", ["tif", "nc", "zarr 2", "zarr 3"])
@pytest.mark.parametrize("values", ["classes", "compact", "probabilities", "quantities"])
def test_a_written_map_has_its_no_data_value_and_its_crs(values, kind, cube, tmp_path):
    estimator = RandomForestRegressor if values == "quantities" else RandomForestClassifier
    forest = fitted(cube, bare(cube, CLASSES), kind=estimator)
    found = predict_map(forest, cube.chunk(y=6), "band", proba=values == "probabilities")
    if values == "compact":
        found.encoding.update(dtype="int16", _FillValue=-1)
    read = written(found, kind, tmp_path)
    np.testing.assert_array_equal(read, found)
    np.testing.assert_equal(read.rio.encoded_nodata, -1 if values == "compact" else np.nan)
    assert read[0, 0].isnull().all()
    assert (read == 0).any()
    assert (read.rio.crs, read.rio.transform()) == (cube.rio.crs, cube.rio.transform())


@pytest.mark.filterwarnings("ignore:The data type")  # Zarr 3 has yet to specify text of a fixed width
@pytest.mark.parametrize("kind", ["nc", "zarr 2", "zarr 3"])
@pytest.mark.parametrize("names", [["crop", "forêt", "nan"], ["", "_", "wood"]])
def test_a_written_map_of_text_has_a_no_data_value(names, kind, cube, tmp_path):
    labels = np.array(names, object)[CLASSES]
    read = written(predict_map(fitted(cube, bare(cube, labels)), cube, "band"), kind, tmp_path)
    assert read[0, 0].isnull()
    assert read.values.ravel()[1:].tolist() == labels.ravel()[1:].tolist()


def total_of(forest, cube, proba):
    found = predict_map(forest, cube, "band", proba=proba)
    return found.data.sum().compute(scheduler="synchronous"), found.chunks


@pytest.mark.parametrize("proba", [False, True])
def test_a_map_of_many_classes_keeps_to_the_budget(proba):
    random = np.random.default_rng(0)
    X, values = random.random((1500, 2)), random.random((2, 150, 150))
    forest = RandomForestClassifier(2, random_state=0, n_jobs=1).fit(X, np.arange(1500) % 500)
    expected = 150 * 150 if proba else forest.predict(values.reshape(2, -1).T).sum()
    cube = xr.DataArray(values, dims=("band", "y", "x")).chunk()
    (total, chunks), peak = peak_of(partial(total_of, forest.set_params(memory_budget="16MB"), cube, proba))
    assert peak < 16e6  # the votes of the cube's one chunk would take 90 MB
    assert total == pytest.approx(expected)
    assert all(len(set(sizes[:-1])) <= 1 and sizes[-1] <= sizes[0] for sizes in chunks)  # as Zarr needs
    assert proba or chunks == cube.chunks[1:]
