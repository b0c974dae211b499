"""Time the importances, and a fit with `features_per_tree="fastrf"`, each beside what it is to be compared with.

Runs alternate, and the best of each is shown. The first round also warms up.
"""

import argparse
import time
from functools import partial

import numpy as np
import sklearn.ensemble
import sklearn.inspection
import tables

import dask_frf
from dask_frf.inspection import dropout_importance, permutation_importance
from dask_frf.prediction.out_of_bag import out_of_bag_votes
from dask_frf.prediction.scoring import tally_block

SYNTHETIC = {"noisy": (100_000, 18), "noisy_100": (50_000, 100)}
REAL = ["letter", "adult", "covertype_part", "california"]
WIDE = 24_000, 2_400


def table(name, folder):
    if name in SYNTHETIC:
        return tables.noisy(*SYNTHETIC[name])
    X, y = tables.real(folder, name)
    return tables.as_numbers(X), y if name in tables.REGRESSION else np.unique(y, return_inverse=True)[1]


def best_seconds(calls, rounds):
    def seconds(call):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return np.min([[seconds(call) for call in calls] for _ in range(rounds)], axis=0)


def fitted(home, name, X, y, options, **parameters):
    kind = getattr(home, "RandomForestRegressor" if name in tables.REGRESSION else "RandomForestClassifier")
    return kind(options.trees, n_jobs=options.threads, random_state=0, **parameters).fit(X, y)


def out_of_bag_pass(forest, X, y):
    """From the table as the user has it to the out-of-bag score: bin, vote and tally, and nothing else."""
    source, allowed = forest._read(X, {"y": y})
    trees, draws = forest.forest_.trees, forest.forest_.draws

    def score(block, first):
        votes = out_of_bag_votes(trees, draws, trees.encoding.training_rows(block, first), allowed.window)
        return tally_block(trees, votes, block, ranking=False)

    return source.runner.compute(source.map("out-of-bag", score))


def permutation(name, X, y, options):
    """scikit-learn's function on its own forest, which predicts on as many threads as ours."""
    ours, peer = (fitted(home, name, X, y, options) for home in (dask_frf, sklearn.ensemble))
    calls = (
        partial(permutation_importance, ours, X, y),
        partial(sklearn.inspection.permutation_importance, peer, X, y, n_repeats=1, random_state=0),
    )
    ours, peer = best_seconds(calls, options.rounds)
    return f"{ours:.3f} | {peer:.3f} | {peer / ours:.1f}x"


def dropout(name, X, y, options):
    forest = fitted(dask_frf, name, X, y, options, features_per_tree="dropout")
    calls = [partial(call, forest, X, y) for call in (dropout_importance, out_of_bag_pass)]
    ours, one_pass = best_seconds(calls, options.rounds)
    return f"{ours:.3f} | {one_pass:.3f} | {ours / one_pass:.2f}"


def features_per_tree(options):
    X, y = tables.noisy(*WIDE)
    test = tables.noisy(5000, WIDE[1], seed=1)
    choices = [{}, {"features_per_tree": "fastrf"}, {"features_per_tree": "fastrf", "max_features": "fastrf"}]
    forests = [
        dask_frf.RandomForestClassifier(options.trees, n_jobs=options.threads, random_state=0, **choice)
        for choice in choices
    ]
    times = best_seconds([partial(forest.fit, X, y) for forest in forests], options.rounds)
    print(f"\n| {WIDE[0]:,} x {WIDE[1]:,} | fit, s | speed-up (goal 2x) | accuracy |\n" + "|---" * 4 + "|")
    for choice, forest, seconds in zip(choices, forests, times, strict=True):
        label = ", ".join(f"{name}={value!r}" for name, value in choice.items()) or "default"
        print(f"| {label} | {seconds:.2f} | {times[0] / seconds:.1f}x | {forest.score(*test):.4f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="folder of Parquet files")
    parser.add_argument("names", nargs="*", default=[*SYNTHETIC, *REAL, "wide"], help='tables, and "wide" for the fit')
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(
        "| table | shape | permutation, s | scikit-learn, s | speed-up (goal 10x) "
        "| dropout, s | out-of-bag pass, s | passes (goal 2) |\n" + "|---" * 8 + "|"
    )
    for name in [name for name in options.names if name != "wide"]:
        X, y = table(name, options.data)
        figures = " | ".join(compare(name, X, y, options) for compare in (permutation, dropout))
        print(f"| {name} | {len(X):,} x {X.shape[1]} | {figures} |", flush=True)
    if "wide" in options.names:
        features_per_tree(options)
