"""Turn an xarray cube into one array with each pixel's features."""

from collections.abc import Hashable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.raster.crs import grid_mapping_of
from dask_frf.raster.names import feature_names
from dask_frf.raster.no_data import has_data, markers_in
from dask_frf.runtime.dask_internals import meta_of
from dask_frf.table.schema import first_few

if TYPE_CHECKING:
    import dask.array as da
    import xarray as xr

EmptyIf = Literal["all", "any"]
_GEOREFERENCE = "crs", "transform", "grid_mapping"


class StackedCube(NamedTuple):
    """A user's cube, with each pixel's features along one last axis."""

    values: "da.Array"  # floats, as [*pixel dimensions, feature], with NaN for no data
    names: list[str]  # of the features
    numbered_names: list[str]  # the names that the features would have if the bands had no descriptions
    is_mask: Array  # whether each feature is a boolean that has inherited a no-data value of 0
    variables: list["xr.DataArray"]  # those that the features come from
    grid: "xr.DataArray"  # with the dimensions and coordinates of a map
    is_lazy: bool  # whether the cube came as Dask arrays


def stack_cube(cube: "xr.DataArray | xr.Dataset", feature_dims: str | Iterable[str], empty_if: str) -> StackedCube:
    """Check a user's cube and options, and stack the cube's features."""
    import dask.array as da

    xarray = import_xarray()
    if not isinstance(cube, xarray.DataArray | xarray.Dataset):
        raise TypeError(f"cube must be an xarray DataArray or Dataset, not {type(cube).__name__}. Wrap it in one.")
    if empty_if not in ("all", "any"):
        raise ValueError(f"empty_if must be 'all' or 'any', not {empty_if!r}.")
    feature_dims = [feature_dims] if isinstance(feature_dims, str) else list(feature_dims)
    if absent := [dim for dim in feature_dims if dim not in cube.dims]:
        raise ValueError(
            f"feature_dims has {first_few(absent)}, but the cube's dimensions are {first_few(list(cube.dims))}."
        )
    if isinstance(cube, xarray.Dataset):
        all_variables = dict(cube.data_vars)
    else:  # Its features are named by their coordinates alone, unless there is just one.
        all_variables = {"" if feature_dims else "value": cube}
    largest = max(all_variables.values(), key=lambda variable: variable.size)
    pixel_dims = [dim for dim in largest.dims if dim not in feature_dims]
    if not pixel_dims:
        raise ValueError("feature_dims leaves no dimension for the pixels. List only those such as band and time.")

    # This leaves out such variables as the projection, or the bounds of the dates.
    variables = {name: each for name, each in all_variables.items() if set(each.dims) & set(pixel_dims)}
    parts = [_stack_variable(cube, name, each, pixel_dims, feature_dims) for name, each in variables.items()]
    values = da.concatenate(parts, axis=-1).rechunk({len(pixel_dims): -1})
    variable_is_mask = [each.dtype == bool and 0 in markers_in(each.attrs) for each in variables.values()]
    is_mask = np.repeat(variable_is_mask, [part.shape[-1] for part in parts])
    if is_mask.any() and not is_mask.all():
        values = values.map_blocks(_clear_masks_of_empty_pixels, is_mask=is_mask, meta=meta_of(values))
    return StackedCube(
        values=values,
        names=feature_names(cube, variables, feature_dims, described=True),
        numbered_names=feature_names(cube, variables, feature_dims, described=False),
        is_mask=is_mask,
        variables=list(variables.values()),
        grid=_make_grid(cube, largest, values[..., 0], pixel_dims),
        is_lazy=any(variable.chunks for variable in all_variables.values()),
    )


def is_empty(values: Array, empty_if: EmptyIf) -> Array:
    """Say which pixels of `[..., feature]` have no data in all of their features, or in any."""
    missing = np.isnan(values)
    return np.asarray(missing.all(axis=-1) if empty_if == "all" else missing.any(axis=-1))


def import_xarray() -> ModuleType:
    """Import xarray on use, so that workers need not."""
    try:
        import xarray
    except ImportError as error:
        raise ImportError("dask_frf.raster needs xarray. Run: pip install 'dask-frf[raster]'") from error
    return xarray


def _stack_variable(
    cube: "xr.DataArray | xr.Dataset",
    name: Hashable,
    variable: "xr.DataArray",
    pixel_dims: list[Hashable],
    feature_dims: list[str],
) -> "da.Array":
    """Return one variable's features, as `[*pixel dimensions, feature]`."""
    allowed_dims = [*pixel_dims, *feature_dims]
    if variable.dtype.kind not in "biuf" or set(variable.dims).difference(allowed_dims):
        raise ValueError(
            f"The variable {name!r} must hold numbers along {first_few(allowed_dims)}, but has {variable.dtype} "
            f"along {first_few(variable.dims)}. Drop it, or add to feature_dims."
        )
    own_feature_dims = [dim for dim in feature_dims if dim in variable.dims]
    chunks: dict[Hashable, int | str] = {} if variable.chunks else dict.fromkeys(variable.dims, "auto")
    variable = variable.chunk(chunks | dict.fromkeys(own_feature_dims, -1))
    present = has_data(variable, markers_in(variable.attrs))
    floats = variable.astype(np.promote_types(variable.dtype, np.float32)).where(present)
    sizes = {dim: cube.sizes[dim] for dim in (*pixel_dims, *own_feature_dims)}
    return floats.variable.set_dims(sizes).data.reshape(*(sizes[dim] for dim in pixel_dims), -1)


def _clear_masks_of_empty_pixels(values: Array, is_mask: Array) -> Array:
    """Give a mask no data where none of the other features, from which it was computed, has any."""
    others_are_empty = is_empty(values[..., ~is_mask], "all")
    return np.where(is_mask & others_are_empty[..., None], np.nan, values)


def _make_grid(
    cube: "xr.DataArray | xr.Dataset", variable: "xr.DataArray", values: "da.Array", pixel_dims: list[Hashable]
) -> "xr.DataArray":
    """Put `values` on the coordinates of the cube's pixels, with the georeference of one of its variables."""
    coords = {name: coord for name, coord in cube.coords.items() if set(coord.dims) <= set(pixel_dims)}
    attrs = {name: value for name, value in (cube.attrs | variable.attrs).items() if name in _GEOREFERENCE}
    grid = import_xarray().DataArray(values, coords, pixel_dims, attrs=attrs)
    if (mapping := grid_mapping_of(cube, variable)) and cube[mapping].attrs:
        grid.coords[mapping] = cube[mapping].variable  # In a Dataset, it may have been a data variable.
        if "grid_mapping" not in attrs:  # xarray refuses to write it from both places.
            grid.encoding["grid_mapping"] = mapping
    return grid
