"""Align a layer of labels or groups with a cube's grid, by its coordinates."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.raster.crs import check_same_crs
from dask_frf.raster.cube import StackedCube, import_xarray
from dask_frf.raster.no_data import group_markers, has_data, label_markers
from dask_frf.table.schema import first_few

if TYPE_CHECKING:
    import dask.array as da
    import xarray as xr

_TOLERANCE = 0.01  # of a pixel: coordinates that two programs worked out differ in their last digits


class AlignedLayer(NamedTuple):
    """A layer as arrays with the shape and the chunks of a cube's grid."""

    values: "da.Array"
    has_data: "da.Array"


def align_layer(layer: "xr.DataArray", cube: StackedCube, role: str) -> AlignedLayer:
    """Check a user's layer, whose `role` is "label" or "group", and take its value at each of the cube's pixels."""
    xarray = import_xarray()
    grid = cube.grid
    if not isinstance(layer, xarray.DataArray):
        raise TypeError(f"Each {role} must come in a DataArray, so that its coordinates place it in the cube.")
    check_same_crs(layer, grid, role)
    layer = layer.squeeze([dim for dim, size in layer.sizes.items() if size == 1 and dim not in grid.dims])  # one band
    if set(layer.dims) != set(grid.dims):
        raise ValueError(
            f"The {role}s lie along {first_few(layer.dims)}, and the cube's pixels along {first_few(grid.dims)}. "
            "List the cube's other dimensions in feature_dims."
        )
    grid_chunks = {dim: max(sizes) for dim, sizes in grid.chunksizes.items()}
    layer = layer.transpose(*grid.dims).chunk({} if layer.chunks else grid_chunks)
    values = layer.variable
    is_covered = xarray.ones_like(values, bool)
    for dim in grid.dims:
        positions = _positions_in_layer(layer, grid, dim, role)
        if not np.array_equal(positions, np.arange(layer.sizes[dim])):
            indexer = {dim: positions.clip(min=0)}
            values = values.isel(indexer)
            is_covered = is_covered.isel(indexer) & xarray.Variable(dim, positions >= 0)
    markers = label_markers(layer, values, cube.variables) if role == "label" else group_markers(layer, cube.variables)
    present = is_covered & has_data(values, markers)
    return AlignedLayer(values.data.rechunk(grid.chunks), present.data.rechunk(grid.chunks))


def _positions_in_layer(layer: "xr.DataArray", grid: "xr.DataArray", dim: Hashable, role: str) -> Array:
    """Return the layer's position for each of the grid's along a dimension, or -1 where the layer has none."""
    if dim not in layer.indexes or dim not in grid.indexes:
        if layer.sizes[dim] != grid.sizes[dim]:
            raise ValueError(f"The {role}s and the cube differ in size along {dim!r}. Give both its coordinates.")
        return np.arange(grid.sizes[dim])
    layer_index, grid_index = layer.indexes[dim], grid.indexes[dim]
    if "f" not in (layer_index.dtype.kind, grid_index.dtype.kind) or len(grid_index) == 1:
        positions = layer_index.get_indexer(grid_index)
    else:
        pixel_size = np.abs(np.diff(grid_index)).min()
        positions = layer_index.get_indexer(grid_index, "nearest", tolerance=_TOLERANCE * pixel_size)
    unused = layer_index.delete(positions[positions >= 0])
    if layer_index.dtype.kind in "iuf" and ((unused > grid_index.min()) & (unused < grid_index.max())).any():
        raise ValueError(
            f"The {role}s lie between the cube's pixels along {dim!r}. Resample them to its grid, "
            "as with `.reindex_like(cube, method='nearest', tolerance=half_a_pixel)`."
        )
    return positions
