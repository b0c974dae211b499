"""Train on the labelled pixels of an xarray cube, and predict maps. It needs the `raster` extra."""

import uuid
from collections.abc import Hashable, Iterable
from functools import partial
from itertools import groupby, product
from typing import Any, Literal, NamedTuple

import numpy as np

from dask_frf.kernels.records import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.predict import NO_BLOCK, best
from dask_frf.prediction.votes import mean_votes
from dask_frf.runtime.tasks import task
from dask_frf.table.block import Reader
from dask_frf.table.schema import names_of, some

__all__ = ["predict_map", "training_table"]

EmptyIf = Literal["all", "any"]
_NO_DATA = "nodata", "_FillValue", "missing_value", "nodatavals"
_GEOREFERENCE = "crs", "transform", "grid_mapping"
_TOLERANCE = 0.01  # of a pixel: coordinates that two programs worked out differ in their last digits


class _Cube(NamedTuple):
    values: Any  # a Dask array of floats, [*pixel dimensions, feature], with NaN for no data
    names: list[str]
    grid: Any  # a DataArray with the dimensions and coordinates of a map
    lazy: bool  # whether it came as Dask arrays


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

    stacked = _stack(cube, feature_dims, empty_if)
    layers = {"label": labels} | ({} if groups is None else {"group": groups})
    names_of([*stacked.names, *layers])  # refuses a feature that is called "label"
    placed = [_on_grid(layer, stacked.grid, role) for role, layer in layers.items()]
    labelled = placed[0][1]
    counts = _count_by_chunk(labelled, *(labelled & ~present for _, present in placed[1:]))
    if not counts[0].any():
        raise ValueError("No labelled pixel lies in the cube. Check that both use one coordinate system.")
    if counts[1:].any():
        raise ValueError(f"groups has no data for {counts[1:].sum():,} labelled pixels. Give each of them a group.")

    arrays = [stacked.values, labelled, *(values for values, _ in placed)]
    chunks = [array.to_delayed().reshape(labelled.numblocks) for array in arrays]
    starts = [np.cumsum([0, *sizes]) for sizes in labelled.chunks]
    pick = partial(_pick, shape=labelled.shape, names=stacked.names, roles=list(layers), empty_if=empty_if)

    def picked(place: tuple[int, ...]) -> Any:
        corner = [each[k] for each, k in zip(starts, place, strict=True)]
        return task("labelled-pixels", pick, *(each[place] for each in chunks), corner=corner)

    # A partition for each row of chunks, since only those can be put in the grid's order on their own.
    rows = groupby(map(tuple, np.argwhere(counts[0])), key=lambda place: place[0])
    partitions = [task("pixel-rows", _in_order, *map(picked, places)) for _, places in rows]
    nothing = [np.empty((0,) * labelled.ndim + array.shape[labelled.ndim :], array.dtype) for array in arrays]
    table = dd.from_delayed(partitions, meta=pick(*nothing, corner=[0] * labelled.ndim), verify_meta=False)
    return table if stacked.lazy else table.compute(scheduler="threads")


def predict_map(
    forest: Any, cube: Any, feature_dims: str | Iterable[str] = (), *, proba: bool = False, empty_if: EmptyIf = "all"
) -> Any:
    """A lazy DataArray of predictions, with the cube's coordinates and chunks, and NaN where it has no data.

    `cube`, `feature_dims` and `empty_if` are as for `training_table`. With `proba`, the map has each class's
    probability along a last dimension, "class".
    """
    import dask.array as da

    stacked = _stack(cube, feature_dims, empty_if)
    table, allowed = forest._read(da.empty((0, getattr(forest, "n_features_in_", 1))), {})
    trees, grid = forest.forest_.trees, stacked.grid
    if proba and trees.encoding.classes is None:
        raise ValueError("A regressor has no class probabilities. Leave proba at False.")
    paint = partial(
        _paint,
        reader=table.reader,
        columns=table.schema.find(stacked.names),
        window=allowed.window,
        proba=proba,
        empty_if=empty_if,
        owner=trees.owner,
    )
    painted = stacked.values.map_blocks(
        paint,
        table.runner.share("forest", trees),
        name=f"map-{uuid.uuid4().hex}",
        chunks=(*grid.chunks, (trees.n_outputs if proba else 1,)),
        meta=np.empty((0,) * stacked.values.ndim, _map_dtype(trees, proba)),
    )
    if proba:
        return grid.expand_dims({"class": forest.classes_}, -1).copy(deep=False, data=painted).rename("probability")
    return grid.copy(deep=False, data=painted[..., 0]).rename("prediction")


def _xarray() -> Any:
    """Imported on use, so that workers need not."""
    try:
        import xarray
    except ImportError as error:
        raise ImportError("dask_frf.raster needs xarray. Run: pip install 'dask-frf[raster]'") from error
    return xarray


def _stack(cube: Any, feature_dims: str | Iterable[str], empty_if: str) -> _Cube:
    import dask.array as da

    xr = _xarray()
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

    parts, names = [], []
    for name, variable in variables.items():
        if not set(variable.dims) & set(dims):  # such as the projection, or the bounds of the dates
            continue
        if variable.dtype.kind not in "biuf" or set(variable.dims) - {*dims, *along}:
            raise ValueError(
                f"The variable {name!r} must hold numbers along {some([*dims, *along])}, but has {variable.dtype} "
                f"along {some(variable.dims)}. Drop it, or add to feature_dims."
            )
        own = [dim for dim in along if dim in variable.dims]
        chunks = {dim: -1 if dim in own else "auto" for dim in (own if variable.chunks else variable.dims)}
        variable = variable.chunk(chunks)
        floats = variable.astype(np.promote_types(variable.dtype, np.float32)).where(_has_data(variable))
        sizes = {dim: cube.sizes[dim] for dim in (*dims, *own)}
        parts.append(floats.variable.set_dims(sizes).data.reshape(*(sizes[dim] for dim in dims), -1))
        names += ["_".join(filter(None, (str(name), *ticks))) for ticks in product(*(_ticks(cube, dim) for dim in own))]
    values = da.concatenate(parts, axis=-1).rechunk({len(dims): -1})
    coords = {name: coord for name, coord in cube.coords.items() if set(coord.dims) <= set(dims)}
    attrs = {name: value for name, value in (cube.attrs | largest.attrs).items() if name in _GEOREFERENCE}
    lazy = any(variable.chunks for variable in variables.values())
    return _Cube(values, names, xr.DataArray(values[..., 0], coords, dims, attrs=attrs), lazy)


def _ticks(cube: Any, dim: Hashable) -> list[str]:
    """What each step along a dimension adds to a feature's name."""
    index = cube.get_index(dim)
    return list(index) if index.inferred_type == "string" else [f"{dim}_{tick}" for tick in index.astype(str)]


def _has_data(layer: Any) -> Any:
    present = layer.notnull()
    for name in _NO_DATA:
        for marker in np.ravel(layer.attrs.get(name, [])).tolist():  # Python's numbers take on the layer's precision
            present = present & (layer != marker)
    return present


def _on_grid(layer: Any, grid: Any, role: str) -> tuple[Any, Any]:
    """A layer's values and where it has any, as Dask arrays that line up with the grid's chunks."""
    if not isinstance(layer, _xarray().DataArray):
        raise TypeError(f"Each {role} must come in a DataArray, so that its coordinates place it in the cube.")
    if set(layer.dims) != set(grid.dims):
        raise ValueError(
            f"The {role}s lie along {some(layer.dims)}, and the cube's pixels along {some(grid.dims)}. "
            "List the cube's other dimensions in feature_dims."
        )
    usual = {dim: max(sizes) for dim, sizes in grid.chunksizes.items()}
    layer = layer.transpose(*grid.dims).chunk({} if layer.chunks else usual)
    values, present = layer.variable, _has_data(layer).variable
    for dim in grid.dims:
        places = _places(layer, grid, dim, role)
        if not np.array_equal(places, np.arange(layer.sizes[dim])):
            taken = {dim: places.clip(min=0)}
            values, present = values.isel(taken), present.isel(taken) & _xarray().Variable(dim, places >= 0)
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


def _count_by_chunk(*masks: Any) -> Array:
    """How many pixels each mask has in each chunk, as [mask, *chunk's place]."""
    import dask

    count = partial(np.sum, keepdims=True)
    return np.array(dask.compute(*(mask.map_blocks(count, chunks=(1,) * mask.ndim, dtype=int) for mask in masks)))


def _is_empty(values: Array, empty_if: EmptyIf) -> Array:
    return np.isnan(values).sum(axis=-1) >= (values.shape[-1] if empty_if == "all" else 1)


def _pick(
    values: Array,
    labelled: Array,
    *layers: Array,
    corner: list[int],
    shape: tuple[int, ...],
    names: list[str],
    roles: list[str],
    empty_if: EmptyIf,
) -> Any:
    import pandas as pd

    chosen = np.nonzero(labelled & ~_is_empty(values, empty_if))
    pixels = np.ravel_multi_index(tuple(np.add(chosen, np.array(corner)[:, None])), shape)
    frame = pd.DataFrame(values[chosen], pd.Index(pixels, name="pixel"), names)
    return frame.assign(**{role: layer[chosen] for role, layer in zip(roles, layers, strict=True)})


def _in_order(*frames: Any) -> Any:
    import pandas as pd

    return pd.concat(frames).sort_index()


def _map_dtype(trees: Trees, proba: bool) -> np.dtype[Any]:
    """The smallest that holds NaN and every prediction."""
    classes = trees.encoding.classes
    if proba or classes is None:
        return np.dtype(np.float64)
    for dtype in (np.float32, np.float64) if classes.dtype.kind in "biuf" else ():
        if classes.astype(dtype).tolist() == classes.tolist():
            return np.dtype(dtype)
    return np.dtype(object)


def _paint(
    values: Array,
    trees: Trees,
    reader: Reader,
    columns: list[int],
    window: int,
    proba: bool,
    empty_if: EmptyIf,
    owner: Any,
) -> Array:
    values = values[..., columns]
    filled = ~_is_empty(values, empty_if)
    votes = mean_votes(trees, trees.encoding.bins(reader.read(values[filled], {})), window)
    results = votes if proba else best(trees, votes, NO_BLOCK)[:, None]
    painted = np.full((*filled.shape, results.shape[1]), np.nan, _map_dtype(trees, proba))
    painted[filled] = results
    return painted
