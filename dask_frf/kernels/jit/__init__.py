"""What we add to Numba: the compiler's flags and cache, vector lanes, and control over unrolling."""
