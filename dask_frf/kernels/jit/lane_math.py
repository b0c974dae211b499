"""Arithmetic on lanes that the processor lacks, or does slowly."""

import math

import numpy as np

from dask_frf.kernels.jit.compiler import inlined
from dask_frf.kernels.jit.lanes import Lanes, as_float, broadcast, reinterpret

# For a whole n from 0 to below this, the float `SMALL_SUM + n` has n as its mantissa. An addition then converts it.
SMALL_SUM = 2**52
_SMALL_SUM_BITS = int(np.float64(SMALL_SUM).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_2 = math.log(2)


@inlined
def log(positive: Lanes) -> Lanes:
    """Return the natural logarithm, from the exponent and a series for a mantissa near 1."""
    exponent = (reinterpret(positive) - _ROOT_HALF_BITS) >> 52
    mantissa = reinterpret(reinterpret(positive) - exponent * (1 << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = broadcast(2 / 19)
    for power in range(17, 0, -2):
        series = series * (ratio * ratio) + 2 / power
    return as_float(exponent) * _LOG_2 + ratio * series


@inlined
def left_and_right(left: Lanes, total: int, are_small: bool) -> tuple[Lanes, Lanes]:
    """Return integer lanes and `total` less them, as floats. It is faster if all are from 0 to below SMALL_SUM."""
    if are_small:
        exact = reinterpret(left + _SMALL_SUM_BITS) - SMALL_SUM
        return exact, broadcast(float(total)) - exact
    return as_float(left), as_float(broadcast(total) - left)
