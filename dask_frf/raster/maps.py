"""Predict each pixel of a cube, as a map."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import predictor_of
from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.batch_limits import BatchLimits
from dask_frf.prediction.collect import are_results_wide
from dask_frf.prediction.predict import NO_BLOCK, check_proba, to_predictions
from dask_frf.prediction.votes import mean_votes
from dask_frf.raster.cube import EmptyIf, StackedCube, is_empty, stack_cube
from dask_frf.runtime.tasks import spans, unique
from dask_frf.table.reader import Reader
from dask_frf.table.schema import Schema, first_few

if TYPE_CHECKING:
    import dask.array as da
    import xarray as xr

    from dask_frf import RandomForestClassifier, RandomForestRegressor


def predict_map(
    forest: "RandomForestClassifier | RandomForestRegressor",
    cube: "xr.DataArray | xr.Dataset",
    feature_dims: str | Iterable[str] = (),
    *,
    proba: bool = False,
    empty_if: EmptyIf = "all",
) -> "xr.DataArray":
    """Return a lazy DataArray of predictions, with the cube's coordinates and chunks, and NaN where it has no data.

    `cube`, `feature_dims` and `empty_if` are as for `training_table`. With `proba`, the map has each class's
    probability along a last dimension, "class", and smaller chunks if the cube's would not fit the memory budget.
    """
    import dask.array as da

    stacked = stack_cube(cube, feature_dims, empty_if)
    predictor = predictor_of(forest)
    trees = predictor.forest.trees
    check_proba(trees, proba)
    # A table of no rows gives the reader and the runner. A batch of pixels holds copies of its features, and its votes.
    n_features = forest.n_features_in_
    table, limits = predictor.read(da.empty((0, n_features)), {}, trees.vote_width + n_features)

    values = stacked.values
    width = trees.vote_width if proba else 1
    dtype = _map_dtype(trees, proba)
    outgrows_cube = proba and are_results_wide(width * dtype.itemsize, values.shape[-1] * values.dtype.itemsize)
    if outgrows_cube or not stacked.is_lazy:
        values = _limit_chunks(values, limits.rows)
    columns = _find_features(table.schema, stacked)
    chunk_predictor = _ChunkPredictor(
        reader=table.reader,
        columns=columns,
        # The first release read a mask's False as missing, so its forests have no bin edge between False and True.
        false_is_missing=stacked.is_mask[columns] & (trees.bin_mapper.last_bins == 1),
        limits=limits,
        proba=proba,
        empty_if=empty_if,
        dtype=dtype,
        keep_alive=trees.owner,
    )
    predictions = values.map_blocks(
        chunk_predictor.predict,
        table.runner.share("forest", trees),
        name=unique("map"),
        chunks=(*values.chunks[:-1], (width,)),
        meta=np.empty((0,) * values.ndim, dtype),
    )

    if proba:
        result = stacked.grid.expand_dims({"class": forest.classes_}, -1).copy(deep=False, data=predictions)
    else:
        result = stacked.grid.copy(deep=False, data=predictions[..., 0])
    result.encoding = stacked.grid.encoding | _no_data_encoding(trees.target.classes, dtype)
    return result.rename("probability" if proba else "prediction")


def _find_features(schema: Schema, cube: StackedCube) -> list[int]:
    """Find the forest's features among the cube's. A forest that knows the bands by number takes them by number."""
    for names in cube.names, cube.numbered_names:
        if set(schema.names or ()) <= set(names):
            return schema.find(names)
    absent = [name for name in schema.names or () if name not in cube.names]
    raise ValueError(
        f"The cube lacks features that the forest was trained on: {first_few(absent)}. "
        f"It has {first_few(cube.names)}. If these are the same bands, give them the same names, "
        "as with `cube.assign_coords(band=names)`."
    )


def _limit_chunks(values: "da.Array", max_pixels: int) -> "da.Array":
    """Halve the chunks until they are small enough. They stay equal in size, as Zarr needs."""
    shape = list(values.chunksize[:-1])
    if math.prod(shape) <= max_pixels:
        return values
    while math.prod(shape) > max_pixels:
        shape[np.argmax(shape)] = math.ceil(max(shape) / 2)
    return values.rechunk((*shape, -1))


class _ChunkPredictor(NamedTuple):
    """What a task needs, beside the trees, to predict one chunk of a cube."""

    reader: Reader
    columns: list[int]  # of the forest's features, among the cube's
    false_is_missing: Array  # for each of those
    limits: BatchLimits
    proba: bool
    empty_if: EmptyIf
    dtype: np.dtype[Any]
    keep_alive: object  # See `Trees.owner`.

    def predict(self, values: Array, trees: Trees) -> Array:
        """Turn `[*pixel dimensions, feature]` into `[*pixel dimensions, class]`, or into one column of predictions."""
        pixels = values.reshape(-1, values.shape[-1])
        predictions = np.full((len(pixels), trees.vote_width if self.proba else 1), np.nan, self.dtype)
        for span in spans(range(len(pixels)), self.limits.rows):
            batch = slice(span.start, span.stop)
            self._predict_batch(pixels[batch], trees, out=predictions[batch])
        return predictions.reshape(*values.shape[:-1], predictions.shape[1])

    def _predict_batch(self, pixels: Array, trees: Trees, out: Array) -> None:
        pixels = pixels[:, self.columns]
        has_data = ~is_empty(pixels, self.empty_if)
        pixels[:, self.false_is_missing] = np.where(pixels[:, self.false_is_missing] == 1, 1, np.nan)
        bins = trees.bins(self.reader.read(pixels[has_data], {}))
        votes = mean_votes(trees, bins, self.limits.window)
        out[has_data] = votes if self.proba else to_predictions(trees, votes, NO_BLOCK)[:, None]


def _no_data_encoding(classes: Array | None, dtype: np.dtype[Any]) -> dict[str, Any]:
    """Return xarray's `encoding` for the map's NaN in a file. As an attribute, it would outlive a cast to integers."""
    if classes is None or dtype.kind == "f":
        return {"_FillValue": np.nan}
    labels = classes.tolist()
    if not all(isinstance(label, str) for label in labels):
        return {}
    marker = "_" * (max(map(len, labels)) + 1) if "" in labels else ""
    # Not every format takes a `_FillValue` for text. Without a width, xarray would load the whole map to find one.
    return {"missing_value": marker, "dtype": np.array([*labels, marker]).dtype}


def _map_dtype(trees: Trees, proba: bool) -> np.dtype[Any]:
    """Return the smallest dtype that holds NaN and every prediction."""
    classes = trees.target.classes
    if proba or classes is None:
        return np.dtype(np.float64)
    if classes.dtype.kind in "biuf":
        for dtype in (np.float32, np.float64):
            if classes.astype(dtype).tolist() == classes.tolist():
                return np.dtype(dtype)
    return np.dtype(object)
