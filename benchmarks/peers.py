"""Our forest and its peers behind one interface, with the same trees, depth, features per node, leaves and threads.

The settings are scikit-learn's defaults: full depth, leaves of one row, a bootstrap, averaged probabilities, no
out-of-bag pass, and for each node the square root of the features, or in regression all of them.
"""

import math
from importlib import import_module

import numpy as np
import pandas as pd

US = "dask-frf"
PEERS = ["oneDAL", "scikit-learn", "YDF"]
_HOMES = {US: "dask_frf", "oneDAL": "sklearnex.ensemble", "scikit-learn": "sklearn.ensemble"}


def forest(library, n_trees, threads, regression=False, random_state=0, **parameters):
    if library == "YDF":
        return YdfForest(n_trees, threads, regression, random_state, **parameters)
    kind = getattr(import_module(_HOMES[library]), "RandomForestRegressor" if regression else "RandomForestClassifier")
    return kind(n_trees, n_jobs=threads, random_state=random_state, **parameters)


def fit(model, *data, **columns):
    """oneDAL hands what it does not support to scikit-learn without a word, so this checks that it ran."""
    model.fit(*data, **columns)
    if type(model).__module__.startswith("sklearnex") and not hasattr(model, "_onedal_estimator"):
        raise RuntimeError("oneDAL fell back to scikit-learn")
    return model


class YdfForest:
    """YDF has no Gini, so it splits classes by entropy. Its public build reports no usage: those hooks are empty."""

    def __init__(self, n_trees, threads, regression, seed):
        self.ydf, self.threads, self.regression = import_module("ydf"), threads, regression
        self.ydf.verbose(0)
        self.settings = {
            "task": self.ydf.Task.REGRESSION if regression else self.ydf.Task.CLASSIFICATION,
            "num_trees": n_trees,
            "num_threads": threads,
            "random_seed": seed,
            "max_depth": -1,
            "min_examples": 1,
            "winner_take_all": False,
            "compute_oob_performances": False,
            "min_vocab_frequency": 1,
            "max_vocab_count": -1,
        }

    def fit(self, X, y):
        self.model = None  # frees the last one first
        # It tries one feature more than it is asked to, and so never fewer than two.
        asked = X.shape[1] if self.regression else max(math.isqrt(X.shape[1]) - 1, 1)
        learner = self.ydf.RandomForestLearner("label", num_candidate_attributes=asked, **self.settings)
        self.model = learner.train(self._columns(X) | {"label": y})
        return self

    def predict(self, X):
        predicted = self.model.predict(self._columns(X), num_threads=self.threads)
        if self.regression:
            return predicted
        classes = np.array(self.model.label_classes(), int)
        return classes[predicted.argmax(axis=1) if predicted.ndim == 2 else np.intp(predicted > 0.5)]

    @staticmethod
    def _columns(X):
        return {name: X[name].to_numpy() for name in X} if isinstance(X, pd.DataFrame) else {"x": X}
