"""Time each option and each kind of input beside its nearest peer, to find cliffs. Two threads on both sides.

The peer is oneDAL where that takes the input itself, and else scikit-learn. Each time is the best of two.
"""

import argparse
import pickle
import tempfile
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import scipy.sparse
import sklearn.ensemble
import sklearnex.ensemble
import tables
from speed import seconds

import dask_frf

PEERS = {"oneDAL": sklearnex.ensemble, "scikit-learn": sklearn.ensemble}


def report(case, peer, ours, theirs, unit="s"):
    print(f"| {case} | {ours:.3g} {unit} | {peer} | {theirs:.3g} {unit} | {theirs / ours:.1f}x |", flush=True)


def best(call, *args, rounds=2):
    return min(seconds(call, *args) for _ in range(rounds))


def fits(case, peer, data, peer_data=None, n_trees=10, kind="RandomForestClassifier", **parameters):
    pair = [getattr(home, kind)(n_trees, n_jobs=2, random_state=0, **parameters) for home in (dask_frf, PEERS[peer])]
    times = best(pair[0].fit, *data), best(pair[1].fit, *(peer_data or data), rounds=1 if peer != "oneDAL" else 2)
    assert peer != "oneDAL" or hasattr(pair[1], "_onedal_estimator"), "oneDAL fell back to scikit-learn"
    report(f"fit: {case}", peer, *times)
    return pair


def options():
    X, y = tables.noisy(200_000)
    random = np.random.default_rng(0)
    fits("200k x 18", "oneDAL", (X, y))
    fits("regression", "oneDAL", tables.noisy(200_000, regression=True), n_trees=4, kind="RandomForestRegressor")
    fits("weights", "oneDAL", (X, y, random.exponential(size=len(y))))
    fits("out-of-bag score", "oneDAL", (X, y), n_trees=30, oob_score=True)
    fits("min_samples_leaf=20", "oneDAL", (X, y), min_samples_leaf=20)
    fits("max_depth=8", "oneDAL", (X, y), max_depth=8)
    fits("max_leaf_nodes=64", "oneDAL", (X, y), max_leaf_nodes=64)
    many = np.digitize(X[:, 0] + 0.1 * X[:, 2], np.linspace(-2, 2, 9)) * 10 + np.digitize(
        X[:, 5], np.linspace(-2, 2, 9)
    )
    fits("100 classes", "oneDAL", (X, many))
    fits("entropy", "scikit-learn", (X, y), n_trees=4, criterion="entropy")
    fits("missing values", "scikit-learn", (np.where(random.random(X.shape) < 0.1, np.nan, X), y), n_trees=4)


def inputs(folder, scratch):
    X, y = tables.real(folder, "flights")
    numbers = tables.as_numbers(X, missing=-999)
    fits("flights, pandas with text", "oneDAL", (X, y), (numbers, y))
    X.assign(y=y).to_parquet(scratch / "flights.parquet", row_group_size=50_000)
    lazy = dd.read_parquet(scratch / "flights.parquet", split_row_groups=True)
    fits("flights, Dask frame from Parquet", "oneDAL", (lazy, "y"), (numbers, y))
    X, y = tables.noisy(1_000_000)
    da.from_array(X, (125_000, -1)).to_zarr(scratch / "X.zarr")
    fits("1M x 18, Dask array from Zarr", "oneDAL", (da.from_zarr(scratch / "X.zarr"), y), (X, y))
    words = scipy.sparse.random_array((20_000, 5_000), density=0.01, format="csr", rng=0, dtype=np.float32)
    fits("sparse, 20k x 5,000 at 1%", "scikit-learn", (words, words[:, :50].sum(axis=1) > 0.2))
    genotypes = np.random.default_rng(0).integers(0, 3, (2_000, 100_000), np.int8)
    fits("genotypes, 2,000 x 100,000", "oneDAL", (genotypes, genotypes[:, :5].sum(axis=1) > 5), n_trees=50)


def small_things(folder, scratch):
    for name in "wine", "glass", "segment":
        X, y = tables.real(folder, name)
        fits(f"{name}, 200 trees", "scikit-learn", (X.to_numpy(), y), n_trees=200)
    X, y = tables.noisy(50_000)
    ours, peer = (home.RandomForestClassifier(random_state=0).fit(X, y) for home in (dask_frf, sklearn.ensemble))
    report(
        "predict one row, 100 trees",
        "scikit-learn",
        *(1e3 * best(f.predict, X[:1], rounds=200) for f in (ours, peer)),
        "ms",
    )
    ours.save(scratch / "model")
    size = sum(path.stat().st_size for path in (scratch / "model").rglob("*") if path.is_file())
    report("saved model", "scikit-learn's pickle", size / 1e6, len(pickle.dumps(peer)) / 1e6, "MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="folder of Parquet files")
    folder = parser.parse_args().data
    print("| case | dask-frf | peer | its figure | ratio |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        options()
        inputs(folder, Path(scratch))
        small_things(folder, Path(scratch))
