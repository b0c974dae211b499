"""From a path, glob or URL to a format and an ordered list of files."""

import glob
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from fsspec import AbstractFileSystem
from fsspec.utils import infer_compression

from dask_frf.files.options import FORMATS, ReadOptions
from dask_frf.runtime.store import file_system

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
    fs, root = locate(location, options.storage_options)
    if fs.isfile(root):  # Before globbing, since "data [1].csv" is a name and not a pattern.
        paths = [root]
    elif fs.isdir(root):
        if _is_zarr(fs, root, options):
            if options.format not in (None, "zarr"):
                raise ValueError(f"{root} is a Zarr store. Leave out --format.")
            options.check_applies_to("zarr")
            return Source(fs, root, [root], "zarr")
        paths = _visible(fs.find(root), root)
    elif glob.has_magic(root):
        pattern, root = root, re.split(r"[*?\[]", root)[0].rpartition("/")[0]
        paths = _visible([path for match in fs.glob(pattern) for path in fs.find(match)], root)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            fs.info(root)  # Raises what the tests above hide, such as a refused key.
        raise FileNotFoundError(f"{root} does not exist.")
    if not paths:
        raise FileNotFoundError(f"No files were found at {fs._strip_protocol(location)}.")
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


def _visible(paths: list[str], root: str) -> list[str]:
    """Leave out the markers and checksums that Spark and others put beside their data."""
    return [path for path in paths if not re.search(r"/(\.|_[^/=]*(/|$))", path.removeprefix(root))]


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
