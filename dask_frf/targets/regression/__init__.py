"""The target of a regressor, and its metrics."""
