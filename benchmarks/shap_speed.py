"""Time `shap_values` beside `shap.TreeExplainer` on the very same trees, rows and cores.

The peer is serial, so it gets a process for each core, each with a share of the rows. Its processes are
started and its explainers built before the clock starts; our time includes all our set-up.
Runs alternate between the two, and the best of each is shown.
"""

import multiprocessing

import numpy as np
import peers
import shap
import tables
from measuring import command_line, header, race, row, shape, times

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


def compare(name, folder, cores, rounds):
    n_trees, depth, n_rows = WORK[name]
    X, y = tables.real(folder, name)
    X, (train, test) = tables.as_numbers(X), tables.split(len(y), seed=0)
    forest = peers.forest(peers.US, n_trees, cores, name in tables.REGRESSION, max_depth=depth).fit(X[train], y[train])
    X, model = X[test[:n_rows]], as_peer_model(forest)
    shap_values(forest, X[:1])  # compiles the kernels

    ready, found = multiprocessing.Barrier(cores + 1), {}
    with multiprocessing.Pool(cores, start_peer, (model, ready)) as pool:
        ready.wait(timeout=120)
        seconds, peer_seconds = race(
            [lambda: found.update(ours=shap_values(forest, X).values)],
            [lambda: found.update(theirs=pool.map(peer_values, np.array_split(X, cores)))],
            rounds,
        )
    difference = abs(found["ours"] - np.concatenate(found["theirs"])).max() / abs(found["ours"]).max()
    n_nodes = sum(len(tree["features"]) for tree in model["trees"])
    row(name, shape(X), n_trees, n_nodes, seconds, peer_seconds, times(peer_seconds / seconds), f"{difference:.0e}")


if __name__ == "__main__":
    options = command_line(__doc__, WORK, "--threads", "--rounds").parse_intermixed_args()
    header("table", "explained", "trees", "nodes", "ours, s", "shap, s", "speed-up", "largest relative difference")
    for name in options.names:
        compare(name, options.data, options.threads, options.rounds)
