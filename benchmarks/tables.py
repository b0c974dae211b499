"""The benchmarks' tables: seeded synthetic ones, and real ones from a folder of Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit

REGRESSION = {"california", "diamonds"}


def noisy(n_rows, n_features=18, seed=0, regression=False):
    """Two classes that overlap, in partly correlated columns, so that trees grow deep as on SUSY."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, n_features), np.float32)
    for follower in range(1, n_features, 3):
        X[:, follower] += 0.7 * X[:, follower - 1]
    signal = 1.2 * X[:, 0] + X[:, 2] * X[:, 3] + abs(X[:, 5]) - 0.8 + np.sin(2 * X[:, 7])
    if regression:
        return X, signal + random.standard_normal(n_rows, np.float32)
    return X, np.uint8(random.random(n_rows) < expit(signal))


def patchwork(n_rows, seed=0):
    """Points on a map of 20,000 patches in 7 classes, which 255 bins a column cannot resolve."""
    the_map = np.random.default_rng(0)
    patches = KDTree(the_map.random((20_000, 2)))
    classes = the_map.integers(7, size=patches.n)
    points = np.random.default_rng(seed + 1).random((n_rows, 2), np.float32)
    _, nearest = patches.query(points)
    return points, np.uint8(classes[nearest])


def rare_tail(n_rows, seed=0):
    """A class that is the top 0.1% of one column in ten."""
    X = np.random.default_rng(seed).random((n_rows, 10), np.float32)
    return X, np.uint8(X[:, 0] > 0.999)


def real(folder, name):
    """`<name>.parquet`, with its label in the column `target`."""
    X = pd.read_parquet(Path(folder) / f"{name}.parquet")
    return X, X.pop("target").to_numpy()


def as_numbers(X, missing=np.nan):
    """What a peer can take: float32, with text as codes in sorted order."""
    if isinstance(X, pd.DataFrame):
        text = X.select_dtypes(exclude="number")
        X = X.assign(**{name: text[name].astype("category").cat.codes.replace(-1, np.nan) for name in text})
    return np.nan_to_num(np.ascontiguousarray(X, np.float32), nan=missing)


def split(n_rows, seed):
    """Shuffled rows for training and testing, 70 to 30."""
    return np.split(np.random.default_rng(seed).permutation(n_rows), [int(0.7 * n_rows)])


def rows(X, which):
    return getattr(X, "iloc", X)[which]
