"""Write and read arrays that are followed by their CRC-32C, as Zarr's codec of that name writes it."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import IO

import google_crc32c
import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.storage.folder import Folder

_CHECKSUM_BYTES = 4


def write_checked(file: IO[bytes], parts: Iterable[Array]) -> None:
    """Write arrays and their checksum. Each is written before the next is asked for, so they may share a buffer."""
    checksum = 0
    for part in map(_as_bytes, parts):
        file.write(part.data)
        checksum = google_crc32c.extend(checksum, part)
    file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))


def fill_checked(folder: Folder, name: str, start: int, parts: Sequence[Array]) -> None:
    """Read what `write_checked` wrote at `start`, straight into arrays that take as many bytes."""
    checksum = np.empty(_CHECKSUM_BYTES, np.uint8)
    n_read = folder.read_into(name, start, [_as_bytes(part).data for part in (*parts, checksum)])
    if n_read < sum(part.nbytes for part in parts) + _CHECKSUM_BYTES:
        raise ValueError(f"{name} is cut short")
    _check(name, parts, checksum)


def read_checked(folder: Folder, name: str) -> Array:
    """Return the bytes of a whole file that `write_checked` wrote, without the checksum."""
    body, checksum = np.split(np.frombuffer(folder.read(name), np.uint8), [-_CHECKSUM_BYTES])
    if not len(body):  # The checksum of nothing is 0, so a file that a crash has emptied would pass.
        raise ValueError(f"{name} is empty")
    _check(name, [body], checksum)
    return body


def _check(name: str, parts: Sequence[Array], checksum: Array) -> None:
    actual = reduce(google_crc32c.extend, map(_as_bytes, parts), 0)
    if actual != int.from_bytes(checksum.tobytes(), "little"):
        raise ValueError(f"{name} has been altered")


def _as_bytes(part: Array) -> Array:
    return part.reshape(-1, copy=False).view(np.uint8)
