"""The one way that tests measure memory."""

import gc
import itertools
import sys
import tracemalloc
from functools import cache

from joblib.externals.loky import ProcessPoolExecutor


def peak_of(call):
    """What `call()` returns, and the most bytes that it held at once.

    It runs in a process of its own, as tracemalloc also sees the threads and caches that other tests leave. Imports
    and compiling are no part of a budget, so the call runs twice and the second is measured.
    """
    return _process().submit(_trace, call).result()


@cache
def _process():
    return ProcessPoolExecutor(1)


def _trace(call):
    call()
    _make_room_to_intern()
    gc.disable()  # the worst case: when the collector runs depends on all that the process has done
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()


def _make_room_to_intern():
    """Have CPython rebuild its table of interned strings now, and not in the call.

    pathlib interns the name of each Zarr chunk, and every so many names the table's megabytes are allocated anew.
    """
    tracemalloc.start()
    for number in itertools.count():
        before, _ = tracemalloc.get_traced_memory()
        sys.intern(f"filler {number}")
        if tracemalloc.get_traced_memory()[0] > before + 100_000:
            break
    tracemalloc.stop()
