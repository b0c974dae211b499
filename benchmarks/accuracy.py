"""Accuracy or R2 beside scikit-learn's at the same settings, as a mean over shuffled 70/30 splits.

We get each table as it is. scikit-learn gets text as ordinal codes, and missing values as NaN.
"""

from functools import partial

import numpy as np
import peers
import tables
from measuring import command_line, header, row

SYNTHETIC = {"patchwork": partial(tables.patchwork, 480_000), "rare_tail": partial(tables.rare_tail, 500_000)}


def scores(name, folder, n_trees):
    """[split, (ours, scikit-learn's)]. Small tables get more splits, because their scores vary more."""
    X, y = SYNTHETIC[name]() if name in SYNTHETIC else tables.real(folder, name)
    contestants = (peers.US, X), ("scikit-learn", tables.as_numbers(X))
    found = []
    for seed in range(int(np.clip(100_000 // len(y), 3, 200))):
        train, test = tables.split(len(y), seed)
        found.append(
            [
                peers.forest(library, n_trees, -1, name in tables.REGRESSION, seed)
                .fit(tables.rows(features, train), y[train])
                .score(tables.rows(features, test), y[test])
                for library, features in contestants
            ]
        )
    return np.array(found)


if __name__ == "__main__":
    parser = command_line(__doc__, [*tables.REAL, *SYNTHETIC])
    parser.add_argument("--trees", type=int, default=100)
    options = parser.parse_intermixed_args()
    header("table", "splits", "dask-frf", "scikit-learn", "difference", "its standard error")
    differences = []
    for name in options.names:
        ours, theirs = scores(name, options.data, options.trees).T
        error = (ours - theirs).std(ddof=1) / np.sqrt(len(ours))
        differences.append(ours.mean() - theirs.mean())
        row(name, len(ours), f"{ours.mean():.4f}", f"{theirs.mean():.4f}", f"{differences[-1]:+.4f}", f"{error:.4f}")
    row("mean", "", "", "", f"{np.mean(differences):+.4f}", "")
