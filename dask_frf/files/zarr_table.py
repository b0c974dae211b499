"""The converted table, a public format that docs/files.md describes: its manifest, and how it is read."""

import json
from collections.abc import Collection
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import zarr
from fsspec import AbstractFileSystem
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.local import LocalFileSystem
from zarr.storage import FsspecStore, LocalStore

from dask_frf.files.frames import Parts, select

KEY = "dask_frf_table"
VERSION = 1
ARRAY_ROLES = ("values", "missing", "categories")


def store_at(fs: AbstractFileSystem, path: str) -> Any:
    return LocalStore(path) if isinstance(fs, LocalFileSystem) else FsspecStore(_asynchronous(fs), path=path)


@lru_cache(maxsize=16)
def _asynchronous(fs: AbstractFileSystem) -> Any:
    """Zarr would make a copy of the file system for each thread, with connections that nobody closes."""
    return AsyncFileSystemWrapper(fs, asynchronous=True, skip_instance_cache=True)


def read_manifest(fs: AbstractFileSystem, root: str) -> dict[str, Any] | None:
    """The manifest, or None if this is not a converted table."""
    if not fs.isfile(f"{root}/zarr.json"):
        return None
    try:
        manifest = json.loads(fs.cat_file(f"{root}/zarr.json")).get("attributes", {}).get(KEY)
    except ValueError as error:
        raise ValueError(f"{root}/zarr.json is damaged: {error}") from error
    if manifest is None:
        return None
    if manifest.get("version") != VERSION:
        raise ValueError(
            f"{root} is a converted table of version {manifest.get('version')}, and this dask-frf reads "
            f"version {VERSION}. Upgrade dask-frf."
        )
    if not manifest.keys() >= {"rows", "chunk_rows", "columns", "blocks"}:
        raise ValueError(f"The manifest of {root} is damaged. Convert the data again.")
    return manifest


def read(fs: AbstractFileSystem, root: str, manifest: dict[str, Any], columns: Collection[str] | None) -> Parts:
    chosen = select(manifest["columns"], columns)
    wanted = set(chosen)
    blocks = [_open(fs, root, block) for block in manifest["blocks"] if not wanted.isdisjoint(block["columns"])]
    n_rows, step = manifest["rows"], manifest["chunk_rows"]
    if any(block["values"].shape[0] != n_rows for block in blocks):
        raise ValueError(f"An array of {root} does not have the table's {n_rows} rows. Convert the data again.")
    read_chunk = partial(_read_chunk, blocks, chosen)
    unknown = [name for b in blocks if b.get("categories", 0) is None for name in b["columns"] if name in wanted]
    meta = read_chunk(slice(0, 0))
    if unknown:
        from dask.dataframe.utils import clear_known_categories

        meta = clear_known_categories(meta, cols=unknown, index=False)
    return Parts(read_chunk, [slice(start, start + step) for start in range(0, n_rows, step)], meta)


def read_rows(array: zarr.Array, rows: slice) -> np.ndarray:
    try:
        return np.asarray(array[rows])
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"A chunk of {array.store_path} is damaged: {error}") from error


class _EveryChunk(zarr.storage.WrapperStore):
    """Zarr would put fill values in place of a missing chunk."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await super().get(key, prototype, byte_range)
        if value is None and key.startswith("c/"):
            raise ValueError(f"{key} is missing")
        return value


def _open(fs: AbstractFileSystem, root: str, block: dict[str, Any]) -> dict[str, Any]:
    """The block, with arrays in place of their names."""
    block = dict(block)
    for role in ARRAY_ROLES:
        if name := block.get(role):
            store = _EveryChunk(store_at(fs, f"{root}/{name}").with_read_only(True))
            try:
                block[role] = zarr.open_array(store, mode="r", zarr_format=3)
            except (OSError, ValueError) as error:
                raise ValueError(f"Array {name!r} of {root} is missing or damaged: {error}") from error
    return block


def _read_chunk(blocks: list[dict[str, Any]], chosen: list[str], rows: slice) -> pd.DataFrame:
    frames = []
    for block in blocks:
        labels = block["columns"]
        values = read_rows(block["values"], rows).reshape(-1, len(labels))
        frame = _decode(values, labels, block["dtype"])
        if "missing" in block:
            frame = frame.mask(read_rows(block["missing"], rows).reshape(values.shape))
        if "categories" in block:
            levels = None
            if block["categories"] is not None:
                stored = read_rows(block["categories"], slice(None)).reshape(-1, 1)
                levels = pd.Index(_decode(stored, ["level"], block["dtype"])["level"].tolist())
            frame = frame.astype(pd.CategoricalDtype(levels, block["ordered"]))
        frames.append(frame)
    frame = pd.concat(frames, axis=1)
    return frame if list(frame.columns) == chosen else frame[chosen]


def _decode(values: np.ndarray, labels: list[str], name: str) -> pd.DataFrame:
    dtype = pd.api.types.pandas_dtype(name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pd.DataFrame(
            {label: pd.Series(values[:, i]).dt.tz_localize("UTC") for i, label in enumerate(labels)}
        ).astype(dtype)
    frame = pd.DataFrame(values.astype(object) if values.dtype.kind == "T" else values, columns=labels, copy=False)
    return frame if values.dtype == dtype else frame.astype(dtype)
