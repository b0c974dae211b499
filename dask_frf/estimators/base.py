"""What the classifier and the regressor share, which is nearly everything."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from dask_frf.estimators.parameters import CONSTRAINTS, budget_in_bytes, settings_from
from dask_frf.model.forest import Forest
from dask_frf.prediction.metrics import Tally
from dask_frf.prediction.predict import Finish, best, predict
from dask_frf.prediction.scoring import tally_table
from dask_frf.prediction.votes import Allowance, allowance
from dask_frf.runtime.budget import resources
from dask_frf.runtime.runner import current_runner
from dask_frf.table.containers import BLOCK_BYTES, as_table, familiar, is_lazy
from dask_frf.table.table import Table
from dask_frf.training.fit import fit_forest


class BaseForest(BaseEstimator):
    _parameter_constraints = CONSTRAINTS

    n_jobs: int | None
    verbose: int
    memory_budget: Any
    categorical_features: Any

    def _keep(self, parameters: dict[str, Any]) -> None:
        for name, value in parameters.items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest, on the current Dask client or else on threads.

        Parameters
        ----------
        X : NumPy, Dask or Zarr array, or pandas or Dask DataFrame, of shape (n_rows, n_features)
            May have missing values, and text or categorical columns.
        y : column of shape (n_rows,), or the name of a column of X
        sample_weight : column of shape (n_rows,), or the name of a column of X, optional
        """
        self._validate_params()
        settings = settings_from(self.get_params(deep=False))
        runner = current_runner(self.n_jobs, bool(self.verbose))
        available = resources(runner, budget_in_bytes(self.memory_budget))
        table = as_table(
            X,
            self._outcomes(y, sample_weight),
            runner,
            classifies=is_classifier(self),
            categorical=self.categorical_features,
            block_bytes=min(BLOCK_BYTES, max(available.budget // (8 * runner.threads), 1)),
        )
        forest, out_of_bag = fit_forest(table, settings, runner, available)
        self._adopt(forest, out_of_bag and out_of_bag.tally)
        if out_of_bag and out_of_bag.tally.n_rows < forest.n_rows:
            warnings.warn(
                f"Some inputs do not have OOB scores: {forest.n_rows - out_of_bag.tally.n_rows:,} of "
                f"{forest.n_rows:,} rows were in every tree's bag, and are left out. More trees would cover them.",
                stacklevel=2,
            )
        return self

    def _outcomes(self, y: Any, sample_weight: Any) -> dict[str, Any]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = y if isinstance(y, str) else familiar(y)
        if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected. Give y the shape (n_samples,)."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return {"y": y, "sample_weight": sample_weight}

    def _adopt(self, forest: Forest, out_of_bag: Tally | None) -> None:
        """Become a fitted estimator, with nothing left of an earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        schema = forest.encoding.schema
        self.forest_, self.seed_, self._out_of_bag = forest, forest.draws.seed, out_of_bag
        self.n_features_in_, self.n_outputs_ = schema.n_features, 1
        self.is_categorical_ = np.isin(np.arange(schema.n_features), schema.categorical)
        if schema.names:
            self.feature_names_in_ = np.array(schema.names, object)
        if forest.encoding.classes is not None:
            self.classes_, self.n_classes_ = forest.encoding.classes, forest.encoding.n_classes
        if out_of_bag:
            self.oob_score_ = out_of_bag.score

    def _read(self, X: Any, parts: dict[str, Any]) -> tuple[Table, Allowance]:
        """A table with the forest's features, and how much of it one task may take."""
        check_is_fitted(self)
        X, trees = familiar(X), self.forest_.trees
        runner = current_runner(self.n_jobs, bool(self.verbose))
        runner = runner if is_lazy(X) else runner.local
        allowed = allowance(trees, resources(runner, budget_in_bytes(self.memory_budget)))
        schema = trees.encoding.schema
        block_bytes = min(2 * BLOCK_BYTES, allowed.rows * schema.n_features)
        table = as_table(X, parts, runner, classifies=is_classifier(self), schema=schema, block_bytes=block_bytes)
        return table, allowed

    def _predict(self, X: Any, finish: Finish) -> Any:
        table, allowed = self._read(X, {})
        return predict(self.forest_.trees, table, finish, allowed)

    def predict(self, X: Any) -> Any:
        """Predict for each row: a lazy Dask array with X's row chunks for Dask or Zarr input, else a NumPy array."""
        return self._predict(X, best)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier and R2 for a regressor, in one pass. `y` may name a column of X."""
        table, allowed = self._read(X, self._outcomes(y, sample_weight))
        return tally_table(self.forest_.trees, table, allowed, ranking=False).score

    def save(self, path: Any, storage_options: dict[str, Any] | None = None) -> None:
        """Write the model to a folder or fsspec URL, for `dask_frf.load`. Only a model is ever replaced."""
        from dask_frf.estimators.saving import save

        check_is_fitted(self)
        save(self, path, storage_options)
