"""Choose the features and pairs to measure, and lay the results out as frames."""

from collections.abc import Callable
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

_FEW = 8  # features whose pairs are measured by default


class Estimates(NamedTuple):
    values: Array
    errors: Array  # standard errors

    def times(self, factor: Array | float) -> "Estimates":
        return Estimates(self.values * factor, self.errors * factor)


EstimateFunction = Callable[[Array], Estimates]  # of single features as [measure, 1], or of pairs as [measure, 2]


def each_feature(schema: Schema) -> Array:
    """As `[measure, 1]`."""
    return np.arange(schema.n_features)[:, None]


def chosen_features(schema: Schema, features: Any) -> Array | None:
    """The features to pair up, or None if they must first be ranked."""
    if features is None and schema.n_features > _FEW:
        return None
    if features is not None and not np.iterable(features):
        raise TypeError(f"features={features!r} is not a list. Give a list of names or positions.")
    chosen = np.arange(schema.n_features) if features is None else np.unique(schema.positions(features, "features"))
    if len(chosen) < 2:
        raise ValueError(f"An interaction takes two different features, not {len(chosen)}. Give two or more.")
    return chosen


def pairs_of(schema: Schema, features: Array | None, measure: EstimateFunction) -> Array:
    """As `[pair, 2]`. By default, of the most important few."""
    if features is None:
        features = np.sort(np.argsort(-measure(each_feature(schema)).values, kind="stable")[:_FEW])
    return np.array(list(combinations(features, 2)))


def frame(schema: Schema, features: Array, estimates: Estimates) -> "pd.DataFrame":
    """Largest first. `features` is `[measure, 1]` for importances, and `[measure, 2]` for interactions."""
    import pandas as pd

    labels = [[schema.label(feature) for feature in column] for column in features.T]
    if len(labels) == 1:
        name, index = "importance", pd.Index(labels[0], name="feature")
    else:
        name, index = "interaction", pd.MultiIndex.from_arrays(labels, names=["first", "second"])
    table = pd.DataFrame({name: estimates.values, "std_error": estimates.errors}, index)
    return table.sort_values(name, ascending=False, kind="stable")
