"""Read, write and remove files in local and remote folders."""

import contextlib
import errno
import glob
import io
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem, make_path_posix
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from dask_frf.runtime.threads import call_on_threads
from dask_frf.storage.errors import RefusedError, accessing
from dask_frf.storage.writers import WRITER_ID, is_in_this_process, new_writer

# A file is written under the name of a draft, and gets its own name once it is whole.
DRAFT = re.compile(rf"\.?(?P<stem>.+)\.(?P<writer>{WRITER_ID})\.partial")
STEM_LENGTH = 50  # of a file's name within its draft's name, which must also fit in 255 bytes

_OBJECT_STORE = re.compile(r"(s3a?|gs|gcs|abfss?|az)://")
_S3_BLOCK_BYTES = 16 << 20  # An open file holds one block.
_EMR_MARKER = "_$folder$"  # ends the empty keys with which Amazon EMR marks folders
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES)  # as some systems answer for a folder


class StoreError(OSError):
    """Stored data is missing or damaged, or cannot be reached."""


class DamageError(StoreError):
    """The storage answered, and the data is missing or is not what was written."""


def file_system(location: Any, storage_options: dict[str, Any] | None) -> tuple[AbstractFileSystem, str]:
    """Return the file system of a path or URL, and the path within it."""
    options = storage_options or {}
    if _OBJECT_STORE.match(str(location)):
        # Other processes write where we read, so a remembered listing is soon wrong.
        options = {"use_listings_cache": False} | options
    if re.match(r"s3a?://", str(location)):
        if re.match(r"s3a?://[^/]*:.*@", str(location)):
            # s3fs would take them for part of the bucket's name, and repeat them in its errors.
            raise ValueError("An S3 URL cannot hold credentials. Put them in the environment or in storage_options.")
        options = {"default_block_size": _S3_BLOCK_BYTES} | options
    try:
        return fsspec.url_to_fs(str(location), **options)
    except ImportError as error:
        raise ValueError(f"This kind of URL needs another package: {error}") from error


@dataclass(frozen=True)
class Folder:
    """A local or remote folder, or a file in one. It pickles, so tasks can carry it.

    Its path is never taken for a pattern, and storage that cannot be reached is never taken for empty.
    """

    fs: AbstractFileSystem = field(repr=False)  # may hold credentials
    path: str

    @classmethod
    def at(cls, location: Any, storage_options: dict[str, Any] | None = None) -> Folder:
        """Refer to a path or URL, which need not exist."""
        return cls(*file_system(location, storage_options))

    def __truediv__(self, name: str) -> Folder:
        return Folder(self.fs, f"{self.path.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> Folder:
        return Folder(self.fs, self.fs._parent(self.path))

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def _is_on_s3(self) -> bool:
        return "s3" in self.fs.protocol

    def resolved(self) -> Folder:
        """Return the same place, by a path that has no symbolic links."""
        return Folder(self.fs, make_path_posix(os.path.realpath(self.path))) if self.is_local else self

    def make(self) -> None:
        if not self._is_on_s3:  # S3 has no folders, and s3fs would make a bucket of a mistyped name
            self.fs.makedirs(self.path, exist_ok=True)

    def kind(self) -> str | None:
        """Return "file", "directory" or "other", or None if nothing is there."""
        self.fs.invalidate_cache(self.path)
        try:
            with self._reporting_failures():
                return str(self.fs.info(self.resolved().path)["type"])
        except FileNotFoundError:
            return None

    def names(self) -> list[str]:
        """List what it holds, without the keys that only mark folders. A missing folder holds nothing."""
        self.fs.invalidate_cache(self.path)
        try:
            with self._reporting_failures():
                paths = {path.rstrip("/") for path in self.fs.ls(self.path, detail=False)}
        except FileNotFoundError, NotADirectoryError:
            return []
        inside = (path for path in paths if path.strip("/") != self.path.strip("/"))
        return sorted({path.rpartition("/")[2] for path in inside if not path.endswith(_EMR_MARKER)})

    def files(self) -> list[Folder]:
        """List the files at any depth in a folder, or else the file itself."""
        return [Folder(self.fs, path) for path in self._find("file") if not path.endswith(("/", _EMR_MARKER))]

    def is_only_marked(self) -> bool:
        """Say whether this is a remote folder with no file in it, which is listed only because of a marker."""
        return not self.is_local and not self.files()

    def _find(self, kind: str) -> list[str]:
        """List the paths of the files or of the directories, at any depth."""
        self.fs.invalidate_cache(self.path)
        with self._reporting_failures():
            found = self.fs.find(self.path, withdirs=kind == "directory", detail=True)
        prefix = (self / "").path
        inside = (path for path in found if path == self.path or path.startswith(prefix))
        return [path for path in inside if found[path].get("type", "file") == kind]

    def read(self, name: str) -> bytes:
        # s3fs would first ask for the size, and S3's refusal of that request does not give the reason.
        options = {"max_concurrency": 1} if self._is_on_s3 else {}
        with self._reporting_failures():
            return bytes(self.fs.cat_file((self / name).path, **options))

    def read_if_there(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except FileNotFoundError, NotADirectoryError:
            return None

    def read_into(self, name: str, start: int, parts: Sequence[memoryview]) -> int:
        """Fill buffers of bytes from a file, beginning at `start`. Return the number of bytes that were read."""
        path = (self / name).path
        if not self.is_local:
            size = sum(map(len, parts))
            with self._reporting_failures():
                content = self.fs.cat_file(path, start=start, end=start + size)
            return sum(map(io.BytesIO(content).readinto, parts))
        with open(path, "rb") as file:
            file.seek(start)
            return sum(map(file.readinto, parts))

    @contextlib.contextmanager
    def _reporting_failures(self) -> Iterator[None]:
        """Report a failed request as such. Some libraries raise a ValueError, which would pass for bad data."""
        try:
            with accessing(self.path):
                yield
        except Exception as error:
            if self.is_local or isinstance(error, FileNotFoundError | RefusedError):
                raise
            raise StoreError(f"A request to the storage of {self.path} failed: {str(error) or repr(error)}") from error

    def overlap(self, calls: Sequence[Callable[[], None]], at_once: int) -> None:
        """Make calls that read or write here, several at once if each must wait for a round trip."""
        if self.is_local or len(calls) < 2:
            for call in calls:
                call()
        else:
            call_on_threads(calls, at_once)

    def remove(self) -> None:
        """Remove a folder with all that it holds, or a file, or a link but not what it points to."""
        if not self.is_local:
            self._remove_remote()
        elif os.path.isdir(self.path) and not os.path.islink(self.path):
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self.remove_file()

    def remove_file(self) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._reporting_failures():
            if self.is_local:
                os.remove(self.path)
            else:
                self.fs.rm_file(self.path)

    def _remove_remote(self) -> None:
        paths = set(self._find("file"))
        # `rm` removes many files in one request, but it expands patterns and drops the slash that ends a marker.
        plain = {path for path in paths if not glob.has_magic(path) and not path.endswith("/")}
        if plain:
            with contextlib.suppress(FileNotFoundError), self._reporting_failures():
                self.fs.rm(sorted(plain))
        for path in paths - plain:
            Folder(self.fs, path).remove_file()
        if not self._is_on_s3:
            for path in sorted(self._find("directory"), reverse=True):
                with contextlib.suppress(OSError):
                    self.fs.rmdir(path)

    def copy_to(self, target: Folder) -> None:
        """Copy one file within its file system. An object store does so itself, all at once."""
        with self._reporting_failures():
            self.fs.cp_file(self.path, target.path)

    def sync(self) -> None:
        """Wait until all that a local folder holds would outlast a power cut."""
        if self.is_local:
            for folder, _, names in os.walk(self.path, topdown=False):
                for name in *names, os.curdir:
                    _sync(os.path.join(folder, name))

    def write(self, name: str, content: bytes, durable: bool = False) -> None:
        """Write a file as `writing` does. On an object store that takes one request."""
        if self.is_local:
            with self.writing(name, durable) as file:
                file.write(content)
        else:
            with self._reporting_failures():
                self.fs.pipe_file((self / name).path, content)

    @contextlib.contextmanager
    def writing(self, name: str, durable: bool = False) -> Iterator[IO[bytes]]:
        """Open a file that appears whole or not at all, even if two tasks write it at once.

        A `durable` one also outlasts a power cut, and a signal at any moment. Scratch data has checksums instead.
        """
        if not (self.is_local or durable):
            with (self / name)._open_to_write() as file:
                yield file
            return
        with new_writer() as writer:
            draft = self / f".{name[:STEM_LENGTH]}.{writer}.partial"
            try:
                with draft._open_to_write() as file:
                    yield file
                draft._move_to(self / name, durable)
            except BaseException:
                if is_in_this_process(writer):
                    with contextlib.suppress(OSError):  # The first error is the one to report.
                        draft.remove_file()
                raise

    @contextlib.contextmanager
    def _open_to_write(self) -> Iterator[IO[bytes]]:
        open_file = open if self.is_local else self.fs.open
        with open_file(self.path, "wb") as file:
            try:
                yield file
            except BaseException:
                if isinstance(file, AbstractBufferedFile):  # Closing would commit what has been written so far.
                    file.closed = True
                    with contextlib.suppress(Exception):
                        file.discard()
                raise

    def _move_to(self, target: Folder, durable: bool) -> None:
        if not self.is_local:
            with self._reporting_failures():
                try:
                    self.fs.cp_file(self.path, target.path)  # `mv` would do the same, but expand patterns.
                except NotImplementedError:  # An SFTP server can only rename.
                    self.fs.mv(self.path, target.path)
            with contextlib.suppress(OSError):  # The file is in place, and a later write removes its draft.
                self.remove_file()
        elif durable:
            _sync(self.path)
            with contextlib.suppress(OSError):  # There may be no earlier file, or no modes on this disk.
                shutil.copymode(target.path, self.path)
            os.replace(self.path, target.path)
            _sync(target.parent.path)
        else:
            os.replace(self.path, target.path)


def _sync(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise
