"""Zarr arrays that are whole or detectably not, and that many tasks can fill at once."""

import errno
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.local import LocalFileSystem
from zarr.buffer.cpu import NDBuffer
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore, StorePath, WrapperStore

from dask_frf.runtime.store import Folder, StoreError

_REMOTE_PAGES_AT_ONCE = 4  # their round trips overlap
_PART_BYTES = 100  # roughly, for the record of one part of a `Spliced`


class _NoGaps(WrapperStore[Any]):
    """Zarr reads a missing chunk as fill values. We write every chunk, so a missing one is damage."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        found = await super().get(key, prototype, byte_range)
        if found is None:
            raise FileNotFoundError(errno.ENOENT, "a chunk is missing", key)
        return found


def zarr_store(folder: Folder) -> Any:
    if isinstance(folder.fs, LocalFileSystem):
        return LocalStore(folder.path)
    return FsspecStore(_asynchronous(folder.fs), path=folder.path)


@lru_cache(maxsize=16)
def _asynchronous(fs: Any) -> Any:
    """Zarr would make a copy of the file system for each thread, with connections that nobody closes."""
    return AsyncFileSystemWrapper(fs, asynchronous=True, skip_instance_cache=True)


@dataclass(frozen=True)
class Paged:
    """A Zarr array whose chunks are pages of whole rows.

    Every write starts on a page of its own, so no two tasks share a chunk, and a task that runs
    twice writes the same bytes. Pages that nobody writes take no space.
    """

    folder: Folder
    page: int
    metadata: dict[str, Any] = field(repr=False)  # saves each task a request

    @classmethod
    def create(
        cls, folder: Folder, shape: tuple[int, ...], dtype: npt.DTypeLike, page: int, codec: BloscCodec | None = None
    ) -> "Paged":
        array = zarr.create_array(
            zarr_store(folder),
            shape=(whole_pages(shape[0], page), *shape[1:]),
            chunks=(page, *shape[1:]),
            dtype=np.dtype(dtype),
            compressors=[codec, Crc32cCodec()] if codec else [Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
        )
        return cls(folder, page, array.metadata.to_dict())

    @classmethod
    def open(cls, folder: Folder) -> "Paged":
        array = zarr.open_array(zarr_store(folder), mode="r", zarr_format=3)
        return cls(folder, array.chunks[0], array.metadata.to_dict())

    def _array(self, store: Any) -> Any:
        return zarr.Array.from_dict(StorePath(store), self.metadata).with_config({"write_empty_chunks": True})

    @property
    def _step(self) -> int:
        """Rows to hand Zarr at once. It holds all their encoded pages, so they are few."""
        return self.page * (1 if isinstance(self.folder.fs, LocalFileSystem) else _REMOTE_PAGES_AT_ONCE)

    def write(self, address: int, rows: npt.NDArray[Any]) -> None:
        array = self._array(zarr_store(self.folder))
        for start in range(0, len(rows), self._step):
            pages = rows[start : start + self._step]
            if spare := -len(pages) % self.page:  # Zarr would read a partly covered chunk before it writes
                pages = np.concatenate([pages, np.zeros((spare, *pages.shape[1:]), pages.dtype)])
            array[address + start : address + start + len(pages)] = pages

    def read_into(self, address: int, out: npt.NDArray[Any]) -> None:
        array = self._array(_NoGaps(zarr_store(self.folder)))
        at, stop = address, address + len(out)
        while at < stop:
            end = min(stop, at - at % self.page + self._step)
            try:
                target = NDBuffer.from_numpy_array(out[at - address : end - address])
                array.get_basic_selection(slice(at, end), out=target)
            except (FileNotFoundError, ValueError, RuntimeError) as error:
                raise StoreError(f"{self.folder.path} is damaged, or has been replaced or removed: {error}") from error
            at = end


def whole_pages(length: int, page: int) -> int:
    return -(-length // page) * page


class Stored(NamedTuple):
    """Some rows of a `Paged`."""

    array: Paged
    address: int
    length: int


class Spliced:
    """Stored and in-memory runs of rows, which slice like one NumPy array."""

    def __init__(self, parts: Iterable[Stored | npt.NDArray[Any]], like: npt.NDArray[Any], owner: Any = None) -> None:
        self.parts = list(parts)
        self.bounds = np.cumsum([0, *(part.length if isinstance(part, Stored) else len(part) for part in self.parts)])
        self.dtype, self.shape = like.dtype, (int(self.bounds[-1]), *like.shape[1:])
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        self.owner = owner  # the Scratch that must outlive us

    @classmethod
    def join(cls, runs: Sequence["Rows"]) -> "Spliced":
        parts = [part for run in runs for part in (run.parts if isinstance(run, Spliced) else [run])]
        return cls(parts, runs[0][:0], [getattr(run, "owner", None) for run in runs])

    def __sizeof__(self) -> int:
        """What it takes to send, which Dask asks."""
        return sum(_PART_BYTES + getattr(part, "nbytes", 0) for part in self.parts)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> npt.NDArray[Any]:
        start, stop, _ = rows.indices(len(self))
        return self.read_into(start, np.empty((stop - start, *self.shape[1:]), self.dtype))

    def read_into(self, start: int, out: npt.NDArray[Any]) -> npt.NDArray[Any]:
        stop = start + len(out)
        for k in range(np.searchsorted(self.bounds, start, "right") - 1, np.searchsorted(self.bounds, stop)):
            part, first = self.parts[k], int(self.bounds[k])
            low, high = max(start, first), min(stop, int(self.bounds[k + 1]))
            if isinstance(part, Stored):
                part.array.read_into(part.address + low - first, out[low - start : high - start])
            else:
                out[low - start : high - start] = part[low - first : high - first]
        return out


Rows = npt.NDArray[Any] | Spliced
