"""Unroll a loop over features by four, so that one pass over some rows does the work of four."""

from collections.abc import Callable
from typing import Any

from dask_frf.kernels.jit.compiler import inlined, uint64

Four = tuple[int, int, int, int]


@inlined
def unroll_by_four(function: Callable[..., None], length: int, arguments: tuple[Any, ...]) -> None:
    """Call `function(first, width, *arguments)` for runs of up to four of `length` items.

    Each call has a constant `width`, so that tests of it cost nothing.
    """
    for first in range(0, length - 3, 4):
        function(first, 4, *arguments)
    remainder = length & 3
    if remainder == 3:
        function(length - 3, 3, *arguments)
    elif remainder == 2:
        function(length - 2, 2, *arguments)
    elif remainder == 1:
        function(length - 1, 1, *arguments)


@inlined
def four_indices(first: int, width: int) -> Four:
    """Return the indices of a run's items. A short run repeats its last."""
    last = width - 1
    return uint64(first), uint64(first + min(1, last)), uint64(first + min(2, last)), uint64(first + last)
