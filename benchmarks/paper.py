"""Tables 4 and 5 of "A Fast Parallel Random Forest Algorithm Based on Spark", over repeated 70/30 splits.

Every forest has 200 trees. Precision, recall and F1 are means over the classes. scikit-learn gets text
as ordinal codes.
"""

import numpy as np
import sklearn.ensemble
import tables
from measuring import command_line, header, row
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

import dask_frf
from dask_frf.cli.train import PRESETS

PRINTED = {  # accuracy, precision, recall, F1
    "wine": (0.9815, 0.9833, 0.9825, 0.9824),
    "glass": (0.7538, 0.8559, 0.6846, 0.7058),
    "segment": (0.9547, 0.9563, 0.9543, 0.9533),  # its "Image"
    "ionosphere": (0.9057, 0.9095, 0.8642, 0.8769),
    "letter": (0.9532, 0.9542, 0.9531, 0.9532),
    "optdigits": (0.9564, 0.9569, 0.9564, 0.9564),  # its "Optical"
    "adult": (0.8688, 0.8207, 0.7792, 0.7962),
}


def figures(forest, X, y, seed):
    train, test = tables.split(len(y), seed)
    predicted = forest.set_params(random_state=seed).fit(tables.rows(X, train), y[train]).predict(tables.rows(X, test))
    macro = precision_recall_fscore_support(y[test], predicted, average="macro", zero_division=0)
    return accuracy_score(y[test], predicted), *macro[:3]


if __name__ == "__main__":
    options = command_line(__doc__, PRINTED).parse_intermixed_args()
    header("table", "splits", "measure", "the paper", "our default", "`--preset paper`", "scikit-learn")
    for name in options.names:
        X, y = tables.real(options.data, name)
        seeds = range(int(np.clip(60_000 // len(y), 5, 50)))
        contestants = [
            (dask_frf.RandomForestClassifier(200), X),
            (dask_frf.RandomForestClassifier(**PRESETS["paper"]), X),
            (sklearn.ensemble.RandomForestClassifier(200, n_jobs=-1), tables.as_numbers(X)),
        ]
        means = [np.mean([figures(*contestant, y, seed) for seed in seeds], axis=0) for contestant in contestants]
        for k, measure in enumerate(["accuracy", "precision", "recall", "F1"]):
            values = (f"{column[k]:.4f}" for column in (PRINTED[name], *means))
            row("" if k else name, "" if k else len(seeds), measure, *values)
