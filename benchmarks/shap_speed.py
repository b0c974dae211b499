"""Time `shap_values` beside `shap.TreeExplainer` on the very same trees, rows and cores.

The peer is serial, so it gets a process for each core, each with a share of the rows. Its processes are
started and its explainers built before the clock starts; our time includes all our set-up.
Runs alternate between the two, and the best of each is shown.
"""

import argparse
import multiprocessing
import time

import numpy as np
import shap
import tables

import dask_frf
from dask_frf.inspection import shap_values

# Trees, their depth and the rows to explain, so that the peer takes a second or two.
WORK = {
    "california": (4, None, 256),
    "diamonds": (2, None, 256),
    "adult": (8, None, 256),
    "letter": (8, None, 256),
    "covertype_part": (2, None, 256),
    "fashion_mnist": (2, None, 128),
    "higgs_7k": (100, 6, 2048),
}
peer = None  # in each of the peer's processes


def as_peer_model(forest):
    def arrays(tree):
        return {
            "children_left": tree.children_left,
            "children_right": tree.children_right,
            "children_default": np.where(tree.missing_go_to_left, tree.children_left, tree.children_right),
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": tree.value[:, 0] / forest.n_estimators,
            "node_sample_weight": tree.weighted_n_node_samples,
        }

    return {"trees": [arrays(each.tree_) for each in forest.estimators_]}


def start_peer(model, ready):
    global peer
    peer = shap.TreeExplainer(model)
    ready.wait()


def peer_values(X):
    return peer.shap_values(X, check_additivity=False)


def timed(call, *args):
    start = time.perf_counter()
    result = call(*args)
    return time.perf_counter() - start, result


def compare(name, folder, cores, rounds):
    n_trees, depth, n_rows = WORK[name]
    X, y = tables.real(folder, name)
    X, (train, test) = tables.as_numbers(X), tables.split(len(y), seed=0)
    kind = dask_frf.RandomForestRegressor if name in tables.REGRESSION else dask_frf.RandomForestClassifier
    forest = kind(n_trees, max_depth=depth, n_jobs=cores, random_state=0).fit(X[train], y[train])
    X, model = X[test[:n_rows]], as_peer_model(forest)
    shap_values(forest, X[:1])  # compiles the kernels

    ready, times = multiprocessing.Barrier(cores + 1), []
    with multiprocessing.Pool(cores, start_peer, (model, ready)) as pool:
        ready.wait(timeout=120)
        for _ in range(rounds):
            seconds, ours = timed(shap_values, forest, X)
            peer_seconds, theirs = timed(pool.map, peer_values, np.array_split(X, cores))
            times.append((seconds, peer_seconds))
    seconds, peer_seconds = np.min(times, axis=0)
    difference = abs(ours.values - np.concatenate(theirs)).max() / abs(ours.values).max()
    n_nodes = sum(len(tree["features"]) for tree in model["trees"])
    print(
        f"| {name} | {len(X):,} x {X.shape[1]} | {n_trees} | {n_nodes:,} | {seconds:.3f} | {peer_seconds:.3f} "
        f"| {peer_seconds / seconds:.1f}x | {difference:.0e} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="folder of Parquet files")
    parser.add_argument("names", nargs="*", default=list(WORK))
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| table | explained | trees | nodes | ours, s | shap, s | speed-up | largest relative difference |")
    print("|---" * 8 + "|")
    for name in options.names:
        compare(name, options.data, options.cores, options.rounds)
