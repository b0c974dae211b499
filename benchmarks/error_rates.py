"""How often the four measures call useless features important, and how often they find useful ones.

A feature or a pair counts as called if it lies more than two standard errors above zero. Each table is measured with a
classifier and a regressor for every seed, and a cell gives the classifier's share and then the regressor's.
"""

from collections import defaultdict

import numpy as np
import pandas as pd
from measuring import command_line, header, row
from scipy.ndimage import gaussian_filter

from dask_frf import RandomForestClassifier, RandomForestRegressor, inspection

# A column's name starts with its part in the target. A proxy has none, but is correlated with a useful column.
USEFUL, PAIRED, PROXY, USELESS = "useful", "paired", "proxy", "useless"
SIDE, BLOCK, SMOOTHNESS = 240, 40, 4  # in pixels: of the map, of a group, and of the filter that smooths a column


def signal_of(X):
    """Every table has a strong feature, a weak one, and two that matter only by the product of their signs."""
    pair = np.sign(X["paired 1"] * X["paired 2"])
    return X["useful strong"] + 0.4 * X["useful weak"] + pair


def with_signal(column):
    return pd.DataFrame({name: column() for name in ("useful strong", "useful weak", "paired 1", "paired 2")})


def mixed(random, n_rows):
    X = with_signal(lambda: random.normal(size=n_rows))
    X["useful weak"] = random.choice([-1, 1], n_rows)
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
    """The useless features form two sets with a correlation of 0.9 within each, which is also the proxy's."""
    X = with_signal(lambda: random.normal(size=n_rows))
    X["proxy"] = 0.9 * X["useful strong"] + np.sqrt(1 - 0.9**2) * random.normal(size=n_rows)
    shared = random.normal(size=(2, n_rows))
    for k in range(7):
        X[f"useless {k}"] = 3 * shared[k % 2] + random.normal(size=n_rows)
    return X, signal_of(X), None


def smooth_in_groups(random, n_rows):
    """Pixels of a map, on which every column and a part of the noise are smooth. Squares of the map are the groups."""
    north, east = np.divmod(random.choice(SIDE**2, n_rows, replace=False), SIDE)

    def field():
        values = gaussian_filter(random.normal(size=(SIDE, SIDE)), SMOOTHNESS, mode="wrap")
        return values[north, east] / values.std()

    X = with_signal(field).assign(**{f"useless {k}": field() for k in range(8)})
    return X, signal_of(X) + field(), north // BLOCK * SIDE + east // BLOCK


def smooth(random, n_rows):
    X, signal, _ = smooth_in_groups(random, n_rows)
    return X, signal, None


TABLES = {make.__name__: make for make in (mixed, discrete, correlated, smooth_in_groups, smooth)}


def z_scores(make, estimator, seed, options):
    """Yield each method's name, with its importances and its interactions in standard errors."""
    random = np.random.default_rng(seed)
    X, signal, groups = make(random, options.rows)
    y = signal + random.logistic(size=options.rows)
    if estimator is RandomForestClassifier:
        y = y > 0
    methods = {
        "permutation": estimator(options.trees // 4),
        "dropout": estimator(options.trees, features_per_tree=options.features_per_tree or "dropout"),
    }
    for method, forest in methods.items():
        forest.set_params(random_state=seed, n_jobs=1).fit(X, y, groups=groups)
        alone = getattr(inspection, f"{method}_importance")(forest, X, y, groups=groups)
        pairs = getattr(inspection, f"{method}_interactions")(forest, X, y, groups=groups, features=list(X))
        yield method, alone["importance"] / alone["std_error"], pairs["interaction"] / pairs["std_error"]


def calls(alone, pairs):
    """Return, for each column of the report, whether each of its features or pairs was called."""
    with_useless = np.array([any(name.startswith(USELESS) for name in pair) for pair in pairs.index])
    return {
        "useless feature": alone.filter(like=USELESS) > 2,
        "pair with a useless feature": pairs[with_useless] > 2,
        "strong or paired feature": alone.filter(regex=f"{USEFUL} strong|{PAIRED}") > 2,
        "weak feature": alone.filter(like=f"{USEFUL} weak") > 2,
        "true pair": pairs[[("paired 1", "paired 2")]] > 2,
        "proxy": alone.filter(like=PROXY) > 2,
    }


def report(options):
    for number, name in enumerate(options.names):
        called = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
        for estimator in RandomForestClassifier, RandomForestRegressor:
            for seed in range(options.seeds):
                for method, alone, pairs in z_scores(TABLES[name], estimator, seed, options):
                    for title, found in calls(alone, pairs).items():
                        called[method][title][estimator].extend(found)
        if number == 0:
            header("table", "method", *called["dropout"])
        for method, columns in called.items():
            cells = (" / ".join(f"{np.mean(each):.0%}" for each in both.values() if each) for both in columns.values())
            row(name.replace("_", " "), method, *cells)


if __name__ == "__main__":
    parser = command_line(__doc__, TABLES, data=False)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--trees", type=int, default=400, help="for dropout; permutation gets a quarter as many")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--features-per-tree", type=int, help="a fixed count for dropout, in place of 'dropout'")
    report(parser.parse_intermixed_args())
