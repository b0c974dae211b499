"""Kernels that find bin edges and map values to bins."""
