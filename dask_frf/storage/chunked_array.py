"""Zarr arrays that are whole or detectably not, and that many tasks can fill at once."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from numcodecs import blosc

from dask_frf.storage.checksums import fill_checked, read_checked, write_checked
from dask_frf.storage.folder import DamageError, Folder

METADATA = "zarr.json"
_COMPRESSOR, _LEVEL = "zstd", 1
_PAGES_AT_ONCE = 4  # from an object store
_PART_BYTES = 100  # roughly, for the record of one part of a `ConcatArray`

blosc.use_threads = False  # Dask supplies the threads


@dataclass(frozen=True)
class ChunkedArray:
    """A Zarr array whose chunks are pages of whole rows.

    Every write starts on a page of its own, so no two tasks share a chunk, and a task that runs
    twice writes the same bytes. Pages that nobody writes take no space.

    Pages go straight between their files and our arrays. The zarr package would copy each several times, and
    read a missing one as zeros.
    """

    folder: Folder
    page: int
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    compressed: bool

    @classmethod
    def create(
        cls, folder: Folder, shape: tuple[int, ...], dtype: npt.DTypeLike, page: int, compressed: bool = False
    ) -> "ChunkedArray":
        array = cls(folder, page, np.dtype(dtype), shape[1:], compressed)
        folder.make()
        folder.write(METADATA, json.dumps(array._metadata(shape[0])).encode())
        return array

    @classmethod
    def open(cls, folder: Folder) -> "ChunkedArray":
        metadata = json.loads(folder.read(METADATA))
        page, *row_shape = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        compressed = any(codec["name"] == "blosc" for codec in metadata["codecs"])
        return cls(folder, page, np.dtype(metadata["data_type"]), tuple(row_shape), compressed)

    def _metadata(self, length: int) -> dict[str, Any]:
        how = {
            "cname": _COMPRESSOR,
            "clevel": _LEVEL,
            "shuffle": "shuffle",
            "typesize": self._row_bytes,
            "blocksize": 0,
        }
        compression = [{"name": "blosc", "configuration": how}] if self.compressed else []
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [whole_pages(length, self.page), *self.row_shape],
            "data_type": self.dtype.name,
            "fill_value": 0,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [self.page, *self.row_shape]}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, *compression, {"name": "crc32c"}],
        }

    @property
    def _row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.row_shape)

    def blank(self, length: int) -> npt.NDArray[Any]:
        return np.zeros((length, *self.row_shape), self.dtype)

    def _name(self, address: int) -> str:
        return f"c.{address // self.page}" + ".0" * len(self.row_shape)

    def write(self, address: int, rows: npt.NDArray[Any]) -> None:
        starts = range(0, len(rows), self.page)
        calls = [partial(self._write_page, address + start, rows[start : start + self.page]) for start in starts]
        self.folder.overlap(calls, _PAGES_AT_ONCE)

    def _write_page(self, address: int, rows: npt.NDArray[Any]) -> None:
        parts = [np.ascontiguousarray(rows, self.dtype), self.blank(self.page - len(rows))]
        if self.compressed:
            whole = np.concatenate(parts) if len(rows) < self.page else parts[0]
            packed = blosc.compress(whole, _COMPRESSOR.encode(), _LEVEL, blosc.SHUFFLE, typesize=self._row_bytes)
            parts = [np.frombuffer(packed, np.uint8)]
        with self.folder.writing(self._name(address)) as file:
            write_checked(file, parts)

    def read_into(self, address: int, out: npt.NDArray[Any]) -> None:
        bounds = [0, *range(self.page - address % self.page, len(out), self.page), len(out)]
        calls = [partial(self._read_page, address + low, out[low:high]) for low, high in pairwise(bounds) if high]
        self.folder.overlap(calls, _PAGES_AT_ONCE)

    def _read_page(self, address: int, out: npt.NDArray[Any]) -> None:
        name, skipped = self._name(address), address % self.page
        try:
            if self.compressed:
                rows = np.frombuffer(blosc.decompress(read_checked(self.folder, name)), self.dtype)
                out[:] = rows.reshape(self.page, *self.row_shape)[skipped : skipped + len(out)]
            else:
                after = self.page - skipped - len(out)
                fill_checked(self.folder, name, 0, [self.blank(skipped), out, self.blank(after)])
        except (FileNotFoundError, ValueError, RuntimeError) as error:
            raise DamageError(f"{self.folder.path} is damaged, or has been replaced or removed: {error}") from error


def whole_pages(length: int, page: int) -> int:
    return -(-length // page) * page


class Stored(NamedTuple):
    """Some rows of a `ChunkedArray`."""

    array: ChunkedArray
    address: int
    length: int


class ConcatArray:
    """Stored and in-memory runs of rows, which slice like one NumPy array."""

    def __init__(self, parts: Iterable[Stored | npt.NDArray[Any]], like: npt.NDArray[Any], owner: Any = None) -> None:
        self.parts = list(parts)
        self.bounds = np.cumsum([0, *(part.length if isinstance(part, Stored) else len(part) for part in self.parts)])
        self.dtype, self.shape = like.dtype, (int(self.bounds[-1]), *like.shape[1:])
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        self.owner = owner  # the Scratch that must outlive us

    @classmethod
    def join(cls, runs: Sequence["Rows"]) -> "ConcatArray":
        parts = [part for run in runs for part in (run.parts if isinstance(run, ConcatArray) else [run])]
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


Rows = npt.NDArray[Any] | ConcatArray
