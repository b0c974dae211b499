"""Read a converted table, whose manifest says which arrays hold which columns."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import zarr
from fsspec import AbstractFileSystem

from dask_frf.files.arrow.casts import from_text
from dask_frf.files.arrow.types import parse_type
from dask_frf.files.columns import select_columns
from dask_frf.files.options import ReadOptions
from dask_frf.files.parts import Parts, original_name
from dask_frf.files.zarr.manifest import ARRAY_ROLES, ColumnGroup, Manifest, parse_dtype
from dask_frf.files.zarr.store import read_rows, reporting_damage, store_at


class _OpenGroup(NamedTuple):
    group: ColumnGroup
    arrays: dict[str, zarr.Array]  # by role


def read_converted(
    fs: AbstractFileSystem, root: str, manifest: Manifest, options: ReadOptions, columns: Collection[str] | None
) -> Parts:
    chosen = select_columns(manifest["columns"], columns)
    group_of = {name: group for group in manifest["blocks"] for name in group["columns"]}
    lossy = {name for name in chosen if original_name(name) in group_of}
    # A column that is wanted as text is taken from its original, where that was text.
    from_original = {
        name: options.markers_as_categories(name)
        for name in lossy.intersection(options.text_columns)
        if _holds_text(group_of[original_name(name)])
    }
    n_rows, chunk_rows = manifest["rows"], manifest["chunk_rows"]

    def with_originals(kept: Sequence[str]) -> Parts:
        stored_names = {name: name for name in chosen}
        for name in kept:
            original = original_name(name)
            stored_names[original] = original if original in group_of else name
        needed = {*stored_names.values(), *map(original_name, from_original)}
        groups = [_open(fs, root, group) for group in manifest["blocks"] if not needed.isdisjoint(group["columns"])]
        if any(group.arrays["values"].shape[0] != n_rows for group in groups):
            raise ValueError(f"An array of {root} does not have the table's {n_rows} rows. Convert the data again.")
        read_part = partial(_read_part, groups, stored_names, from_original)
        meta = read_part(slice(0, 0))
        if unknown := [name for name, stored in stored_names.items() if _has_unknown_categories(group_of[stored])]:
            from dask.dataframe.utils import clear_known_categories

            meta = clear_known_categories(meta, cols=unknown, index=False)
        extents = [slice(start, start + chunk_rows) for start in range(0, n_rows, chunk_rows)]
        return Parts(read_part, extents, meta, lossy, with_originals)

    return with_originals(())


def _holds_text(group: ColumnGroup) -> bool:
    return group["dtype"] == "str" and "arrow_type" not in group


def _has_unknown_categories(group: ColumnGroup) -> bool:
    return "categories" in group and group["categories"] is None


class _RequireChunks(zarr.storage.WrapperStore):
    """A store in which a missing chunk is an error. Zarr would put fill values in its place."""

    # Zarr would otherwise read through this method, and never call `get`.
    get_sync: Any = None

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await super().get(key, prototype, byte_range)
        if value is None and key.startswith("c/"):
            raise ValueError(f"{key} is missing")
        return value


def _open(fs: AbstractFileSystem, root: str, group: ColumnGroup) -> _OpenGroup:
    arrays = {}
    for role in ARRAY_ROLES:
        if name := group.get(role):
            store = _RequireChunks(store_at(fs, f"{root}/{name}").with_read_only(True))
            with reporting_damage(f"{root}/{name}", "is missing or damaged"):
                arrays[role] = zarr.open_array(store, mode="r", zarr_format=3)
    return _OpenGroup(group, arrays)


def _read_part(
    groups: list[_OpenGroup], stored_names: Mapping[str, str], from_original: Mapping[str, set[str]], rows: slice
) -> pd.DataFrame:
    """Make each column from the stored one that `stored_names` gives, or else from the text of its original.

    `from_original` has the columns of the second kind, each with the markers that are categories in it.
    """
    stored = pd.concat([_read_group(group, arrays, rows) for group, arrays in groups], axis=1)
    order = list(stored_names.values())
    frame = stored if list(stored.columns) == order else stored[order]
    frame = frame.set_axis(list(stored_names), axis=1)
    for name, categories in from_original.items():
        text = stored[original_name(name)].str.strip().str.normalize("NFC")
        frame[name] = text.where(frame[name].notna() | text.isin(categories))
    return frame


def _read_group(group: ColumnGroup, arrays: dict[str, zarr.Array], rows: slice) -> pd.DataFrame:
    names = group["columns"]
    values = read_rows(arrays["values"], rows).reshape(-1, len(names))
    frame = _decode(values, names, group["dtype"])
    if "missing" in group:
        frame = frame.mask(read_rows(arrays["missing"], rows).reshape(values.shape))
    if "categories" in group:
        categories = None
        if "categories" in arrays:
            stored = read_rows(arrays["categories"], slice(None)).reshape(-1, 1)
            categories = pd.Index(_decode(stored, ["category"], group["dtype"])["category"].tolist())
        frame = frame.astype(pd.CategoricalDtype(categories, group["ordered"]))
    if "arrow_type" in group:
        restored = from_text(pa.array(frame[names[0]], pa.large_string()), parse_type(group["arrow_type"]))
        frame = pd.DataFrame({names[0]: pd.arrays.ArrowExtensionArray(restored)})
    return frame


def _decode(values: np.ndarray, names: list[str], dtype_name: str) -> pd.DataFrame:
    """Turn stored values, as `[row, column]`, into a frame of the manifest's dtype."""
    dtype = parse_dtype(dtype_name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        in_utc = {name: pd.Series(values[:, j]).dt.tz_localize("UTC") for j, name in enumerate(names)}
        return pd.DataFrame(in_utc).astype(dtype)
    frame = pd.DataFrame(values.astype(object) if values.dtype.kind == "T" else values, columns=names, copy=False)
    return frame if values.dtype == dtype else frame.astype(dtype)
