"""Time the importances, and a fit with `features_per_tree="fastrf"`, each beside what it is to be compared with.

Runs alternate, and the best of each is shown. The first round also warms up.
"""

from functools import partial

import numpy as np
import peers
import sklearn.inspection
import tables
from measuring import command_line, header, race, row, scaled, shape, times

from dask_frf.evaluation.out_of_bag import out_of_bag_votes
from dask_frf.evaluation.score import score_block
from dask_frf.inspection import dropout_importance, permutation_importance
from dask_frf.prediction.predictor import Predictor

SYNTHETIC = {"noisy": (100_000, 18), "noisy_100": (50_000, 100)}
REAL = ["letter", "adult", "covertype_part", "california"]
PATIENCE = 5  # seconds
WIDE = 24_000, 2_400


def table(name, options):
    if name in SYNTHETIC:
        n_rows, n_features = SYNTHETIC[name]
        return tables.noisy(scaled(n_rows, options.scale), n_features)
    X, y = tables.real(options.data, name)
    kept = np.sort(np.random.default_rng(0).permutation(len(y))[: scaled(len(y), options.scale)])
    X, y = X.iloc[kept], y[kept]
    return tables.as_numbers(X), y if name in tables.REGRESSION else np.unique(y, return_inverse=True)[1]


def fitted(library, name, X, y, options, **parameters):
    return peers.forest(library, options.trees, options.threads, name in tables.REGRESSION, **parameters).fit(X, y)


def out_of_bag_pass(forest, X, y):
    """From the table as the user has it to the out-of-bag score: bin, vote and score, and nothing else."""
    source, limits = Predictor.of(forest).read(X, {"y": y})
    trees, sampler = forest.forest_.trees, forest.forest_.sampler

    def score(block, first):
        votes = out_of_bag_votes(trees, sampler, trees.bin_mapper.bin_block(block, first), limits.window)
        return score_block(trees, votes, block, all_metrics=False)

    return source.runner.compute(source.map("out-of-bag", score))


def permutation(name, X, y, options):
    """scikit-learn's function on its own forest, which predicts on as many threads as ours."""
    ours, peer = (fitted(library, name, X, y, options) for library in (peers.US, "scikit-learn"))
    calls = (
        partial(permutation_importance, ours, X, y),
        partial(sklearn.inspection.permutation_importance, peer, X, y, n_repeats=1, random_state=0),
    )
    ours, peer = race(calls[:1], calls[1:], options.rounds, PATIENCE)
    return ours, peer, times(peer / ours)


def dropout(name, X, y, options):
    forest = fitted(peers.US, name, X, y, options, features_per_tree="dropout")
    calls = [partial(call, forest, X, y) for call in (dropout_importance, out_of_bag_pass)]
    ours, one_pass = race(calls, rounds=options.rounds)
    return ours, one_pass, ours / one_pass


def features_per_tree(options):
    X, y = tables.noisy(scaled(WIDE[0], options.scale), WIDE[1])
    test = tables.noisy(5000, WIDE[1], seed=1)
    choices = [{}, {"features_per_tree": "fastrf"}, {"features_per_tree": "fastrf", "max_features": "fastrf"}]
    forests = [peers.forest(peers.US, options.trees, options.threads, **choice) for choice in choices]
    taken = race([partial(forest.fit, X, y) for forest in forests], rounds=options.rounds)
    header(shape(X), "fit, s", "speed-up (goal 2x)", "accuracy")
    for choice, forest, seconds in zip(choices, forests, taken, strict=True):
        label = ", ".join(f"{name}={value!r}" for name, value in choice.items()) or "default"
        row(label, seconds, times(taken[0] / seconds), f"{forest.score(*test):.4f}")


if __name__ == "__main__":
    parser = command_line(__doc__, [*SYNTHETIC, *REAL, "wide"], "--threads", "--rounds", "--scale")
    parser.add_argument("--trees", type=int, default=100)
    options = parser.parse_intermixed_args()
    header(
        *("table", "shape", "permutation, s", "scikit-learn, s", "speed-up (goal 10x)"),
        *("dropout, s", "out-of-bag pass, s", "passes (goal 2)"),
    )
    for name in [name for name in options.names if name != "wide"]:
        X, y = table(name, options)
        row(name, shape(X), *permutation(name, X, y, options), *dropout(name, X, y, options))
    if "wide" in options.names:
        features_per_tree(options)
