"""Time what is over in a moment: small fits, one row's prediction, and a new process with cold and warm caches."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import peers
import tables
from measuring import command_line, header, race, row, run_each, scaled, times

PROGRAM = """
import numpy as np
from {} import RandomForestClassifier
X = np.random.default_rng(0).random((200, 10))
RandomForestClassifier(random_state=0).fit(X, X[:, 0] + X[:, 1] > 1)
"""


def small_fit(name, options):
    """scikit-learn counts at the better of one thread and all. The fit is on 70% of the rows."""
    X, y = tables.real(options.data, name)
    X, (train, test) = tables.as_numbers(X), tables.split(len(y), seed=0)
    entries = (peers.US, options.threads), ("scikit-learn", 1), ("scikit-learn", options.threads)
    models = [peers.forest(library, 200, threads) for library, threads in entries]
    ours, *theirs = race([partial(model.fit, X[train], y[train]) for model in models], rounds=3 * options.rounds)
    scores = (f"{model.score(X[test], y[test]):.4f}" for model in models[:2])
    ratio = f"{times(min(theirs) / ours)} as fast"
    row(f"fit {name}, 200 trees", 1e3 * ours, 1e3 * min(theirs), ratio, "10x", *scores)


def one_row(options):
    X, y = tables.noisy(scaled(20_000, options.scale))
    X_test, y_test = tables.noisy(1_000, seed=1)
    entries = (peers.US, options.threads), ("scikit-learn", 1)
    models = [peers.forest(library, 100, threads).fit(X, y) for library, threads in entries]
    rows = X_test[:100, np.newaxis]

    def one_by_one(model):
        for each in rows:
            model.predict(each)

    ours, theirs = np.divide(race([partial(one_by_one, model) for model in models], rounds=options.rounds), len(rows))
    scores = (f"{model.score(X_test, y_test):.4f}" for model in models)
    row("predict one row, 100 trees", 1e3 * ours, 1e3 * theirs, f"{times(theirs / ours)} as fast", "50x", *scores)


def new_process(module, **environment):
    subprocess.run([sys.executable, "-c", PROGRAM.format(module)], env=os.environ | environment, check=True)


def first_fit(options):
    with tempfile.TemporaryDirectory() as empty:
        (seconds,) = race([partial(new_process, "dask_frf", NUMBA_CACHE_DIR=empty)], rounds=1)
    row("import and first fit, empty Numba cache", 1e3 * seconds, "", f"{seconds:.1f} s", "20 s", "", "")


def warm_start(options):
    calls = [partial(new_process, module) for module in ("dask_frf", "sklearn.ensemble")]
    ours, theirs = race(calls, rounds=options.rounds + 1)
    row(
        "import and small fit, warm caches", 1e3 * ours, 1e3 * theirs, f"{times(ours / theirs)} as long", "1.5x", "", ""
    )


CASES = {name: partial(small_fit, name) for name in ("wine", "glass", "segment")}
CASES |= {case.__name__: case for case in (one_row, first_fit, warm_start)}

if __name__ == "__main__":
    options = command_line(__doc__, CASES, "--threads", "--rounds", "--scale").parse_intermixed_args()
    header("work", "dask-frf, ms", "scikit-learn, ms", "result", "goal", "accuracy", "scikit-learn's")
    sys.exit(run_each(options.names, lambda name: CASES[name](options)))
