"""How often the four measures call useless features important, and how often they find useful ones.

A cell is the share of features or pairs that lie more than two standard errors above zero, or below it where the title
says so. Each seed draws a new table, which is measured once with a classifier and once with a regressor.
"""

from itertools import product

import numpy as np
import pandas as pd
from measuring import command_line, header, row
from scipy.ndimage import gaussian_filter

from dask_frf import RandomForestClassifier, RandomForestRegressor, inspection

METHODS = {  # the measures' family, the forest's parameters, and the measures' options
    "permutation": ("permutation", {"n_estimators": 100}, {}),
    "dropout": ("dropout", {"n_estimators": 400, "features_per_tree": "dropout"}, {}),
    "fixed_share": ("dropout", {"n_estimators": 400, "features_per_tree": 0.5}, {}),
    "unadjusted": ("dropout", {"n_estimators": 400, "features_per_tree": "dropout"}, {"adjusted": False}),
}
STRONG_PAIR, WEAK_PAIR = ("strong pair 1", "strong pair 2"), ("weak pair 1", "weak pair 2")
SIDE, BLOCK, SMOOTHNESS = 240, 40, 4  # in pixels: of the map, of a group, and of the filter that smooths a column


def signal_of(X):
    """Every table has a strong feature, a weak one, and two pairs that matter only by the product of their signs."""
    strong_pair, weak_pair = (np.sign(X[first] * X[second]) for first, second in (STRONG_PAIR, WEAK_PAIR))
    return X["strong"] + 0.4 * X["weak"] + strong_pair + 0.5 * weak_pair


def with_signal(column):
    return pd.DataFrame({name: column() for name in ("strong", "weak", *STRONG_PAIR, *WEAK_PAIR)})


def mixed(random, n_rows):
    X = with_signal(lambda: random.normal(size=n_rows))
    X["weak"] = random.choice([-1, 1], n_rows)
    for k in range(2):
        X[f"useless number {k}"] = random.normal(size=n_rows)
        X[f"useless count {k}"] = random.binomial(2, 0.3, n_rows)
        X[f"useless rare {k}"] = random.random(n_rows) < 0.02
    for n_categories in 6, 200:
        X[f"useless category {n_categories}"] = pd.Categorical(random.integers(n_categories, size=n_rows))
    return X, signal_of(X), None


def discrete(random, n_rows):
    """Trees of these features stop early, unless they hold one of the two continuous ones."""
    X = with_signal(lambda: random.choice([-1, 1], n_rows))
    for k in range(6):
        X[f"useless variant {k}"] = random.binomial(2, 0.3 if k < 2 else 0.01, n_rows)
    for k in range(2):
        X[f"useless number {k}"] = random.normal(size=n_rows)
    return X, signal_of(X), None


def correlated(random, n_rows):
    """The useless features form two sets with a correlation of 0.9 within each."""
    X = with_signal(lambda: random.normal(size=n_rows))
    shared = random.normal(size=(2, n_rows))
    for k in range(8):
        X[f"useless {k}"] = 3 * shared[k % 2] + random.normal(size=n_rows)
    return X, signal_of(X), None


def pixels(random, n_rows, patch):
    """Every column and a part of the noise are smooth within patches of a map. Squares of the map are the groups."""
    north, east = np.divmod(random.choice(SIDE**2, n_rows, replace=False), SIDE)

    def field():
        noise = random.normal(size=(SIDE // patch, patch, SIDE // patch, patch))
        values = gaussian_filter(noise, SMOOTHNESS, mode="wrap", axes=(1, 3)).reshape(SIDE, SIDE)
        return values[north, east] / values.std()

    X = with_signal(field).assign(**{f"useless {k}": field() for k in range(8)})
    return X, signal_of(X) + field(), north // BLOCK * SIDE + east // BLOCK


def separate_groups(random, n_rows):
    return pixels(random, n_rows, BLOCK)


def adjoining_groups(random, n_rows):
    return pixels(random, n_rows, SIDE)


def no_groups(random, n_rows):
    X, signal, _ = pixels(random, n_rows, SIDE)
    return X, signal, None


TABLES = {make.__name__: make for make in (mixed, discrete, correlated, separate_groups, adjoining_groups, no_groups)}


def z_scores(table, method, estimator, seed, n_rows):
    """Return the importances and the interactions of one forest, in standard errors."""
    random = np.random.default_rng(seed)
    X, signal, groups = TABLES[table](random, n_rows)
    y = signal + random.logistic(size=n_rows)
    if estimator is RandomForestClassifier:
        y = y > 0
    family, parameters, options = METHODS[method]
    forest = estimator(**parameters, random_state=seed, n_jobs=1).fit(X, y, groups=groups)
    alone = getattr(inspection, f"{family}_importance")(forest, X, y, groups=groups, **options)
    pairs = getattr(inspection, f"{family}_interactions")(forest, X, y, groups=groups, features=list(X), **options)
    return alone["importance"] / alone["std_error"], pairs["interaction"] / pairs["std_error"]


def rates(alone, pairs):
    """Return the report's columns for one forest."""
    useless = alone.filter(like="useless")
    useless_pairs = pairs[["useless" in first + second for first, second in pairs.index]]
    return {
        "useless feature": (useless > 2).mean(),
        "below zero": (useless < -2).mean(),
        "useless pair": (useless_pairs > 2).mean(),
        "pair below zero": (useless_pairs < -2).mean(),
        "strong feature": alone["strong"] > 2,
        "weak feature": alone["weak"] > 2,
        "strong pair": pairs[STRONG_PAIR] > 2,
        "weak pair": pairs[WEAK_PAIR] > 2,
    }


def report(options):
    runs = list(product([RandomForestClassifier, RandomForestRegressor], range(options.seeds)))
    for number, (method, table) in enumerate(product(options.methods, options.names)):
        shares = pd.DataFrame(rates(*z_scores(table, method, *run, options.rows)) for run in runs).mean()
        if number == 0:
            header("method", "table", *shares.index)
        row(method.replace("_", " "), table.replace("_", " "), *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    parser = command_line(__doc__, TABLES, data=False)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["permutation", "dropout"])
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--seeds", type=int, default=25)
    report(parser.parse_intermixed_args())
