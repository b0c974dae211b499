"""Resolve a path, glob or URL to a format and an ordered list of files."""

import glob
import os
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from dask_frf.files.listing import dangling_link_error, glob_root, is_hidden, list_files, without_linked_duplicates
from dask_frf.files.options import FORMATS, ReadOptions
from dask_frf.files.table_formats import check_no_log, find_logs
from dask_frf.storage.errors import accessing
from dask_frf.storage.folder import file_system

SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data"), "csv"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    ".arff": "arff",
}
ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray")


@dataclass(frozen=True)
class Source:
    """The files of one table, in the order of its rows."""

    fs: AbstractFileSystem
    root: str  # Folders below this one may be Hive partitions.
    paths: list[str]
    format: str


def split_location(location: str, storage_options: dict[str, Any] | None) -> tuple[AbstractFileSystem, str]:
    """Split a path or URL into its file system and a path with no slash at its end."""
    fs, path = file_system(location, storage_options)
    return fs, path.rstrip("/")


def find_source(location: str, options: ReadOptions) -> Source:
    """List the files that a location stands for, and check that the options suit their format."""
    fs, path = split_location(location, options.storage_options)
    with accessing(path):
        kind = _entry_kind(fs, path)  # This comes first, since "data [1].csv" is a name and not a glob.
        if kind == "file":
            root, paths = path, [path]
        elif kind == "directory" and _is_zarr(fs, path, options):
            if options.format not in (None, "zarr"):
                raise ValueError(f"{path} is a Zarr store. Leave out --format.")
            options.check_applies_to("zarr")
            return Source(fs, path, [path], "zarr")
        elif kind == "directory":
            root, paths = path, _data_files(fs, path, None, options)
        elif glob.has_magic(path):
            root = glob_root(path)
            paths = _data_files(fs, root, path, options)
        else:
            raise FileNotFoundError(f"{path} does not exist.")
    if not paths:
        raise FileNotFoundError(f"No files were found at {path}.")
    format = options.format or _infer_format(paths)
    options.check_applies_to(format)
    return Source(fs, root, sorted(set(paths), key=_natural_sort_key), format)


def format_suffix(path: str) -> str:
    """Return the suffix that names the format: `.csv` for `a.csv.gz`."""
    name = PurePosixPath(path.lower())
    return PurePosixPath(name.stem).suffix if infer_compression(path) else name.suffix


def _is_zarr(fs: AbstractFileSystem, folder: str, options: ReadOptions) -> bool:
    is_named = options.format == "zarr" or format_suffix(folder) == ".zarr"
    return is_named or any(fs.exists(f"{folder}/{name}") for name in ZARR_METADATA)


def _entry_kind(fs: AbstractFileSystem, path: str) -> str | None:
    """Return "file", "directory", or None if nothing is there. fsspec's `isfile` would take a refusal for a no."""
    try:
        entry = fs.info(path)
    except FileNotFoundError, NotADirectoryError:
        if isinstance(fs, LocalFileSystem) and os.path.islink(path):
            raise dangling_link_error(path) from None
        return None
    may_be_folder = entry["type"] != "file" or entry["size"] == 0  # An empty key can stand for a folder.
    return "directory" if may_be_folder and fs.isdir(path) else "file"


def _data_files(fs: AbstractFileSystem, root: str, pattern: str | None, options: ReadOptions) -> list[str]:
    """List the data files of a folder or a glob, and refuse a table that has a log."""
    listed = list_files(fs, root, pattern)
    paths = [path for path in listed if not is_hidden(path, root)]
    if options.format == "parquet" or any(SUFFIXES.get(format_suffix(path)) == "parquet" for path in paths):
        # A remote folder's listing already shows the logs below it. A local one may hold links into a table.
        is_complete = pattern is None and not isinstance(fs, LocalFileSystem)
        folders = {root} if is_complete else {path.rpartition("/")[0] for path in paths}
        check_no_log(chain(listed, find_logs(fs, folders)))
    return without_linked_duplicates(paths, root) if isinstance(fs, LocalFileSystem) else paths


def _infer_format(paths: list[str]) -> str:
    path_by_format = {SUFFIXES.get(format_suffix(path)): path for path in paths}
    if None in path_by_format:
        raise ValueError(
            f"The name of {path_by_format[None]} does not tell its format. Pass --format ({', '.join(FORMATS)}), "
            "or leave the file out with a glob such as 'data/*.csv'. Save a spreadsheet as CSV first."
        )
    if len(path_by_format) > 1:
        examples = " and ".join(path_by_format.values())
        raise ValueError(f"{examples} differ in format. Choose with a glob such as 'data/*.csv'.")
    return str(next(iter(path_by_format)))


def _natural_sort_key(path: str) -> tuple[list[int | str], str]:
    """Compare runs of digits as numbers, so that part-2 comes before part-10."""
    pieces = re.split(r"(\d+)", path)  # The digits are at the odd positions.
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path
