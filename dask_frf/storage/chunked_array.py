"""Store arrays as Zarr with checksums, so that many tasks can fill one at once and any damage is noticed."""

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

from dask_frf.kernels.layouts import Array
from dask_frf.storage.checksums import fill_checked, read_checked, write_checked
from dask_frf.storage.folder import DamageError, Folder

METADATA = "zarr.json"
_COMPRESSOR = "zstd"
_COMPRESSION_LEVEL = 1
_CHUNKS_AT_ONCE = 4  # from an object store
_PART_BYTES = 100  # roughly what it takes to describe one part of a `ConcatArray`

blosc.use_threads = False  # Dask supplies the threads.


@dataclass(frozen=True)
class ChunkedArray:
    """A Zarr array whose chunks hold whole rows. The number of a row is its address.

    Every write starts on a chunk of its own, so no two tasks share a chunk, and a task that runs
    twice writes the same bytes. Chunks that nobody writes take no space.

    Chunks go straight between their files and our arrays. The zarr package would copy each several times, and
    read a missing one as zeros.
    """

    folder: Folder
    page: int  # the rows in a chunk
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    compressed: bool

    @classmethod
    def create(
        cls, folder: Folder, shape: tuple[int, ...], dtype: npt.DTypeLike, page: int, compressed: bool = False
    ) -> ChunkedArray:
        """Write the metadata of a new array. Its length is rounded up to whole chunks."""
        array = cls(folder, page, np.dtype(dtype), shape[1:], compressed)
        folder.make()
        folder.write(METADATA, json.dumps(array._metadata(shape[0])).encode())
        return array

    @classmethod
    def open(cls, folder: Folder) -> ChunkedArray:
        metadata = json.loads(folder.read(METADATA))
        page, *row_shape = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        compressed = any(codec["name"] == "blosc" for codec in metadata["codecs"])
        return cls(folder, page, np.dtype(metadata["data_type"]), tuple(row_shape), compressed)

    def _metadata(self, length: int) -> dict[str, Any]:
        blosc_options = {
            "cname": _COMPRESSOR,
            "clevel": _COMPRESSION_LEVEL,
            "shuffle": "shuffle",
            "typesize": self._row_bytes,
            "blocksize": 0,
        }
        compression = [{"name": "blosc", "configuration": blosc_options}] if self.compressed else []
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

    def blank(self, length: int) -> Array:
        """Return so many rows of zeros."""
        return np.zeros((length, *self.row_shape), self.dtype)

    def _chunk_name(self, address: int) -> str:
        return f"c.{address // self.page}" + ".0" * len(self.row_shape)

    def write(self, address: int, rows: Array) -> None:
        """Write rows from an address that starts a chunk. The last chunk is padded with zeros."""
        starts = range(0, len(rows), self.page)
        calls = [partial(self._write_chunk, address + start, rows[start : start + self.page]) for start in starts]
        self.folder.overlap(calls, _CHUNKS_AT_ONCE)

    def _write_chunk(self, address: int, rows: Array) -> None:
        rows = np.ascontiguousarray(rows, self.dtype)
        padding = self.blank(self.page - len(rows))
        parts = [rows, padding]
        if self.compressed:
            chunk = np.concatenate(parts) if len(padding) else rows
            packed = blosc.compress(
                chunk, _COMPRESSOR.encode(), _COMPRESSION_LEVEL, blosc.SHUFFLE, typesize=self._row_bytes
            )
            parts = [np.frombuffer(packed, np.uint8)]
        with self.folder.writing(self._chunk_name(address)) as file:
            write_checked(file, parts)

    def read_into(self, address: int, out: Array) -> None:
        """Fill `out` with the rows from any address."""
        if not len(out):
            return
        left_in_first_chunk = self.page - address % self.page
        bounds = [0, *range(left_in_first_chunk, len(out), self.page), len(out)]
        calls = [partial(self._read_chunk, address + start, out[start:stop]) for start, stop in pairwise(bounds)]
        self.folder.overlap(calls, _CHUNKS_AT_ONCE)

    def _read_chunk(self, address: int, out: Array) -> None:
        """Fill `out` from one chunk. All of the chunk is read, to verify its checksum."""
        name = self._chunk_name(address)
        n_before = address % self.page
        n_after = self.page - n_before - len(out)
        try:
            if self.compressed:
                values = np.frombuffer(blosc.decompress(read_checked(self.folder, name)), self.dtype)
                out[:] = values.reshape(self.page, *self.row_shape)[n_before : n_before + len(out)]
            else:
                fill_checked(self.folder, name, 0, [self.blank(n_before), out, self.blank(n_after)])
        except (FileNotFoundError, ValueError, RuntimeError) as error:
            raise DamageError(f"{self.folder.path} is damaged, or has been replaced or removed: {error}") from error


def whole_pages(length: int, page: int) -> int:
    """Round a number of rows up to whole chunks."""
    return -(-length // page) * page


class Stored(NamedTuple):
    """Consecutive rows of a `ChunkedArray`."""

    array: ChunkedArray
    address: int
    length: int


class ConcatArray:
    """Runs of rows, stored or in memory, that slice like one NumPy array."""

    def __init__(self, parts: Iterable[Stored | Array], like: Array, owner: object = None) -> None:
        """`like` gives the dtype and the shape of a row. `owner` keeps the stored parts' `Scratch` folders alive."""
        self.parts = list(parts)
        lengths = [part.length if isinstance(part, Stored) else len(part) for part in self.parts]
        self.bounds = np.cumsum([0, *lengths])
        self.dtype = like.dtype
        self.shape = (int(self.bounds[-1]), *like.shape[1:])
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        self.owner = owner

    @classmethod
    def join(cls, arrays: Sequence[Rows]) -> ConcatArray:
        """Put arrays end to end, without reading or copying any."""
        parts: list[Stored | Array] = []
        for array in arrays:
            parts += array.parts if isinstance(array, ConcatArray) else [array]
        return cls(parts, like=arrays[0][:0], owner=[getattr(array, "owner", None) for array in arrays])

    def __sizeof__(self) -> int:
        """Tell Dask how many bytes it would take to send this."""
        return sum(_PART_BYTES + getattr(part, "nbytes", 0) for part in self.parts)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, step = rows.indices(len(self))
        assert step == 1, "Only consecutive rows can be read."
        return self.read_into(start, np.empty((stop - start, *self.shape[1:]), self.dtype))

    def read_into(self, start: int, out: Array) -> Array:
        """Fill `out` with the rows from `start`, and return it."""
        stop = start + len(out)
        first_part = np.searchsorted(self.bounds, start, "right") - 1
        for k in range(first_part, np.searchsorted(self.bounds, stop)):
            part = self.parts[k]
            part_start = int(self.bounds[k])
            low = max(start, part_start)
            high = min(stop, int(self.bounds[k + 1]))
            destination = out[low - start : high - start]
            if isinstance(part, Stored):
                part.array.read_into(part.address + low - part_start, destination)
            else:
                destination[:] = part[low - part_start : high - part_start]
        return out


Rows = Array | ConcatArray
