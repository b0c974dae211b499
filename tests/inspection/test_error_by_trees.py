"""The loss by number of trees is the same on any chunks and budget. `tests/test_plots.py` checks its values."""

import dask.array as da
import pandas as pd

from dask_frf import RandomForestClassifier
from dask_frf.inspection.curve import error_by_trees
from tests.forests import mixed_table

X, Y, _ = mixed_table(500)


def test_a_long_curve_is_thinned_and_does_not_depend_on_chunks_or_budget():
    numbers = X[["smooth", "gappy"]].to_numpy()
    forest = RandomForestClassifier(130, max_depth=2, random_state=0).fit(numbers, Y)
    whole = error_by_trees(forest, numbers, Y, scoring="brier")
    assert (len(whole), whole.index[0], whole.index[-1], whole.index.is_unique) == (100, 1, 130, True)
    forest.set_params(memory_budget="20MB", n_jobs=2)
    chunked = error_by_trees(forest, da.from_array(numbers, (170, 2)), da.from_array(Y, 170), scoring="brier")
    pd.testing.assert_frame_equal(chunked, whole)
