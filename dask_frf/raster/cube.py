"""An xarray cube as one array of features, and where it has no data."""

from collections.abc import Hashable, Iterable
from itertools import chain, product
from typing import Any, Literal, NamedTuple

import numpy as np

from dask_frf.kernels.records import Array
from dask_frf.table.schema import some

EmptyIf = Literal["all", "any"]
_NO_DATA = "nodata", "_FillValue", "missing_value", "nodatavals"
_GEOREFERENCE = "crs", "transform", "grid_mapping"


class Cube(NamedTuple):
    values: Any  # a Dask array of floats, [*pixel dimensions, feature], with NaN for no data
    names: list[str]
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
    parts, names = zip(*(_features(cube, name, layer, dims, along) for name, layer in layers.items()), strict=True)
    values = da.concatenate(parts, axis=-1).rechunk({len(dims): -1})
    coords = {name: coord for name, coord in cube.coords.items() if set(coord.dims) <= set(dims)}
    attrs = {name: value for name, value in (cube.attrs | largest.attrs).items() if name in _GEOREFERENCE}
    lazy = any(variable.chunks for variable in variables.values())
    return Cube(values, list(chain(*names)), xr.DataArray(values[..., 0], coords, dims, attrs=attrs), lazy)


def has_data(layer: Any) -> Any:
    present = layer.notnull()
    for name in _NO_DATA:
        for marker in np.ravel(layer.attrs.get(name, [])).tolist():  # Python's numbers take on the layer's precision
            present = present & (layer != marker)
    return present


def is_empty(values: Array, empty_if: EmptyIf) -> Array:
    return np.isnan(values).sum(axis=-1) >= (values.shape[-1] if empty_if == "all" else 1)


def import_xarray() -> Any:
    """Imported on use, so that workers need not."""
    try:
        import xarray
    except ImportError as error:
        raise ImportError("dask_frf.raster needs xarray. Run: pip install 'dask-frf[raster]'") from error
    return xarray


def _features(cube: Any, name: Hashable, variable: Any, dims: list[str], along: list[str]) -> tuple[Any, list[str]]:
    """One variable's part of `Cube.values` and of `Cube.names`. `dims` place the pixels."""
    if variable.dtype.kind not in "biuf" or set(variable.dims) - {*dims, *along}:
        raise ValueError(
            f"The variable {name!r} must hold numbers along {some([*dims, *along])}, but has {variable.dtype} "
            f"along {some(variable.dims)}. Drop it, or add to feature_dims."
        )
    own = [dim for dim in along if dim in variable.dims]
    chunks = {dim: -1 if dim in own else "auto" for dim in (own if variable.chunks else variable.dims)}
    variable = variable.chunk(chunks)
    floats = variable.astype(np.promote_types(variable.dtype, np.float32)).where(has_data(variable))
    sizes = {dim: cube.sizes[dim] for dim in (*dims, *own)}
    names = ["_".join(filter(None, (str(name), *ticks))) for ticks in product(*(_ticks(cube, dim) for dim in own))]
    return floats.variable.set_dims(sizes).data.reshape(*(sizes[dim] for dim in dims), -1), names


def _ticks(cube: Any, dim: Hashable) -> list[str]:
    """What each step along a dimension adds to a feature's name."""
    index = cube.get_index(dim)
    return list(index) if index.inferred_type == "string" else [f"{dim}_{tick}" for tick in index.astype(str)]
