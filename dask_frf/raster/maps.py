"""A forest's predictions for each pixel of a cube."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import forest_of
from dask_frf.kernels.records import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.predict import NO_BLOCK, best
from dask_frf.prediction.votes import mean_votes
from dask_frf.raster.cube import EmptyIf, is_empty, stack
from dask_frf.runtime.tasks import unique
from dask_frf.table.block import Reader


def predict_map(
    forest: Any, cube: Any, feature_dims: str | Iterable[str] = (), *, proba: bool = False, empty_if: EmptyIf = "all"
) -> Any:
    """A lazy DataArray of predictions, with the cube's coordinates and chunks, and NaN where it has no data.

    `cube`, `feature_dims` and `empty_if` are as for `training_table`. With `proba`, the map has each class's
    probability along a last dimension, "class".
    """
    import dask.array as da

    stacked = stack(cube, feature_dims, empty_if)
    trees, grid = forest_of(forest).trees, stacked.grid
    table, allowed = forest._read(da.empty((0, forest.n_features_in_)), {})  # no rows: for its reader and its runner
    if proba and trees.encoding.classes is None:
        raise ValueError("A regressor has no class probabilities. Leave proba at False.")
    painter = _Painter(table.reader, table.schema.find(stacked.names), allowed.window, proba, empty_if, trees.owner)
    painted = stacked.values.map_blocks(
        painter.paint,
        table.runner.share("forest", trees),
        name=unique("map"),
        chunks=(*grid.chunks, (trees.n_outputs if proba else 1,)),
        meta=np.empty((0,) * stacked.values.ndim, _map_dtype(trees, proba)),
    )
    if proba:
        return grid.expand_dims({"class": forest.classes_}, -1).copy(deep=False, data=painted).rename("probability")
    return grid.copy(deep=False, data=painted[..., 0]).rename("prediction")


class _Painter(NamedTuple):
    reader: Reader
    columns: list[int]  # of the forest's features, among the cube's
    window: int
    proba: bool
    empty_if: EmptyIf
    owner: Any  # see `Trees.owner`

    def paint(self, values: Array, trees: Trees) -> Array:
        values = values[..., self.columns]
        filled = ~is_empty(values, self.empty_if)
        votes = mean_votes(trees, trees.bins(self.reader.read(values[filled], {})), self.window)
        results = votes if self.proba else best(trees, votes, NO_BLOCK)[:, None]
        painted = np.full((*filled.shape, results.shape[1]), np.nan, _map_dtype(trees, self.proba))
        painted[filled] = results
        return painted


def _map_dtype(trees: Trees, proba: bool) -> np.dtype[Any]:
    """The smallest that holds NaN and every prediction."""
    classes = trees.encoding.classes
    if proba or classes is None:
        return np.dtype(np.float64)
    for dtype in (np.float32, np.float64) if classes.dtype.kind in "biuf" else ():
        if classes.astype(dtype).tolist() == classes.tolist():
            return np.dtype(dtype)
    return np.dtype(object)
