"""Folders, local or remote, and the scratch space of a fit."""

import contextlib
import io
import operator
import os
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import fsspec
from dask.utils import format_bytes
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile

from dask_frf.runtime.runner import Runner

# Other processes write where we read, so a remembered listing is soon wrong. An open file holds one block.
_S3_DEFAULTS = {"use_listings_cache": False, "default_block_size": 16 << 20}


class StoreError(OSError):
    """Stored data is missing or damaged, or cannot be reached."""


def file_system(location: Any, storage_options: dict[str, Any] | None) -> tuple[Any, str]:
    """The file system of a path or URL, and the path within it."""
    options = storage_options or {}
    if re.match(r"s3a?://", str(location)):
        if re.match(r"s3a?://[^/]*:.*@", str(location)):
            # s3fs would take them for part of the bucket's name, and repeat them in its errors.
            raise ValueError("An S3 URL cannot hold credentials. Put them in the environment or in storage_options.")
        options = _S3_DEFAULTS | options
    try:
        return fsspec.url_to_fs(str(location), **options)
    except ImportError as error:
        raise ValueError(f"This kind of URL needs another package: {error}") from error


@dataclass(frozen=True)
class Folder:
    """A local or remote folder. It pickles, so tasks can carry it."""

    fs: Any = field(repr=False)  # may hold credentials
    path: str

    @classmethod
    def at(cls, location: Any, storage_options: dict[str, Any] | None = None) -> "Folder":
        return cls(*file_system(location, storage_options))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.fs, f"{self.path.rstrip('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def make(self) -> None:
        if "s3" not in self.fs.protocol:  # which has no folders, and would make a bucket of a mistyped name
            self.fs.makedirs(self.path, exist_ok=True)

    def names(self) -> list[str]:
        """What it holds, which is nothing if it does not exist."""
        self.fs.invalidate_cache(self.path)
        try:
            return [entry.rstrip("/").rsplit("/", 1)[-1] for entry in self.fs.ls(self.path, detail=False)]
        except FileNotFoundError:
            return []

    def read(self, name: str) -> bytes:
        return bytes(self.fs.cat_file((self / name).path))

    def read_into(self, name: str, start: int, parts: Sequence[Any]) -> int:
        """Fill arrays of bytes from a place in a file, and return how many there were."""
        path, size = (self / name).path, sum(map(len, parts))
        if not self.is_local:
            return sum(map(io.BytesIO(self.fs.cat_file(path, start=start, end=start + size)).readinto, parts))
        with open(path, "rb") as file:
            file.seek(start)
            return sum(map(file.readinto, parts))

    def overlap(self, calls: Sequence[Callable[[], None]], at_once: int) -> None:
        """Make calls that read or write here, several at once if each must wait for a round trip."""
        if self.is_local or len(calls) < 2:
            for call in calls:
                call()
        else:
            with ThreadPoolExecutor(at_once) as pool:
                list(pool.map(operator.call, calls))

    def remove(self) -> None:
        if self.is_local and self.fs.isdir(self.path):
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            with contextlib.suppress(FileNotFoundError):
                self.fs.rm(self.path, recursive=True)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Any]:
        """Open a file that appears whole or not at all, even if two tasks write it at once."""
        final = (self / name).path
        if not self.is_local:
            with self.fs.open(final, "wb") as file:
                try:
                    yield file
                except BaseException:
                    if isinstance(file, AbstractBufferedFile):  # closing would commit what has been written so far
                        file.closed = True
                        file.discard()
                    raise
            return
        draft = f"{final}.{uuid.uuid4().hex}.partial"
        try:
            with open(draft, "wb") as file:
                yield file
            os.replace(draft, final)
        except BaseException:
            with contextlib.suppress(FileNotFoundError):
                os.remove(draft)
            raise


def blind_workers(runner: Runner, *places: Folder) -> list[str]:
    """The addresses of those that cannot see all of some files or folders."""
    return [address for address, sees in runner.everywhere(partial(_all_exist, places)).items() if not sees]


def _all_exist(places: tuple[Folder, ...]) -> bool:
    return all(place.fs.exists(place.path) for place in places)


class Scratch:
    """A folder that we made, removed once nothing in this process refers to it."""

    NAME = re.compile(r"dask-frf-[0-9a-f]{32}")

    def __init__(self, parent: Folder | None) -> None:
        self.folder = (parent or Folder.at(tempfile.gettempdir())) / f"dask-frf-{uuid.uuid4().hex}"
        if parent:
            self.folder.make()
        else:  # every user of the machine can look into the temporary folder
            os.mkdir(self.folder.path, 0o700)
        self.remove = weakref.finalize(self, self.folder.remove)

    def __reduce__(self) -> Any:
        return type(None), ()  # a copy in a task owns nothing

    def disown(self) -> None:
        self.remove.detach()

    def check_room(self, needed: int) -> None:
        free = shutil.disk_usage(self.folder.path).free if self.folder.is_local else needed
        if free < needed:
            raise StoreError(
                f"This fit needs at least {format_bytes(needed)} of scratch space, and the disk of "
                f"{self.folder.path} has {format_bytes(free)} free. Set work_dir to a larger one."
            )

    def check_reach(self, runner: Runner) -> None:
        with self.folder.writing("reachable") as file:
            file.write(b"yes")
        if blind := ", ".join(blind_workers(runner, self.folder / "reachable")):
            raise StoreError(
                f"This fit needs scratch space, and {blind} cannot see {self.folder.path}. "
                "Set work_dir to a folder or URL that this process and all workers share."
            )
