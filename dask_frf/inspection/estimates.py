"""Choose the features or pairs to estimate, and return the estimates as a frame.

Throughout `inspection`, an array of `features` has a row for each estimate. It is `[estimate, 1]` for importances, and
`[estimate, 2]` for the interactions of pairs.
"""

from collections.abc import Callable
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

_N_PAIRED_BY_DEFAULT = 8  # features


class Estimates(NamedTuple):
    values: Array  # [estimate]
    errors: Array  # their standard errors

    def times(self, factor: Array | float) -> Estimates:
        return Estimates(self.values * factor, self.errors * factor)


EstimateFunction = Callable[[Array], Estimates]  # takes an array of `features`


def are_pairs(features: Array) -> bool:
    return bool(features.shape[1] == 2)


def each_feature(schema: Schema) -> Array:
    """Return all the features, as `[estimate, 1]`."""
    return np.arange(schema.n_features)[:, None]


def features_to_pair(schema: Schema, given: Any) -> Array | None:
    """Check the user's `features`, and return their positions, or None if the most important must first be found."""
    if given is None:
        if schema.n_features > _N_PAIRED_BY_DEFAULT:
            return None
        positions = np.arange(schema.n_features)
    elif np.iterable(given):
        positions = np.unique(schema.positions(given, "features"))
    else:
        raise TypeError(f"features={given!r} is not a list. Give a list of names or positions.")
    if len(positions) < 2:
        raise ValueError(f"An interaction takes two different features, not {len(positions)}. Give two or more.")
    return positions


def pairs_of(schema: Schema, positions: Array | None, estimate: EstimateFunction) -> Array:
    """Return every pair of some features, as `[estimate, 2]`. Without `positions`, they are the most important few."""
    if positions is None:
        importances = estimate(each_feature(schema)).values
        positions = np.sort(np.argsort(-importances, kind="stable")[:_N_PAIRED_BY_DEFAULT])
    return np.array(list(combinations(positions, 2)))


def estimates_frame(schema: Schema, features: Array, estimates: Estimates) -> "pd.DataFrame":
    """Return importances or interactions as the user gets them, with the largest first."""
    import pandas as pd

    labels = [[schema.label(feature) for feature in column] for column in features.T]
    if are_pairs(features):
        name = "interaction"
        index = pd.MultiIndex.from_arrays(labels, names=["first", "second"])
    else:
        name = "importance"
        index = pd.Index(labels[0], name="feature")
    frame = pd.DataFrame({name: estimates.values, "std_error": estimates.errors}, index)
    return frame.sort_values(name, ascending=False, kind="stable")
