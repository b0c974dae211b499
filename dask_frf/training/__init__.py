"""Grow a forest. `fit.py` has the pipeline, and each of its steps has a folder."""
