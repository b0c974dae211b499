"""Open Zarr stores on any file system, and tell damaged data from storage that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import zarr
from fsspec import AbstractFileSystem
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.local import LocalFileSystem
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from dask_frf.storage.errors import accessing, is_from_storage


def store_at(fs: AbstractFileSystem, path: str) -> Store:
    return LocalStore(path) if isinstance(fs, LocalFileSystem) else FsspecStore(_async_wrapper(fs), path=path)


@lru_cache(maxsize=16)
def _async_wrapper(fs: AbstractFileSystem) -> AsyncFileSystemWrapper:
    """Wrap a file system once. Zarr would make a copy for each thread, with connections that nobody closes."""
    return AsyncFileSystemWrapper(fs, asynchronous=True, skip_instance_cache=True)


@contextmanager
def reporting_damage(path: str, problem: str) -> Iterator[None]:
    """Report an error from Zarr as a `problem` of the data at `path`, unless it is the storage that failed."""
    try:
        with accessing(path):
            yield
    except (OSError, ValueError, RuntimeError) as error:
        if is_from_storage(error) and not isinstance(error, FileNotFoundError):
            raise
        raise ValueError(f"{path} {problem}: {error}") from error


def read_rows(array: zarr.Array, rows: slice) -> np.ndarray:
    with reporting_damage(str(array.store_path), "has a damaged chunk"):
        return np.asarray(array[rows])
