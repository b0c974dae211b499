"""Kernels that grow trees: they gather features, build histograms, find the best split and partition the rows."""
