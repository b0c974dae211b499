"""Tables to train on, and a way to compare forests."""

import numpy as np
import pandas as pd
import sklearn

SKLEARN_VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])


def mixed_table(n_rows=2000, seed=0, n_classes=3):
    """A frame with every kind of column, a label or (for no classes) a target, and weights."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "smooth": random.normal(size=n_rows),
            "gappy": np.where(random.random(n_rows) < 0.2, np.nan, random.exponential(size=n_rows)),
            "count": random.integers(0, 6, n_rows),
            "flag": random.random(n_rows) < 0.05,
            "constant": 1.0,
            "colour": random.choice(["red", "green", "blue", "grey", None], n_rows),
            "town": [f"town {number}" for number in random.geometric(0.04, n_rows)],
        }
    )
    X["twin"] = X["smooth"] + 0.1 * random.normal(size=n_rows)
    signal = X["smooth"] + X["gappy"].fillna(2) + (X["colour"] == "red") + X["town"].str[-1].astype(int) % 3 / 2
    target = (signal + 0.5 * random.normal(size=n_rows)).to_numpy()
    weights = random.exponential(size=n_rows) * (random.random(n_rows) > 0.1)
    if not n_classes:
        return X, target, weights
    return X, np.searchsorted(np.quantile(target, np.arange(1, n_classes) / n_classes), target), weights


def assert_same_forest(first, second):
    """Bit for bit."""
    a, b = first.forest_, second.forest_
    assert a.bin_mapper.matches(b.bin_mapper)
    np.testing.assert_array_equal(a.trees.bounds, b.trees.bounds)
    np.testing.assert_array_equal(a.trees.category_order, b.trees.category_order)
    np.testing.assert_array_equal(a.trees.nodes[:], b.trees.nodes[:])
    np.testing.assert_array_equal(a.details[:], b.details[:])
