"""Decide where the work of a fit runs, and how much memory and scratch space it takes."""
