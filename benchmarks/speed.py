"""Time `fit` and `predict` beside oneDAL: the same float32 arrays, trees, features per node and threads.

Runs alternate between the two, and the best of each is shown. The first round also warms both up.
"""

import argparse
import time

import numpy as np
import sklearnex.ensemble
import tables

import dask_frf

REAL = {
    "letter": 100,
    "adult": 100,
    "shuttle": 100,
    "covertype_part": 50,
    "flights": 30,
    "fashion_mnist": 30,
    "california": 100,
    "diamonds": 100,
}
SYNTHETIC = {"noisy": (tables.noisy, 1_000_000, 10), "patchwork": (tables.patchwork, 480_000, 10)}


def work(name, folder):
    if name in SYNTHETIC:
        make, n_rows, n_trees = SYNTHETIC[name]
        return n_trees, *make(n_rows), *make(100_000, seed=1)
    X, y = tables.real(folder, name)
    X = tables.as_numbers(X, missing=-999)  # oneDAL would hand NaN to scikit-learn
    y = y.astype(np.float32) if name in tables.REGRESSION else np.unique(y, return_inverse=True)[1]
    train, test = tables.split(len(y), seed=0)
    return REAL[name], X[train], y[train], X[test], y[test]


def seconds(call, *args):
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def compare(name, folder, threads, rounds):
    n_trees, X, y, X_test, y_test = work(name, folder)
    kind = "RandomForestRegressor" if name in tables.REGRESSION else "RandomForestClassifier"
    ours, peer = (
        getattr(home, kind)(n_trees, n_jobs=threads, random_state=0) for home in (dask_frf, sklearnex.ensemble)
    )
    times = [[(seconds(each.fit, X, y), seconds(each.predict, X_test)) for each in (ours, peer)] for _ in range(rounds)]
    assert hasattr(peer, "_onedal_estimator"), "oneDAL fell back to scikit-learn"
    (fit, predict), (peer_fit, peer_predict) = np.min(times, axis=0)
    print(
        f"| {name} | {len(X):,} x {X.shape[1]} | {n_trees} | {fit:.3f} | {peer_fit:.3f} | {peer_fit / fit:.1f}x "
        f"| {peer_predict / predict:.1f}x | {ours.score(X_test, y_test):.4f} | {peer.score(X_test, y_test):.4f} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="folder of Parquet files")
    parser.add_argument("names", nargs="*", default=[*SYNTHETIC, *REAL])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| table | shape | trees | fit, s | oneDAL, s | fit speed-up | predict speed-up | score | oneDAL's |")
    print("|---" * 9 + "|")
    for name in options.names:
        compare(name, options.data, options.threads, options.rounds)
