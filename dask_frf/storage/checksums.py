"""Arrays in files, followed by their CRC-32C as Zarr's codec of that name writes it."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import google_crc32c
import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.storage.folder import Folder

_CHECKSUM_BYTES = 4


def write_checked(file: Any, parts: Iterable[Array]) -> None:
    """Each part is done with before the next is asked for."""
    checksum = 0
    for part in map(_as_bytes, parts):
        file.write(part)
        checksum = google_crc32c.extend(checksum, part)
    file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))


def fill_checked(folder: Folder, name: str, start: int, parts: Sequence[Array]) -> None:
    """Read what `write_checked` wrote at `start`, straight into arrays that take as many bytes."""
    checksum = np.empty(_CHECKSUM_BYTES, np.uint8)
    n_read = folder.read_into(name, start, [*map(_as_bytes, parts), checksum])
    if n_read < sum(part.nbytes for part in parts) + _CHECKSUM_BYTES:
        raise ValueError(f"{name} is cut short")
    _check(name, parts, checksum)


def read_checked(folder: Folder, name: str) -> Array:
    """The bytes of a whole file, whose length we do not know."""
    body, checksum = np.split(np.frombuffer(folder.read(name), np.uint8), [-_CHECKSUM_BYTES])
    if not len(body):  # whose checksum is 0, as a file that a crash has emptied seems to say
        raise ValueError(f"{name} is empty")
    _check(name, [body], checksum)
    return body


def _check(name: str, parts: Sequence[Array], checksum: Array) -> None:
    if reduce(google_crc32c.extend, map(_as_bytes, parts), 0) != int.from_bytes(checksum.tobytes(), "little"):
        raise ValueError(f"{name} has been altered")


def _as_bytes(part: Array) -> Array:
    return part.reshape(-1, copy=False).view(np.uint8)
