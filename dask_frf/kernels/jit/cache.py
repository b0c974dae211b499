"""Keep compiled kernels on disk. This builds on Numba's private cache classes."""

import contextlib
import hashlib
import pickle
import zlib
from importlib import resources
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

_CHECKSUM_BYTES = 4


def source_code(package: str) -> bytes:
    """Return all of a package's Python files, at any depth, to tell whether stored results are of the same code."""
    folder = Path(str(resources.files(package)))
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))


_SOURCES = source_code("dask_frf.kernels")


class _CacheFile(IndexDataCacheFile):
    """One compiled function in one file, which starts with a checksum of the rest.

    A full disk or a crash can leave a file cut short or with holes, and its machine code must not run.
    """

    @property
    def _path(self) -> str:
        return str(self._data_path(self._data_name(1)))

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((key, data))
        with self._open_for_write(self._path) as file:
            file.write(_checksum(content) + content)

    def load(self, key: Any) -> Any:
        stored = Path(self._path).read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != _checksum(content):
            return None
        stored_key, data = pickle.loads(content)
        return data if stored_key == key else None


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


class KernelCache(FunctionCache):
    """Numba's disk cache, with one file for each signature and state of the kernels' source.

    The stock cache misses edits to a kernel's callees in other files, and gives code without bounds
    checks to a process that asks for them. It also numbers its files through a shared index, so that
    two cold workers can store different code under one number.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        processor_and_code = super()._index_key(sig, codegen)
        key = (processor_and_code, bool(numba.config.BOUNDSCHECK))  # type: ignore[attr-defined]
        digest = hashlib.sha256(repr((key, numba.__version__)).encode() + _SOURCES).hexdigest()[:20]
        self._cache_file = _CacheFile(self._cache_path, f"{self._impl.filename_base}-{digest}", digest)
        return key

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the stored code, or None if it must be compiled.

        The stock cache first sets up the whole compiler, which takes longer than a small fit.
        """
        try:
            return self._load_overload(sig, target_context)
        except OSError:
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        """Store the code if the folder takes it. If it is full or read-only, the next process compiles again."""
        with contextlib.suppress(OSError):
            self._save_overload(sig, data)
