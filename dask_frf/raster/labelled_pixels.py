"""A cube's labelled pixels, as a table to train on."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.raster.cube import EmptyIf, is_empty, stack
from dask_frf.raster.placing import on_grid
from dask_frf.runtime.tasks import task
from dask_frf.table.roles import GROUPS_ATTRIBUTE
from dask_frf.table.schema import names_of


def training_table(
    cube: Any, labels: Any, feature_dims: str | Iterable[str] = (), *, groups: Any = None, empty_if: EmptyIf = "all"
) -> Any:
    """The labelled pixels, for `forest.fit(table, "label")`. Only chunks that have some are ever read.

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
    A Dask frame for a Dask-backed cube, else a pandas frame, with a column for each feature, then "label" and
    "group". The index is the pixel's position in the flattened grid, and rows come in that order on any chunking.
    """
    import dask.dataframe as dd

    stacked = stack(cube, feature_dims, empty_if)
    layers = {"label": labels} | ({} if groups is None else {"group": groups})
    names_of([*stacked.names, *layers])  # refuses a feature that is called "label"
    placed = [on_grid(layer, stacked, role) for role, layer in layers.items()]
    labelled = placed[0][1]
    counts = _count_by_chunk(labelled, *(labelled & ~present for _, present in placed[1:]))
    if not counts[0].any():
        raise ValueError("No labelled pixel lies in the cube. Check that both use one coordinate system.")
    if counts[1:].any():
        raise ValueError(f"groups has no data for {counts[1:].sum():,} labelled pixels. Give each of them a group.")

    arrays = [stacked.values, labelled, *(values for values, _ in placed)]
    chunks = [array.to_delayed().reshape(labelled.numblocks) for array in arrays]
    starts = [np.cumsum([0, *sizes]) for sizes in labelled.chunks]
    pick = _Picker(labelled.shape, stacked.names, list(layers), empty_if).pick

    def picked(place: tuple[int, ...]) -> Any:
        corner = [each[k] for each, k in zip(starts, place, strict=True)]
        return task("labelled-pixels", pick, *(each[place] for each in chunks), corner=corner)

    # A partition for each row of chunks, since only those can be put in the grid's order on their own.
    rows = groupby(map(tuple, np.argwhere(counts[0])), key=lambda place: place[0])
    partitions = [task("pixel-rows", _in_order, *map(picked, places)) for _, places in rows]
    nothing = [np.empty((0,) * labelled.ndim + array.shape[labelled.ndim :], array.dtype) for array in arrays]
    table = dd.from_delayed(partitions, meta=pick(*nothing, corner=[0] * labelled.ndim), verify_meta=False)
    return table if stacked.lazy else table.compute(scheduler="threads")


def _count_by_chunk(*masks: Any) -> Array:
    """How many pixels each mask has in each chunk, as [mask, *chunk's place]."""
    import dask

    count = partial(np.sum, keepdims=True)
    return np.array(dask.compute(*(mask.map_blocks(count, chunks=(1,) * mask.ndim, dtype=int) for mask in masks)))


class _Picker(NamedTuple):
    shape: tuple[int, ...]  # of the grid
    names: list[str]  # of the features
    roles: list[str]  # of the layers
    empty_if: EmptyIf

    def pick(self, values: Array, labelled: Array, *layers: Array, corner: list[int]) -> Any:
        """The rows of the chunk that starts at `corner`."""
        import pandas as pd

        chosen = np.nonzero(labelled & ~is_empty(values, self.empty_if))
        pixels = np.ravel_multi_index(tuple(np.add(chosen, np.array(corner)[:, None])), self.shape)
        frame = pd.DataFrame(values[chosen], pd.Index(pixels, name="pixel"), self.names)
        frame = frame.assign(**{role: layer[chosen] for role, layer in zip(self.roles, layers, strict=True)})
        if "group" in self.roles:
            frame.attrs[GROUPS_ATTRIBUTE] = "group"  # `fit` takes the column as its groups, and not as a feature
        return frame


def _in_order(*frames: Any) -> Any:
    import pandas as pd

    return pd.concat(frames).sort_index()
