import numpy as np

from dask_frf.kernels.growing.category_order import MANY_CATEGORIES, MIN_ROWS, order_categories
from dask_frf.kernels.layouts import MISSING, RARE
from dask_frf.kernels.targets.classification import CompiledClassification
from dask_frf.kernels.targets.criterion_names import SQUARED_ERROR


def ranks_of(by_level):
    """From each level's rows in each class. There are no missing values and no rare levels."""
    counts = np.vstack([np.zeros((2, len(by_level[0])), np.int64), by_level]).T
    sums = np.vstack([counts, counts.sum(axis=0)])
    return order_categories(
        sums.copy(), np.array([0, sums.shape[1]]), CompiledClassification(SQUARED_ERROR, len(counts))
    )


def test_levels_go_by_their_smoothed_means():
    category_order = ranks_of([[10, 90], [90, 10], [0, 1], [30, 70]])  # one row is weak evidence
    assert category_order[MISSING] == 0
    assert np.argsort(category_order[RARE + 1 :]).tolist() == [1, 2, 3, 0]


def test_many_classes_go_along_their_main_direction():
    shares = np.random.default_rng(0).permutation(9) * 10
    category_order = ranks_of([[share, 50, 80 - share, 50] for share in shares])[RARE + 1 :]
    assert np.argsort(category_order).tolist() in (np.argsort(shares).tolist(), np.argsort(-shares).tolist())


def test_small_levels_are_pooled_only_among_many():
    small, large = [[MIN_ROWS - 1, 0], [0, MIN_ROWS - 1]], [[MIN_ROWS, k] for k in range(MANY_CATEGORIES)]
    among_many, among_few = ranks_of(small + large), ranks_of(small + large[:3])
    assert among_many[RARE] == among_many[RARE + 1] == among_many[RARE + 2]
    assert len(set(among_many)) == 2 + MANY_CATEGORIES
    assert len(set(among_few)) == len(among_few)
