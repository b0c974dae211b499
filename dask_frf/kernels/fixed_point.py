"""Kernels sum weights and targets as 64-bit integers, so that the order of addition cannot matter."""

import math

LARGEST_SUM = 2.0**60  # of a bag's weights or payloads. The rest of an int64 is room for rounding.
_LOWEST_EXPONENT = -500  # The square of a smaller scale would be lost.


def power_of_two_over(value: float) -> float:
    """Return the least power of two above a value. Scaling by it does not round."""
    return math.ldexp(1.0, max(math.frexp(value)[1], _LOWEST_EXPONENT))
