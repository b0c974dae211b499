"""Give splits' thresholds in the units of their features, for those who read a tree without our bins."""

import numpy as np

from dask_frf.kernels.layouts import MISSING, NUMERIC, Array
from dask_frf.kernels.nodes import last_left_bin
from dask_frf.model.bin_mapper import BinMapper


def thresholds(splits: Array, bin_mapper: BinMapper) -> Array:
    """Return the bin edge above each split's last left bin.

    It is infinite where only missing values are split off, and NaN for a categorical feature.
    """
    features = splits["feature"]
    last_left = last_left_bin(splits)
    is_numeric = bin_mapper.category_starts[features] == NUMERIC
    has_edge = is_numeric & (last_left > MISSING) & (last_left < bin_mapper.last_bins[features])
    found = np.where(last_left == MISSING, -np.inf, np.inf)
    found[has_edge] = bin_mapper.edges[bin_mapper.edge_bounds[features[has_edge]] + last_left[has_edge] - 1]
    return np.where(is_numeric, found, np.nan)
