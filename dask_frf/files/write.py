"""Write a lazy frame to one Parquet file, one CSV file or a converted table."""

import json
import os
import uuid
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import pandas as pd
from fsspec import AbstractFileSystem
from fsspec.core import OpenFile
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from dask_frf.files.arrow_writer import arrow_tables, write_csv, write_parquet
from dask_frf.files.frames import Parts, select
from dask_frf.files.partitions import all_at_once, few_at_a_time
from dask_frf.files.source import locate, suffix
from dask_frf.files.zarr_table import ARRAY_ROLES, KEY, read_manifest
from dask_frf.files.zarr_writer import write_arrays
from dask_frf.runtime.runner import Runner, current_runner

if TYPE_CHECKING:
    import dask.dataframe as dd


def convert(
    table: "Parts | dd.DataFrame",
    output: str,
    storage_options: dict[str, Any] | None = None,
    runner: Runner | None = None,
) -> int:
    """Write `table` as a converted table, and return its number of rows."""
    meta = table.meta if isinstance(table, Parts) else table._meta
    fs, path = _destination(meta, output, storage_options)
    return write_zarr(few_at_a_time(table.to_delayed(), runner or current_runner()), meta, fs, path)


def output_format(output: str) -> tuple[str, str | None]:
    """The suffix and the compression of a name that `write_table` takes."""
    name = str(output).rstrip("/")
    kind, compression = suffix(name), infer_compression(name)
    if kind != ".csv" and (compression or kind not in (".parquet", ".zarr")):
        raise ValueError(f"--output must end in .parquet, .csv, .csv.gz or .zarr, and {output} does not.")
    return kind, compression


def write_table(
    frame: "dd.DataFrame", output: str, storage_options: dict[str, Any] | None = None, runner: Runner | None = None
) -> None:
    """Compute `frame` once and write its rows in order, in the format that the suffix of `output` names."""
    kind, compression = output_format(output)
    fs, path = _destination(frame._meta, output, storage_options)
    with closing(all_at_once(frame.to_delayed(), runner or current_runner())) as parts:
        if kind == ".zarr":
            write_zarr(parts, frame._meta, fs, path)
            return
        if fs.isdir(path):
            raise ValueError(f"{path} is a folder. Choose another --output.")
        folder, _, name = path.rpartition("/")
        partial = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}.partial"
        try:
            with OpenFile(fs, partial, "wb", compression) as stream:
                (write_csv if kind == ".csv" else write_parquet)(arrow_tables(parts, frame._meta), stream)
            fs.mv(partial, path)
        finally:
            if fs.exists(partial):
                fs.rm_file(partial)


def _destination(meta: pd.DataFrame, output: str, options: dict[str, Any] | None) -> tuple[AbstractFileSystem, str]:
    if not all(isinstance(name, str) for name in select(meta.columns, None)):
        raise ValueError("Column names must be text.")
    fs, path = locate(output, options)
    if isinstance(fs, LocalFileSystem):
        path = fs._strip_protocol(os.path.realpath(path))  # Replace what a link points to, not the link.
        fs.makedirs(fs._parent(path), exist_ok=True)
    return fs, path


def write_zarr(parts: Iterable[pd.DataFrame], meta: pd.DataFrame, fs: AbstractFileSystem, root: str) -> int:
    _check_replaceable(fs, root)
    folder, _, name = root.rpartition("/")
    stem = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}"
    new, old = f"{stem}.partial", f"{stem}.old"
    try:
        manifest = write_arrays(iter(parts), meta, fs, new)
        _check_replaceable(fs, root)  # Again, since writing may have taken hours.
        if fs.exists(root):
            _move(fs, root, old)
        try:
            _move(fs, new, root)
            # After the move, which on an object store is a copy in no particular order.
            group = {"zarr_format": 3, "node_type": "group", "attributes": {KEY: manifest}}
            fs.pipe_file(f"{root}/zarr.json", json.dumps(group).encode())
        except BaseException:
            _remove(fs, root)
            if fs.exists(old):
                _move(fs, old, root)
            raise
        _remove(fs, old)
    finally:
        _remove(fs, new)
    return manifest["rows"]


def _move(fs: AbstractFileSystem, source: str, target: str) -> None:
    if isinstance(fs, LocalFileSystem):
        fs.mv(source, target, recursive=True)
        return
    # A recursive move would try to copy the folders too, which are not objects.
    if paths := _files(fs, source):
        fs.copy(paths, [target + path.removeprefix(source) for path in paths])
    _remove(fs, source)


def _files(fs: AbstractFileSystem, folder: str) -> list[str]:
    return [path for path, entry in fs.find(folder, detail=True).items() if entry["type"] == "file"]


def _remove(fs: AbstractFileSystem, path: str) -> None:
    with suppress(FileNotFoundError):
        fs.rm(path, recursive=True)


def _check_replaceable(fs: AbstractFileSystem, root: str) -> None:
    if not fs.exists(root) or (fs.isdir(root) and not fs.ls(root)):
        return
    manifest = read_manifest(fs, root)
    if manifest is None:
        raise ValueError(f"{root} exists and is not a converted table. Remove it, or choose another output.")
    own = {"zarr.json", ".DS_Store", *(block.get(role) for block in manifest["blocks"] for role in ARRAY_ROLES)}
    if others := {path.rstrip("/").rpartition("/")[2] for path in fs.ls(root, detail=False)} - own:
        raise ValueError(f"{root} holds {min(others)!r}, which is not part of the table. Choose another output.")
