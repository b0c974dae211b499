"""The target of a classifier, and its metrics."""
