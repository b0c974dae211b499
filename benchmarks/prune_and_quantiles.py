"""What pruning does to size and score, and how prediction intervals compare with the quantile-forest package's."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import header, row
from sklearn.metrics import mean_pinball_loss
from tables import REGRESSION, as_numbers, noisy, real, rows, split

from dask_frf import RandomForestClassifier, RandomForestRegressor

QUANTILES = [0.05, 0.5, 0.95]
PRUNING = "table", "full", "pruned", "times smaller", "size"


def splits(X, y, n_splits):
    for seed in range(n_splits):
        yield seed, *((rows(X, part), y[part]) for part in split(len(y), seed))


def show(title, results):
    row(title, *(f"{mean:.4f}" for mean in pd.DataFrame(results).mean()))


def pruning(forest, train, test, scoring):
    pruned = forest.fit(*train).prune(*train, scoring=scoring)
    smaller = forest.forest_.nbytes / pruned.forest_.nbytes
    return forest.score(*test), pruned.score(*test), smaller, pruned.min_samples_split


def intervals(predicted, y):
    losses = [mean_pinball_loss(y, column, alpha=q) for q, column in zip(QUANTILES, predicted.T, strict=True)]
    covered = (predicted[:, 0] <= y) & (y <= predicted[:, -1])
    return covered.mean(), np.mean(losses)


def prune_real(options):
    header(*PRUNING)
    for name in options.tables or sorted(path.stem for path in options.data.glob("*.parquet")):
        kind, scoring = (
            (RandomForestRegressor, None) if name in REGRESSION else (RandomForestClassifier, options.scoring)
        )
        parts = splits(*real(options.data, name), options.splits)
        show(name, [pruning(kind(options.trees, random_state=seed), *data, scoring) for seed, *data in parts])


def prune_noisy(options):
    header(*PRUNING)
    forest = RandomForestClassifier(options.trees, random_state=0)
    show("noisy", [pruning(forest, noisy(1_000_000), noisy(200_000, seed=1), options.scoring)])


def quantiles(options):
    from quantile_forest import RandomForestQuantileRegressor

    header("table", "our coverage", "our pinball", "their coverage", "their pinball")
    for name in options.tables or sorted(REGRESSION):
        X, y = real(options.data, name)
        for leaf in options.leaves:
            results = []
            for seed, train, (X_test, y_test) in splits(as_numbers(X, missing=-1), y, options.splits):
                shared = {"n_estimators": options.trees, "min_samples_leaf": leaf, "random_state": seed, "n_jobs": -1}
                ours = RandomForestRegressor(**shared).fit(*train).predict_quantiles(X_test, QUANTILES)
                theirs = RandomForestQuantileRegressor(**shared).fit(*train).predict(X_test, QUANTILES)
                results.append(intervals(ours, y_test) + intervals(theirs, y_test))
            show(f"{name}, leaves of {leaf}", results)


if __name__ == "__main__":
    parts = {"prune": prune_real, "noisy": prune_noisy, "quantiles": quantiles}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, nargs="?", default=Path("data"), help="a folder of Parquet files")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--trees", type=int, default=200)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--leaves", type=int, nargs="+", default=[1, 20], help="least rows, for the quantiles")
    parser.add_argument("--scoring", help="for classifiers")
    options = parser.parse_args()
    parts[options.part](options)
