"""A forest's predictions for each pixel of a cube."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import predictor_of
from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.predict import NO_BLOCK, best, check_proba
from dask_frf.prediction.votes import BatchLimits, mean_votes
from dask_frf.raster.cube import Cube, EmptyIf, is_empty, stack
from dask_frf.runtime.tasks import spans, unique
from dask_frf.table.reader import Reader
from dask_frf.table.schema import Schema, some


def predict_map(
    forest: Any, cube: Any, feature_dims: str | Iterable[str] = (), *, proba: bool = False, empty_if: EmptyIf = "all"
) -> Any:
    """A lazy DataArray of predictions, with the cube's coordinates and chunks, and NaN where it has no data.

    `cube`, `feature_dims` and `empty_if` are as for `training_table`. With `proba`, the map has each class's
    probability along a last dimension, "class", and smaller chunks if the cube's would not fit the memory budget.
    """
    import dask.array as da

    stacked = stack(cube, feature_dims, empty_if)
    predictor = predictor_of(forest)
    trees, values = predictor.forest.trees, stacked.values
    check_proba(trees, proba)
    # A table of no rows gives the reader and the runner. A batch of pixels holds copies of its features, and its votes.
    table, limits = predictor.read(da.empty((0, forest.n_features_in_)), {}, trees.vote_width + forest.n_features_in_)
    width, dtype = trees.vote_width if proba else 1, _map_dtype(trees, proba)
    is_wide = width * dtype.itemsize > 2 * values.shape[-1] * values.dtype.itemsize
    if not stacked.lazy or (proba and is_wide):
        values = _in_chunks_of(values, limits.rows)
    columns = _columns(table.schema, stacked)
    # The first release read a mask's False as missing, so its forests have no cut between False and True.
    blanked = stacked.masks[columns] & (trees.bin_mapper.last_bins == 1)
    painted = values.map_blocks(
        _Painter(table.reader, columns, blanked, limits, proba, empty_if, dtype, trees.owner).paint,
        table.runner.share("forest", trees),
        name=unique("map"),
        chunks=(*values.chunks[:-1], (width,)),
        meta=np.empty((0,) * values.ndim, dtype),
    )
    grid = stacked.grid.expand_dims({"class": forest.classes_}, -1) if proba else stacked.grid
    found = grid.copy(deep=False, data=painted if proba else painted[..., 0])
    found.encoding = stacked.grid.encoding | _no_data_encoding(trees.target.classes, dtype)
    return found.rename("probability" if proba else "prediction")


def _columns(schema: Schema, cube: Cube) -> list[int]:
    """Find the forest's features among the cube's. A forest that knows the bands by number takes them by number."""
    for names in cube.names, cube.numbered:
        if set(schema.names or ()) <= set(names):
            return schema.find(names)
    absent = [name for name in schema.names or () if name not in cube.names]
    raise ValueError(
        f"The cube lacks features that the forest was trained on: {some(absent)}. It has {some(cube.names)}. If these "
        "are the same bands, give them the same names, as with `cube.assign_coords(band=names)`."
    )


def _in_chunks_of(values: Any, most_pixels: int) -> Any:
    """Halve the chunks until they are small enough. They stay equal in size, as Zarr needs."""
    shape = list(values.chunksize[:-1])
    if math.prod(shape) <= most_pixels:
        return values
    while math.prod(shape) > most_pixels:
        shape[np.argmax(shape)] = math.ceil(max(shape) / 2)
    return values.rechunk((*shape, -1))


class _Painter(NamedTuple):
    reader: Reader
    columns: list[int]  # of the forest's features, among the cube's
    blanked: Array  # whether, in each of those, 0 is missing
    limits: BatchLimits
    proba: bool
    empty_if: EmptyIf
    dtype: np.dtype[Any]
    owner: Any  # see `Trees.owner`

    def paint(self, values: Array, trees: Trees) -> Array:
        pixels = values.reshape(-1, values.shape[-1])
        painted = np.full((len(pixels), trees.vote_width if self.proba else 1), np.nan, self.dtype)
        for span in spans(range(len(pixels)), self.limits.rows):
            self._paint_batch(pixels[span.start : span.stop], trees, painted[span.start : span.stop])
        return painted.reshape(*values.shape[:-1], painted.shape[1])

    def _paint_batch(self, pixels: Array, trees: Trees, painted: Array) -> None:
        pixels = pixels[:, self.columns]
        filled = ~is_empty(pixels, self.empty_if)
        pixels[:, self.blanked] = np.where(pixels[:, self.blanked] == 1, 1, np.nan)
        votes = mean_votes(trees, trees.bins(self.reader.read(pixels[filled], {})), self.limits.window)
        painted[filled] = votes if self.proba else best(trees, votes, NO_BLOCK)[:, None]


def _no_data_encoding(classes: Array | None, dtype: np.dtype[Any]) -> dict[str, Any]:
    """Say what a file holds for the map's NaN. As an attribute, it would outlive a cast to integers."""
    if classes is None or dtype.kind == "f":
        return {"_FillValue": np.nan}
    labels = classes.tolist()
    if not all(isinstance(label, str) for label in labels):
        return {}
    marker = "_" * (max(map(len, labels)) + 1) if "" in labels else ""
    # Not every format takes a `_FillValue` for text. Without a width, xarray would load the whole map to find one.
    return {"missing_value": marker, "dtype": np.array([*labels, marker]).dtype}


def _map_dtype(trees: Trees, proba: bool) -> np.dtype[Any]:
    """The smallest that holds NaN and every prediction."""
    classes = trees.target.classes
    if proba or classes is None:
        return np.dtype(np.float64)
    for dtype in (np.float32, np.float64) if classes.dtype.kind in "biuf" else ():
        if classes.astype(dtype).tolist() == classes.tolist():
            return np.dtype(dtype)
    return np.dtype(object)
