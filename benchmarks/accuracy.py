"""Accuracy or R2 beside scikit-learn's at the same settings, as a mean over shuffled 70/30 splits.

We get each table as it is. scikit-learn gets text as ordinal codes, and missing values as NaN.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.ensemble
import tables

import dask_frf

SYNTHETIC = {"patchwork": partial(tables.patchwork, 480_000), "rare_tail": partial(tables.rare_tail, 500_000)}


def scores(name, folder, n_trees):
    """[split, (ours, scikit-learn's)]. Small tables get more splits, because their scores vary more."""
    X, y = SYNTHETIC[name]() if name in SYNTHETIC else tables.real(folder, name)
    kind = "RandomForestRegressor" if name in tables.REGRESSION else "RandomForestClassifier"
    contestants = (dask_frf, X), (sklearn.ensemble, tables.as_numbers(X))
    found = []
    for seed in range(int(np.clip(100_000 // len(y), 3, 200))):
        train, test = tables.split(len(y), seed)
        found.append(
            [
                getattr(home, kind)(n_trees, n_jobs=-1, random_state=seed)
                .fit(tables.rows(features, train), y[train])
                .score(tables.rows(features, test), y[test])
                for home, features in contestants
            ]
        )
    return np.array(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of Parquet files")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--trees", type=int, default=100)
    options = parser.parse_args()
    print("| table | splits | dask-frf | scikit-learn | difference | its standard error |\n" + "|---" * 6 + "|")
    differences = []
    for name in options.names or [*sorted(path.stem for path in options.data.glob("*.parquet")), *SYNTHETIC]:
        ours, theirs = scores(name, options.data, options.trees).T
        error = (ours - theirs).std(ddof=1) / np.sqrt(len(ours))
        differences.append(ours.mean() - theirs.mean())
        print(
            f"| {name} | {len(ours)} | {ours.mean():.4f} | {theirs.mean():.4f} | {differences[-1]:+.4f} "
            f"| {error:.4f} |",
            flush=True,
        )
    print(f"| mean | | | | {np.mean(differences):+.4f} | |")
