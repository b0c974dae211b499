"""Time each feature and each interface, small and large, beside its nearest peer and beside our own plain fit.

The peer is oneDAL where that has the feature, and else the nearest library that does. The plain fit has the same
trees, on a float32 array of 18 columns and two classes with as many rows. A cliff shows as a large multiple of it.
For sparse input the plain fit is on the same values in a dense array, and for genotypes on a hundredth of the
columns. Commands are timed as whole processes. Importances are in inspection.py, and SHAP in shap_speed.py.
"""

import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import peers
import scipy.sparse
import tables
from measuring import command_line, header, race, row, run_each, scaled, shape, times

import dask_frf

SIZES = {"small": (2_000, 50), "large": (200_000, 8)}  # rows and trees
PATIENCE = 1  # seconds
QUANTILES = [0.05, 0.5, 0.95]
PEER_TRAINS = """
import pickle, sys, pandas, sklearn.ensemble
X = pandas.read_csv(sys.argv[1])
y = X.pop("y")
forest = sklearn.ensemble.RandomForestClassifier(int(sys.argv[3]), n_jobs=int(sys.argv[4])).fit(X, y)
with open(sys.argv[2], "wb") as file:
    pickle.dump(forest, file)
"""
PEER_PREDICTS = """
import sys, pandas
X = pandas.read_csv(sys.argv[2]).drop(columns="y")
pandas.Series(pandas.read_pickle(sys.argv[1]).predict(X)).to_csv(sys.argv[3], index=False)
"""
PEER_CONVERTS = "import sys, pandas; pandas.read_csv(sys.argv[1], engine='pyarrow').to_parquet(sys.argv[2])"


class Contest(NamedTuple):
    label: str
    X: object  # for its shape
    ours: object
    peer: str
    theirs: object
    plain: object = None  # if not the usual plain fit


class Bench:
    """The plain table at one size. Each case makes contests from it, which run in the order given."""

    def __init__(self, size, folder, options):
        n_rows, self.n_trees = SIZES[size]
        self.n_rows, self.folder, self.threads = scaled(n_rows, options.scale), folder, options.threads
        self.X, self.y = tables.noisy(self.n_rows)
        self.random = np.random.default_rng(1)

    def forest(self, library=peers.US, **parameters):
        return peers.forest(library, self.n_trees, self.threads, **parameters)

    def fits(self, label, peer, X=None, y=None, columns=None, **parameters):
        X, y = self.X if X is None else X, self.y if y is None else y
        ours, theirs = (self.forest(library, **parameters) for library in (peers.US, peer))
        ours, theirs = (partial(peers.fit, model, X, y, **columns or {}) for model in (ours, theirs))
        return Contest(f"fit, {label}", X, ours, peer, theirs)

    def interface(self, label, peer, X, y, convert, finish=lambda result: result):
        """Fit and predict. The peer's time includes `convert`, which makes what it can take."""
        ours, theirs = self.forest(), self.forest(peer)
        yield Contest(f"fit, {label}", X, partial(ours.fit, X, y), peer, lambda: peers.fit(theirs, convert(X), y))
        yield Contest(f"predict, {label}", X, lambda: finish(ours.predict(X)), peer, lambda: theirs.predict(convert(X)))


def option(peer, **parameters):
    label = ", ".join(f"{name}={value!r}" for name, value in parameters.items())
    return lambda bench: [bench.fits(label, peer, **parameters)]


def regression(bench):
    yield bench.fits("regression", "oneDAL", *tables.noisy(bench.n_rows, regression=True), regression=True)


def weights(bench):
    yield bench.fits("weights", "scikit-learn", columns={"sample_weight": bench.random.exponential(size=bench.n_rows)})


def class_weights(bench):
    rare = bench.y * (bench.random.random(bench.n_rows) < 0.2)
    for kind in "balanced", "balanced_subsample":
        yield bench.fits(f"class_weight={kind!r}", "scikit-learn", y=rare, class_weight=kind)


def groups(bench):
    ours = partial(bench.forest().fit, bench.X, bench.y, groups=np.arange(bench.n_rows) // 10)
    yield bench.fits("groups of 10 rows", "oneDAL")._replace(ours=ours, peer="oneDAL, without groups")


def missing(bench):
    yield bench.fits("10% missing", "scikit-learn", np.where(bench.random.random(bench.X.shape) < 0.1, np.nan, bench.X))


def categories(bench):
    for n_levels in 10, 200:  # with 1,000, YDF alone would take minutes
        yield bench.fits(f"6 text columns of {n_levels:,} levels", "YDF", tables.with_text(bench.X, n_levels))


def many_classes(bench):
    yield bench.fits("100 classes", "oneDAL", *tables.many_classes(bench.n_rows, n_features=18))


def genotypes(bench):
    """5,000 x 500,000 when large. The peer's float32 copy takes 10 GB, and oneDAL would need twice that."""
    n_rows = max(bench.n_rows // 40, 200)
    X = bench.random.integers(0, 3, (n_rows, 100 * n_rows), np.int8)
    y = X[:, :5].sum(axis=1) > 5
    plain = partial(bench.forest().fit, X[:, :n_rows].copy(), y)
    yield bench.fits("int8 genotypes", "scikit-learn", X, y)._replace(plain=plain)


def quantiles(bench):
    from quantile_forest import RandomForestQuantileRegressor

    X, y = tables.noisy(bench.n_rows, regression=True)
    shared = {"max_features": "sqrt", "min_samples_leaf": 5}
    ours = bench.forest(regression=True, **shared)
    theirs = RandomForestQuantileRegressor(bench.n_trees, n_jobs=bench.threads, random_state=0, **shared)
    yield Contest("fit, for quantiles", X, partial(ours.fit, X, y), "quantile-forest", partial(theirs.fit, X, y))
    ours, theirs = partial(ours.predict_quantiles, X, QUANTILES), partial(theirs.predict, X, QUANTILES)
    yield Contest("predict_quantiles", X, ours, "quantile-forest", theirs)


def fitted(bench):
    """What one does with a fitted forest."""
    X, peer, model, pickled = bench.X, "scikit-learn", bench.folder / "model.frf", bench.folder / "model.pickle"
    ours, theirs = (bench.forest(library).fit(X, bench.y) for library in (peers.US, peer))
    for method in "predict_proba", "apply":
        yield Contest(method, X, partial(getattr(ours, method), X), peer, partial(getattr(theirs, method), X))
    yield Contest("save", X, partial(ours.save, model), "pickle", lambda: pickled.write_bytes(pickle.dumps(theirs)))
    yield Contest("load", X, partial(dask_frf.load, model), "pickle", lambda: pickle.loads(pickled.read_bytes()))


def numpy_array(bench):
    return bench.interface("NumPy", "oneDAL", bench.X, bench.y, np.asarray)


def pandas_text(bench):
    return bench.interface("pandas with text", "oneDAL", tables.with_text(bench.X, 30), bench.y, tables.as_numbers)


def dask_array(bench):
    da.from_array(bench.X, (bench.n_rows // 4, -1)).to_zarr(bench.folder / "X.zarr")
    X = da.from_zarr(bench.folder / "X.zarr")
    return bench.interface("Dask array from Zarr", "oneDAL", X, bench.y, np.asarray, finish=np.asarray)


def dask_frame(bench):
    path, frame = bench.folder / "X.parquet", tables.with_text(bench.X, 30)
    frame.to_parquet(path, row_group_size=bench.n_rows // 4)
    X = dd.read_parquet(path, split_row_groups=True)
    contests = bench.interface(
        "Dask frame with text, from Parquet", "oneDAL", X, bench.y, lambda X: tables.as_numbers(X.compute()), da.compute
    )
    return (contest._replace(X=frame) for contest in contests)


def sparse(bench):
    size = max(bench.n_rows // 5, 500), 5_000
    X = scipy.sparse.random_array(size, density=0.01, format="csr", rng=0, dtype=np.float32)
    y = X[:, :50].sum(axis=1) > 0.2
    plain = partial(bench.forest().fit, X.toarray(), y)
    return (
        contest._replace(plain=plain) for contest in bench.interface("sparse, 1%", "scikit-learn", X, y, lambda X: X)
    )


def python(*arguments):
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def commands(bench):
    table, model, pickled, output = (bench.folder / name for name in ("in.csv", "model.frf", "model.pickle", "out.csv"))
    tables.as_frame(bench.X).assign(y=bench.y).to_csv(table, index=False)
    peer, shared = "pandas and scikit-learn", ("--threads", bench.threads, "--quiet")

    def contest(command, ours, peer, theirs):
        return Contest(
            f"`dask-frf {command}`, CSV", bench.X, python("-m", "dask_frf", command, *ours), peer, python("-c", *theirs)
        )

    train = table, "--target", "y", "--model", model, "--trees", bench.n_trees, "--no-oob", *shared
    yield contest("train", train, peer, (PEER_TRAINS, table, pickled, bench.n_trees, bench.threads))
    yield contest(
        "predict",
        (model, table, "--output", output, *shared),
        peer,
        (PEER_PREDICTS, pickled, table, bench.folder / "peer.csv"),
    )
    yield contest(
        "convert",
        (table, bench.folder / "out.zarr", *shared),
        "pandas, to Parquet",
        (PEER_CONVERTS, table, bench.folder / "out.parquet"),
    )


CASES = {
    "entropy": option("scikit-learn", criterion="entropy"),
    "out_of_bag": option("oneDAL", oob_score=True),
    "max_leaf_nodes": option("oneDAL", max_leaf_nodes=64),
    "max_depth": option("oneDAL", max_depth=8),
    "min_samples_leaf": option("oneDAL", min_samples_leaf=20),
} | {
    case.__name__: case
    for case in (
        *(regression, weights, class_weights, groups, missing, categories, many_classes, quantiles, fitted),
        *(numpy_array, pandas_text, dask_array, dask_frame, sparse, commands, genotypes),
    )
}


def measure(name, options):
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(size, Path(folder), options)
            for contest in CASES[name](bench):
                plain = contest.plain or partial(bench.forest().fit, bench.X, bench.y)
                ours, plain, theirs = race([contest.ours, plain], [contest.theirs], options.rounds, PATIENCE)
                row(
                    *(contest.label, shape(contest.X), bench.n_trees, ours),
                    *(contest.peer, theirs, times(theirs / ours), plain, times(ours / plain)),
                )


if __name__ == "__main__":
    parser = command_line(__doc__, CASES, "--threads", "--rounds", "--scale", data=False)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.set_defaults(rounds=2)
    options = parser.parse_intermixed_args()
    header(
        "work", "shape", "trees", "dask-frf, s", "peer", "peer's, s", "speed-up (goal 1x)", "plain fit, s", "multiple"
    )
    sys.exit(run_each(options.names, partial(measure, options=options)))
