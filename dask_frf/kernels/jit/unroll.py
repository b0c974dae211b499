"""Take features four at a time, so that a pass over some rows does the work of four."""

from typing import Any

from dask_frf.kernels.jit.compiler import inlined, uint64

Four = tuple[int, int, int, int]


@inlined
def unroll_by_four(function: Any, length: int, arguments: Any) -> None:
    """Call `function(first, width, *arguments)` for runs of up to four things.

    Each call has a constant `width`, so that tests of it cost nothing.
    """
    for first in range(0, length - 3, 4):
        function(first, 4, *arguments)
    if length & 3 == 3:
        function(length - 3, 3, *arguments)
    elif length & 3 == 2:
        function(length - 2, 2, *arguments)
    elif length & 3 == 1:
        function(length - 1, 1, *arguments)


@inlined
def four(first: int, width: int) -> Four:
    """The numbers of a run, with the last repeated."""
    last = width - 1
    return uint64(first), uint64(first + min(1, last)), uint64(first + min(2, last)), uint64(first + last)
