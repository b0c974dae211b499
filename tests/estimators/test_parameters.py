import numpy as np
import pytest

from dask_frf import RandomForestRegressor

X, y = [[0], [1]], [0, 1]


@pytest.mark.parametrize("budget", [2000, 2e3, np.int64(2000), np.float32(2000), "2kB"])
def test_a_budget_is_any_number_or_a_size_in_words(budget):
    with pytest.raises(ValueError, match=r"budget of 1\.95 kiB"):
        RandomForestRegressor(1, memory_budget=budget).fit(X, y)


def test_other_words_are_not_a_budget():
    with pytest.raises(ValueError, match="'lots' is not a size"):
        RandomForestRegressor(1, memory_budget="lots").fit(X, y)
