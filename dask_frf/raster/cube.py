"""An xarray cube as one array of features."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.raster.crs import grid_mapping_of
from dask_frf.raster.names import feature_names
from dask_frf.raster.no_data import has_data, markers_in
from dask_frf.runtime.dask_internals import meta_of
from dask_frf.table.schema import some

EmptyIf = Literal["all", "any"]
_GEOREFERENCE = "crs", "transform", "grid_mapping"


class Cube(NamedTuple):
    values: Any  # a Dask array of floats, [*pixel dimensions, feature], with NaN for no data
    names: list[str]
    numbered: list[str]  # the names that the features would have if the bands had no descriptions
    masks: Array  # whether each feature is a boolean that has inherited a no-data value of 0
    variables: list[Any]  # the DataArrays that the features come from
    grid: Any  # a DataArray with the dimensions and coordinates of a map
    lazy: bool  # whether it came as Dask arrays


def stack(cube: Any, feature_dims: str | Iterable[str], empty_if: str) -> Cube:
    """Check a user's cube, and put each pixel's features along one last axis."""
    import dask.array as da

    xr = import_xarray()
    if not isinstance(cube, xr.DataArray | xr.Dataset):
        raise TypeError(f"cube must be an xarray DataArray or Dataset, not {type(cube).__name__}. Wrap it in one.")
    if empty_if not in ("all", "any"):
        raise ValueError(f"empty_if must be 'all' or 'any', not {empty_if!r}.")
    along = [feature_dims] if isinstance(feature_dims, str) else list(feature_dims)
    if absent := [dim for dim in along if dim not in cube.dims]:
        raise ValueError(f"feature_dims has {some(absent)}, but the cube's dimensions are {some(list(cube.dims))}.")
    variables = dict(cube.data_vars) if isinstance(cube, xr.Dataset) else {"" if along else "value": cube}
    largest = max(variables.values(), key=lambda variable: variable.size)
    dims = [dim for dim in largest.dims if dim not in along]
    if not dims:
        raise ValueError("feature_dims leaves no dimension for the pixels. List only those such as band and time.")

    # This leaves out such variables as the projection, or the bounds of the dates.
    layers = {name: variable for name, variable in variables.items() if set(variable.dims) & set(dims)}
    parts = [_features(cube, name, layer, dims, along) for name, layer in layers.items()]
    values = da.concatenate(parts, axis=-1).rechunk({len(dims): -1})
    are_masks = [layer.dtype == bool and 0 in markers_in(layer.attrs) for layer in layers.values()]
    masks = np.repeat(are_masks, [part.shape[-1] for part in parts])
    if masks.any() and not masks.all():
        values = values.map_blocks(_without_lone_masks, masks=masks, meta=meta_of(values))
    names, numbered = (feature_names(cube, layers, along, described) for described in (True, False))
    grid = _grid(cube, largest, values[..., 0], dims)
    lazy = any(variable.chunks for variable in variables.values())
    return Cube(values, names, numbered, masks, list(layers.values()), grid, lazy)


def is_empty(values: Array, empty_if: EmptyIf) -> Array:
    return np.isnan(values).sum(axis=-1) >= (values.shape[-1] if empty_if == "all" else 1)


def import_xarray() -> Any:
    """Imported on use, so that workers need not."""
    try:
        import xarray
    except ImportError as error:
        raise ImportError("dask_frf.raster needs xarray. Run: pip install 'dask-frf[raster]'") from error
    return xarray


def _features(cube: Any, name: Hashable, variable: Any, dims: list[str], along: list[str]) -> Any:
    """Return one variable's part of `Cube.values`. `dims` place the pixels."""
    if variable.dtype.kind not in "biuf" or set(variable.dims) - {*dims, *along}:
        raise ValueError(
            f"The variable {name!r} must hold numbers along {some([*dims, *along])}, but has {variable.dtype} "
            f"along {some(variable.dims)}. Drop it, or add to feature_dims."
        )
    own = [dim for dim in along if dim in variable.dims]
    chunks = {dim: -1 if dim in own else "auto" for dim in (own if variable.chunks else variable.dims)}
    variable = variable.chunk(chunks)
    present = has_data(variable, markers_in(variable.attrs))
    floats = variable.astype(np.promote_types(variable.dtype, np.float32)).where(present)
    sizes = {dim: cube.sizes[dim] for dim in (*dims, *own)}
    return floats.variable.set_dims(sizes).data.reshape(*(sizes[dim] for dim in dims), -1)


def _without_lone_masks(values: Array, masks: Array) -> Array:
    """A mask that was computed from the other features has no data where none of them has."""
    return np.where(masks & is_empty(values[..., ~masks], "all")[..., None], np.nan, values)


def _grid(cube: Any, variable: Any, values: Any, dims: list[str]) -> Any:
    """Put `values` on the coordinates of the cube's pixels, with the georeference of one of its variables."""
    coords = {name: coord for name, coord in cube.coords.items() if set(coord.dims) <= set(dims)}
    attrs = {name: value for name, value in (cube.attrs | variable.attrs).items() if name in _GEOREFERENCE}
    grid = import_xarray().DataArray(values, coords, dims, attrs=attrs)
    if (mapping := grid_mapping_of(cube, variable)) and cube[mapping].attrs:
        grid.coords[mapping] = cube[mapping].variable  # in a Dataset, it may have been a data variable
        if "grid_mapping" not in attrs:  # xarray refuses to write it from both places
            grid.encoding["grid_mapping"] = mapping
    return grid
