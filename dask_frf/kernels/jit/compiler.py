"""The compiler flags, in one place.

Kernels are serial and release the GIL, because Dask supplies the threads. They never allocate:
callers pass the scratch arrays in, which lets us turn reference counting off and makes memory use
something a plan can add up. No fastmath, so that a float result depends on its inputs alone.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
import zlib
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.cpython.unsafe import numbers
from numba.extending import overload_method, register_jitable

# Casts for kernels, where integers of all widths mix freely. An unsigned index skips the check for a negative one.
int64: Any = np.int64
uint64: Any = np.uint64
leading_zeros: Any = numbers.leading_zeros

_FLAGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED_FLAGS: dict[str, Any] = _FLAGS | {"forceinline": True, "no_cpython_wrapper": True}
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


class _Cache(FunctionCache):
    """Numba's disk cache, with one file for each signature and state of this folder.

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


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled: Any = numba.njit(**_FLAGS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: each process compiles for itself
        compiled._cache = _Cache(function)
    return compiled


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. The call itself costs nothing."""
    compiled: Any = numba.njit(**_INLINED_FLAGS)(function)
    return compiled


def inlined_or_numpy[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline a function in kernels, and leave it as it is for Python, which may give it whole arrays."""
    register_jitable(**_INLINED_FLAGS)(function)
    return function


def kernel_methods[Class: type](protocol: Class) -> Class:
    """Let kernels call a protocol's methods on the named tuples that implement it.

    The tuple's class selects the code when a kernel is compiled, so the choice costs nothing when it runs.
    """
    for name, member in vars(protocol).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            _overload_by_class(member)
    return protocol


def _overload_by_class(declared: Callable[..., Any]) -> None:
    options: dict[str, Any] = {"jit_options": _INLINED_FLAGS, "strict": False}

    @overload_method(numba.types.BaseNamedTuple, declared.__name__, **options)
    @functools.wraps(declared)  # Numba matches a call's arguments to this signature.
    def implementation(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, declared.__name__)
