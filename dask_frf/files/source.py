"""From a path, glob or URL to a format and an ordered list of files."""

import glob
import os
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from dask_frf.files.listing import dangling, entries, fixed_folder, is_hidden, without_aliases
from dask_frf.files.options import FORMATS, ReadOptions
from dask_frf.files.table_formats import check_no_log, logs_around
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
    fs: AbstractFileSystem
    root: str  # Folders below this one may be hive partitions.
    paths: list[str]
    format: str


def locate(location: str, storage_options: dict | None) -> tuple[AbstractFileSystem, str]:
    fs, path = file_system(location, storage_options)
    return fs, path.rstrip("/")


def find(location: str, options: ReadOptions) -> Source:
    fs, path = locate(location, options.storage_options)
    with accessing(path):
        kind = _kind(fs, path)  # Before globbing, since "data [1].csv" is a name and not a pattern.
        if kind == "file":
            root, paths = path, [path]
        elif kind == "directory" and _is_zarr(fs, path, options):
            if options.format not in (None, "zarr"):
                raise ValueError(f"{path} is a Zarr store. Leave out --format.")
            options.check_applies_to("zarr")
            return Source(fs, path, [path], "zarr")
        elif kind == "directory":
            root, paths = path, _files(fs, path, None, options)
        elif glob.has_magic(path):
            root = fixed_folder(path)
            paths = _files(fs, root, path, options)
        else:
            raise FileNotFoundError(f"{path} does not exist.")
    if not paths:
        raise FileNotFoundError(f"No files were found at {path}.")
    format = options.format or _format(paths)
    options.check_applies_to(format)
    return Source(fs, root, sorted(set(paths), key=_natural), format)


def suffix(path: str) -> str:
    """The suffix that names the format: `.csv` for `a.csv.gz`."""
    name = PurePosixPath(path.lower())
    return PurePosixPath(name.stem).suffix if infer_compression(path) else name.suffix


def _is_zarr(fs: AbstractFileSystem, folder: str, options: ReadOptions) -> bool:
    is_named = options.format == "zarr" or suffix(folder) == ".zarr"
    return is_named or any(fs.exists(f"{folder}/{name}") for name in ZARR_METADATA)


def _kind(fs: AbstractFileSystem, path: str) -> str | None:
    """Whether `path` is a "file" or a "directory". fsspec's `isfile` would take a refusal for a no."""
    try:
        entry = fs.info(path)
    except (FileNotFoundError, NotADirectoryError):
        if isinstance(fs, LocalFileSystem) and os.path.islink(path):
            raise dangling(path) from None
        return None
    may_be_folder = entry["type"] != "file" or entry["size"] == 0  # An empty key can stand for a folder.
    return "directory" if may_be_folder and fs.isdir(path) else "file"


def _files(fs: AbstractFileSystem, root: str, pattern: str | None, options: ReadOptions) -> list[str]:
    listed = entries(fs, root, pattern)
    paths = [path for path in listed if not is_hidden(path, root)]
    if options.format == "parquet" or any(SUFFIXES.get(suffix(path)) == "parquet" for path in paths):
        # A remote folder's listing already shows the logs below it. A local one may hold links into a table.
        is_complete = pattern is None and not isinstance(fs, LocalFileSystem)
        folders = {root} if is_complete else {path.rpartition("/")[0] for path in paths}
        check_no_log(chain(listed, logs_around(fs, folders)))
    return without_aliases(paths, root) if isinstance(fs, LocalFileSystem) else paths


def _format(paths: list[str]) -> str:
    formats = {SUFFIXES.get(suffix(path)): path for path in paths}
    if None in formats:
        raise ValueError(
            f"The name of {formats[None]} does not tell its format. Pass --format ({', '.join(FORMATS)}), "
            "or leave the file out with a glob such as 'data/*.csv'. Save a spreadsheet as CSV first."
        )
    if len(formats) > 1:
        raise ValueError(f"{' and '.join(formats.values())} differ in format. Choose with a glob such as 'data/*.csv'.")
    return str(next(iter(formats)))


def _natural(path: str) -> tuple[list[int | str], str]:
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", path))], path
