"""Time `fit` and batch `predict` beside oneDAL, scikit-learn and YDF, on the same float32 arrays.

In each row both sides have the same trees and settings (see peers.py). The slow peers get fewer trees than oneDAL,
and we run again with as few. Runs take turns and the best counts, but a peer's long fit is not repeated.
The score is accuracy or R2 on held-out rows. A saved model holds all bin edges, which weigh most with few trees.
"""

import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import peers
import speed_chart
import tables
from measuring import command_line, header, race, row, run_each, scaled, shape, times
from sklearn.metrics import accuracy_score, r2_score

PATIENCE = 3  # seconds
TEST_ROWS = 100_000


class Work(NamedTuple):
    trees: int  # beside oneDAL
    few_trees: int  # beside the slow peers
    make: object = None  # from a number of rows; without it, the table is in DATA
    n_rows: int = 0


TUNED = {
    "letter": Work(100, 100),
    "adult": Work(100, 50),
    "shuttle": Work(100, 50),
    "covertype_part": Work(50, 10),
    "flights": Work(30, 4),
    "fashion_mnist": Work(30, 4),
    "california": Work(100, 20),
    "diamonds": Work(100, 20),
    "patchwork": Work(10, 2, tables.patchwork, 480_000),
    "wide": Work(20, 4, partial(tables.noisy, n_features=2_400), 24_000),
    "broad": Work(8, 2, partial(tables.noisy, n_features=175), 326_000),
    "regression": Work(4, 2, partial(tables.noisy, regression=True), 1_000_000),
    "many_classes": Work(4, 2, tables.many_classes, 919_000),
    "tall": Work(8, 2, tables.noisy, 5_000_000),
}
# Never tune on these: they show whether a gain carries over.
UNTUNED = {
    "clusters": Work(20, 2, tables.clusters, 150_000),
    "friedman": Work(10, 2, tables.friedman, 200_000),
    "counts": Work(20, 4, tables.counts, 60_000),
    "weather": Work(100, 20, tables.weather, 18_000),
}
WORK = TUNED | UNTUNED
GROUPS = {"tuned on": TUNED, "not tuned on": UNTUNED}


class Result(NamedTuple):
    table: str
    peer: str
    fit: float  # times as fast as the peer
    predict: float
    score: float  # less the peer's
    smaller: float | None  # times, than the peer's pickle


def train_and_test(name, options):
    work = WORK[name]
    if work.make:
        n_rows = scaled(work.n_rows, options.scale)
        X, y = work.make(n_rows + min(n_rows, TEST_ROWS))
        return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
    X, y = tables.real(options.data, name)
    X = tables.as_numbers(X, missing=-999)  # oneDAL would hand NaN to scikit-learn
    y = y.astype(np.float32) if name in tables.REGRESSION else np.unique(y, return_inverse=True)[1]
    train, test = (part[: scaled(len(part), options.scale)] for part in tables.split(len(y), seed=0))
    return X[train], y[train], X[test], y[test]


def megabytes(ours, theirs):
    """Of our saved model and of the peer's pickle."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as file:
        ours.save(f"{folder}/model.frf")
        pickle.dump(theirs, file, protocol=5)
        return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6, file.tell() / 1e6


def compare(name, data, n_trees, rivals, options):
    X, y, X_test, y_test = data
    regression = y.dtype.kind == "f"
    models = [peers.forest(library, n_trees, options.threads, regression) for library in (peers.US, *rivals)]
    fits = [partial(peers.fit, model, X, y) for model in models]
    fit = race(fits[:1], fits[1:], options.rounds, PATIENCE)
    # Scoring comes first, so that nobody's first prediction, which may build something, is timed.
    score = [(r2_score if regression else accuracy_score)(y_test, model.predict(X_test)) for model in models]
    predicts = [partial(model.predict, X_test) for model in models]
    predict = race(predicts[:1], predicts[1:], 2 * options.rounds, PATIENCE / 3)
    for k, peer in enumerate(rivals, 1):
        sizes = megabytes(models[0], models[k]) if peer == "scikit-learn" else None
        smaller = sizes and sizes[1] / sizes[0]
        result = Result(name, peer, fit[k] / fit[0], predict[k] / predict[0], score[0] - score[k], smaller)
        row(
            *(name, shape(X), peer, n_trees),
            *(fit[0], fit[k], times(result.fit)),
            *(predict[0], predict[k], times(result.predict)),
            *(f"{score[0]:.4f}", f"{score[k]:.4f}"),
            *((*sizes, times(smaller)) if sizes else [""] * 3),
        )
        yield result


def summarise(results):
    header(
        *("tables", "count", "peer", "fit, geometric mean", "least", "predict, geometric mean", "least"),
        *("mean score less the peer's", "smaller, geometric mean", "least"),
    )
    for title, group in GROUPS.items():
        for peer in peers.PEERS:
            if found := [result for result in results if result.table in group and result.peer == peer]:
                _, _, fit, predict, score, smaller = zip(*found, strict=True)
                sizes = mean_and_least(smaller) if all(smaller) else ("", "")
                row(
                    title,
                    len(found),
                    peer,
                    *mean_and_least(fit),
                    *mean_and_least(predict),
                    f"{np.mean(score):+.4f}",
                    *sizes,
                )


def mean_and_least(ratios):
    return times(geometric_mean(ratios)), times(min(ratios))


def main():
    parser = command_line(__doc__, WORK, "--threads", "--rounds", "--scale")
    parser.add_argument("--peers", nargs="+", choices=peers.PEERS, default=peers.PEERS)
    parser.add_argument("--chart", type=Path, help="where to draw the speed-ups, such as speed.png")
    options, results = parser.parse_intermixed_args(), []

    def measure(name):
        data, heats = train_and_test(name, options), {}
        for peer in options.peers:
            heats.setdefault(WORK[name].trees if peer == "oneDAL" else WORK[name].few_trees, []).append(peer)
        for n_trees, rivals in heats.items():
            results.extend(compare(name, data, n_trees, rivals, options))

    header(
        *("table", "shape", "peer", "trees", "fit, s", "peer's", "speed-up", "predict, s", "peer's", "speed-up"),
        *("score", "peer's", "saved, MB", "peer's pickle", "smaller"),
    )
    status = run_each(options.names, measure)
    summarise(results)
    if options.chart and results:
        speed_chart.draw(results, UNTUNED, options.chart)
    return status


if __name__ == "__main__":
    sys.exit(main())
