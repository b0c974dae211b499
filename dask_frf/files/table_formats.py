"""Refuse Delta Lake, Hudi and Iceberg tables. Only their logs tell which of their Parquet files are current."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

_LOGS = {
    "a Delta Lake": r"/_delta_log(/|$)",
    "a Hudi": r"/\.hoodie(/|$)",
    "an Iceberg": r"/metadata/[^/]*\.metadata\.json(\.gz)?$",
}


def check_no_log(paths: Iterable[str]) -> None:
    """Raise if one of the paths belongs to a table's log."""
    for path in paths:
        for kind, log in _LOGS.items():
            if match := re.search(log, path):
                raise ValueError(
                    f"{path[: match.start()]} is {kind} table, whose files also hold rows that were deleted or "
                    "replaced. Export its current rows to plain Parquet, and pass that."
                )


def find_logs(fs: AbstractFileSystem, folders: Iterable[str]) -> Iterator[str]:
    """Yield the paths that may belong to a table's log, in one of the folders, or above one."""
    if isinstance(fs, LocalFileSystem):
        folders = [path for folder in folders for path in (folder, os.path.realpath(folder))]
    ancestors = set()
    for folder in folders:
        while folder and folder not in ancestors:
            ancestors.add(folder)
            folder = folder.rpartition("/")[0]
    for folder in sorted(ancestors):
        parent, _, name = folder.rpartition("/")
        if "=" in name:  # A partition has no log, and there may be thousands of them.
            continue
        with suppress(PermissionError):  # A user may be allowed nothing above their own data.
            yield from filter(fs.exists, [f"{folder}/_delta_log", f"{folder}/.hoodie"])
            if name == "data" and fs.isdir(f"{parent}/metadata"):
                yield from fs.ls(f"{parent}/metadata", detail=False)
