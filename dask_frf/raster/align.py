"""Place a layer of labels or groups on a cube's grid, by its coordinates."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.raster.crs import check_same_crs
from dask_frf.raster.cube import Cube, import_xarray
from dask_frf.raster.no_data import group_markers, has_data, label_markers
from dask_frf.table.schema import some

_TOLERANCE = 0.01  # of a pixel: coordinates that two programs worked out differ in their last digits


def on_grid(layer: Any, cube: Cube, role: str) -> tuple[Any, Any]:
    """A layer's values and where it has any, as Dask arrays that line up with the grid's chunks."""
    xr, grid = import_xarray(), cube.grid
    if not isinstance(layer, xr.DataArray):
        raise TypeError(f"Each {role} must come in a DataArray, so that its coordinates place it in the cube.")
    check_same_crs(layer, grid, role)
    layer = layer.squeeze([dim for dim, size in layer.sizes.items() if size == 1 and dim not in grid.dims])  # one band
    if set(layer.dims) != set(grid.dims):
        raise ValueError(
            f"The {role}s lie along {some(layer.dims)}, and the cube's pixels along {some(grid.dims)}. "
            "List the cube's other dimensions in feature_dims."
        )
    usual = {dim: max(sizes) for dim, sizes in grid.chunksizes.items()}
    layer = layer.transpose(*grid.dims).chunk({} if layer.chunks else usual)
    values, inside = layer.variable, xr.ones_like(layer.variable, bool)
    for dim in grid.dims:
        places = _places(layer, grid, dim, role)
        if not np.array_equal(places, np.arange(layer.sizes[dim])):
            taken = {dim: places.clip(min=0)}
            values, inside = values.isel(taken), inside.isel(taken) & xr.Variable(dim, places >= 0)
    markers = label_markers(layer, values, cube.variables) if role == "label" else group_markers(layer, cube.variables)
    present = inside & has_data(values, markers)
    return values.data.rechunk(grid.chunks), present.data.rechunk(grid.chunks)


def _places(layer: Any, grid: Any, dim: Hashable, role: str) -> Array:
    """The layer's position for each of the grid's along a dimension, or -1."""
    if dim not in layer.indexes or dim not in grid.indexes:
        if layer.sizes[dim] != grid.sizes[dim]:
            raise ValueError(f"The {role}s and the cube differ in size along {dim!r}. Give both its coordinates.")
        return np.arange(grid.sizes[dim])
    theirs, ours = layer.indexes[dim], grid.indexes[dim]
    if "f" not in (theirs.dtype.kind, ours.dtype.kind) or len(ours) == 1:
        places = theirs.get_indexer(ours)
    else:
        places = theirs.get_indexer(ours, "nearest", tolerance=_TOLERANCE * np.abs(np.diff(ours)).min())
    unused = theirs.delete(places[places >= 0])
    if theirs.dtype.kind in "iuf" and ((unused > ours.min()) & (unused < ours.max())).any():
        raise ValueError(
            f"The {role}s lie between the cube's pixels along {dim!r}. Resample them to its grid, "
            "as with `.reindex_like(cube, method='nearest', tolerance=half_a_pixel)`."
        )
    return places
