"""Kernels that take rows down the trees."""
