"""Gather a cube's labelled pixels into a table to train on."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed

from dask_frf.kernels.layouts import Array
from dask_frf.raster.align import align_layer
from dask_frf.raster.cube import EmptyIf, is_empty, stack_cube
from dask_frf.runtime.tasks import task
from dask_frf.table.find_roles import GROUPS_ATTRIBUTE
from dask_frf.table.schema import names_of

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    import xarray as xr


def training_table(
    cube: "xr.DataArray | xr.Dataset",
    labels: "xr.DataArray",
    feature_dims: str | Iterable[str] = (),
    *,
    groups: "xr.DataArray | None" = None,
    empty_if: EmptyIf = "all",
) -> "dd.DataFrame | pd.DataFrame":
    """Return the labelled pixels, for `forest.fit(table, "label")`. Only chunks that have some are ever read.

    Parameters
    ----------
    cube : xarray DataArray or Dataset
    labels : DataArray
        Classes or quantities on the cube's grid, or on part of it. A pixel with no data has no label.
    feature_dims : name or names
        The dimensions along which a pixel's features lie, such as `("band", "time")`.
    groups : DataArray, optional
        Each labelled pixel's polygon, for `forest.fit(table, "label", groups="group")`.
    empty_if : "all" or "any"
        Leave out a pixel if all of its features have no data, or if any has none.

    Returns
    -------
    table : Dask or pandas DataFrame
        It is lazy if the cube is. It has a column for each feature, then "label" and "group". The index is the pixel's
        position in the flattened grid, and rows come in that order on any chunking.
    """
    import dask.dataframe as dd

    stacked = stack_cube(cube, feature_dims, empty_if)
    given = {"label": labels} if groups is None else {"label": labels, "group": groups}
    names_of([*stacked.names, *given])  # This refuses a feature that is called "label".
    layers = {role: align_layer(layer, stacked, role) for role, layer in given.items()}
    labelled = layers["label"].has_data
    masks = [labelled] if groups is None else [labelled, labelled & ~layers["group"].has_data]
    n_labelled, *n_without_group = _count_by_chunk(masks)
    if not n_labelled.any():
        raise ValueError("No labelled pixel lies in the cube. Check that both use one coordinate system.")
    if n_ungrouped := int(np.sum(n_without_group)):
        raise ValueError(f"groups has no data for {n_ungrouped:,} labelled pixels. Give each of them a group.")

    gatherer = _PixelGatherer(labelled.shape, stacked.names, list(layers), empty_if)
    arrays = [stacked.values, labelled, *(layer.values for layer in layers.values())]
    chunk_grids = [array.to_delayed().reshape(labelled.numblocks) for array in arrays]
    chunk_starts = [np.cumsum([0, *sizes]) for sizes in labelled.chunks]

    def gather_task(index: tuple[int, ...]) -> Delayed:
        corner = [starts[k] for starts, k in zip(chunk_starts, index, strict=True)]
        return task("labelled-pixels", gatherer.gather, *(chunks[index] for chunks in chunk_grids), corner=corner)

    # Each row of chunks makes a partition, since only a whole row can be put in the grid's order on its own.
    chunk_rows = groupby(map(tuple, np.argwhere(n_labelled)), key=lambda index: index[0])
    partitions = [task("pixel-rows", _concat_in_order, *map(gather_task, indexes)) for _, indexes in chunk_rows]
    no_pixels = [np.empty((0,) * labelled.ndim + array.shape[labelled.ndim :], array.dtype) for array in arrays]
    meta = gatherer.gather(*no_pixels, corner=[0] * labelled.ndim)
    table = dd.from_delayed(partitions, meta=meta, verify_meta=False)
    return table if stacked.is_lazy else table.compute(scheduler="threads")


def _count_by_chunk(masks: list["da.Array"]) -> tuple[Array, ...]:
    """Count the true pixels of each mask, in an array with one element for each chunk."""
    count = partial(np.sum, keepdims=True)
    return dask.compute(*(mask.map_blocks(count, chunks=(1,) * mask.ndim, dtype=int) for mask in masks))


class _PixelGatherer(NamedTuple):
    """What a task needs to turn a chunk's labelled pixels into rows."""

    grid_shape: tuple[int, ...]
    feature_names: list[str]
    roles: list[str]  # of the layers
    empty_if: EmptyIf

    def gather(self, values: Array, labelled: Array, *layers: Array, corner: list[int]) -> "pd.DataFrame":
        """Return the rows of the chunk whose first pixel is at `corner`."""
        import pandas as pd

        in_chunk = np.nonzero(labelled & ~is_empty(values, self.empty_if))
        in_grid = tuple(positions + start for positions, start in zip(in_chunk, corner, strict=True))
        pixels = pd.Index(np.ravel_multi_index(in_grid, self.grid_shape), name="pixel")
        frame = pd.DataFrame(values[in_chunk], index=pixels, columns=self.feature_names)
        frame = frame.assign(**{role: layer[in_chunk] for role, layer in zip(self.roles, layers, strict=True)})
        if "group" in self.roles:
            frame.attrs[GROUPS_ATTRIBUTE] = "group"  # `fit` takes the column as its groups, and not as a feature.
        return frame


def _concat_in_order(*frames: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    return pd.concat(frames).sort_index()
