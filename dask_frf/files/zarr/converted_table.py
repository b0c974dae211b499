"""The converted table, a public format that docs/files.md describes: its manifest, and how it is read."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import zarr
from fsspec import AbstractFileSystem
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.local import LocalFileSystem
from zarr.storage import FsspecStore, LocalStore

from dask_frf.files.arrow_types import from_text, named_type
from dask_frf.files.frames import Parts, original_name, select
from dask_frf.files.options import ReadOptions
from dask_frf.storage.chunked_array import METADATA
from dask_frf.storage.errors import accessing, is_from_storage
from dask_frf.storage.folder import Folder
from dask_frf.storage.replace import Generations
from dask_frf.table.frames import TEXT_DTYPE

KEY = "dask_frf_table"
ARRAY_KEY = "dask_frf_array"  # An array has its own name under this attribute, which tells it from a user's.
VERSION = 1
ARRAY_ROLES = ("values", "missing", "categories")


def store_at(fs: AbstractFileSystem, path: str) -> Any:
    return LocalStore(path) if isinstance(fs, LocalFileSystem) else FsspecStore(_asynchronous(fs), path=path)


@lru_cache(maxsize=16)
def _asynchronous(fs: AbstractFileSystem) -> Any:
    """Zarr would make a copy of the file system for each thread, with connections that nobody closes."""
    return AsyncFileSystemWrapper(fs, asynchronous=True, skip_instance_cache=True)


def named_dtype(name: str) -> Any:
    """The dtype that a manifest calls `name`."""
    return TEXT_DTYPE if name == "str" else pd.api.types.pandas_dtype(name)


def generations(root: Folder) -> Generations:
    return Generations(root, METADATA, ("attributes", KEY, "folder"))


def read_manifest(fs: AbstractFileSystem, root: str) -> dict[str, Any] | None:
    """The manifest, or None if this is not a converted table."""
    with accessing(root):
        group = generations(Folder(fs, root)).current()
    if group is None:
        return None
    try:
        manifest = json.loads(group).get("attributes", {}).get(KEY)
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


def read(
    fs: AbstractFileSystem, root: str, manifest: dict[str, Any], options: ReadOptions, columns: Collection[str] | None
) -> Parts:
    chosen = select(manifest["columns"], columns)
    block_of = {name: block for block in manifest["blocks"] for name in block["columns"]}
    lossy = {name for name in chosen if original_name(name) in block_of}
    as_written = {
        name: options.words(name)
        for name in lossy.intersection(options.text_columns)
        if (block := block_of[original_name(name)])["dtype"] == "str" and "arrow_type" not in block
    }
    n_rows, step = manifest["rows"], manifest["chunk_rows"]

    def with_originals(kept: Sequence[str]) -> Parts:
        sources = {name: name for name in chosen}
        for name in kept:
            sources[original_name(name)] = original_name(name) if original_name(name) in block_of else name
        wanted = {*sources.values(), *map(original_name, as_written)}
        blocks = [_open(fs, root, block) for block in manifest["blocks"] if not wanted.isdisjoint(block["columns"])]
        if any(block["values"].shape[0] != n_rows for block in blocks):
            raise ValueError(f"An array of {root} does not have the table's {n_rows} rows. Convert the data again.")
        read_chunk = partial(_read_chunk, blocks, sources, as_written)
        meta = read_chunk(slice(0, 0))
        if unknown := [name for name, source in sources.items() if block_of[source].get("categories", 0) is None]:
            from dask.dataframe.utils import clear_known_categories

            meta = clear_known_categories(meta, cols=unknown, index=False)
        places = [slice(start, start + step) for start in range(0, n_rows, step)]
        return Parts(read_chunk, places, meta, lossy, with_originals)

    return with_originals(())


@contextmanager
def reading(place: Any, problem: str) -> Iterator[None]:
    """Report that Zarr found a `problem`, unless it is the storage that failed."""
    try:
        with accessing(str(place)):
            yield
    except (OSError, ValueError, RuntimeError) as error:
        if is_from_storage(error) and not isinstance(error, FileNotFoundError):
            raise
        raise ValueError(f"{place} {problem}: {error}") from error


def read_rows(array: zarr.Array, rows: slice) -> np.ndarray:
    with reading(array.store_path, "has a damaged chunk"):
        return np.asarray(array[rows])


class _EveryChunk(zarr.storage.WrapperStore):
    """Zarr would put fill values in place of a missing chunk."""

    get_sync = None  # Later releases of Zarr would read through that method, and never call `get`.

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
            with reading(f"{root}/{name}", "is missing or damaged"):
                block[role] = zarr.open_array(store, mode="r", zarr_format=3)
    return block


def _read_chunk(
    blocks: list[dict[str, Any]], sources: Mapping[str, str], as_written: Mapping[str, set[str]], rows: slice
) -> pd.DataFrame:
    """Make each column from the stored one that `sources` names, or else as the text of its original."""
    stored = _read_blocks(blocks, rows)
    frame = stored if list(stored.columns) == list(sources.values()) else stored[list(sources.values())]
    frame = frame.set_axis(list(sources), axis=1)
    for name, words in as_written.items():
        text = stored[original_name(name)].str.strip().str.normalize("NFC")
        frame[name] = text.where(frame[name].notna() | text.isin(words))
    return frame


def _read_blocks(blocks: list[dict[str, Any]], rows: slice) -> pd.DataFrame:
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
        if "arrow_type" in block:
            exact = from_text(pa.array(frame[labels[0]], pa.large_string()), named_type(block["arrow_type"]))
            frame = pd.DataFrame({labels[0]: pd.arrays.ArrowExtensionArray(exact)})
        frames.append(frame)
    return pd.concat(frames, axis=1)


def _decode(values: np.ndarray, labels: list[str], name: str) -> pd.DataFrame:
    dtype = named_dtype(name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pd.DataFrame(
            {label: pd.Series(values[:, i]).dt.tz_localize("UTC") for i, label in enumerate(labels)}
        ).astype(dtype)
    frame = pd.DataFrame(values.astype(object) if values.dtype.kind == "T" else values, columns=labels, copy=False)
    return frame if values.dtype == dtype else frame.astype(dtype)
