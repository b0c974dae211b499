"""The decorators that compile kernels, and their flags.

Kernels are serial and release the GIL, because Dask supplies the threads. They never allocate:
callers pass the scratch arrays in, which lets us turn reference counting off and makes memory use
something a plan can add up. No fastmath, so that a float result depends on its inputs alone.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.cpython.unsafe import numbers
from numba.extending import overload_method, register_jitable

from dask_frf.kernels.jit.cache import KernelCache

# Casts for kernels, where integers of all widths mix freely. An unsigned index skips the check for a negative one.
int64: Any = np.int64
uint64: Any = np.uint64
leading_zeros: Any = numbers.leading_zeros

_FLAGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED_FLAGS: dict[str, Any] = _FLAGS | {"forceinline": True, "no_cpython_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled: Any = numba.njit(**_FLAGS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: each process compiles for itself
        compiled._cache = KernelCache(function)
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
