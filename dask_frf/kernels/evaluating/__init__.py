"""Kernels that turn votes into losses."""
