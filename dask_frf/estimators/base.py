"""What the classifier and the regressor share, which is nearly everything."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from dask_frf.estimators.parameters import budget_in_bytes, settings_from
from dask_frf.kernels.records import Array
from dask_frf.model.forest import Forest
from dask_frf.prediction.evaluation import Evaluation, evaluation_of
from dask_frf.prediction.out_of_bag import OutOfBag
from dask_frf.prediction.predict import NO_BLOCK, Finish, best, predict
from dask_frf.prediction.scoring import tally_table
from dask_frf.prediction.training_rows import TrainingRows, lazy_out_of_bag_votes, sampling_index
from dask_frf.prediction.votes import Allowance, allowance
from dask_frf.runtime.budget import Resources, resources
from dask_frf.runtime.runner import Runner, current_runner
from dask_frf.table.containers import BLOCK_BYTES, as_table, familiar, is_lazy
from dask_frf.table.table import Table
from dask_frf.training.fit import fit_forest


class BaseForest(BaseEstimator):
    n_estimators: int
    oob_score: Any
    n_jobs: int | None
    verbose: int
    warm_start: bool
    memory_budget: Any
    categorical_features: Any
    _training_rows: TrainingRows | None
    _votes: Array | None  # out of bag

    def _keep(self, parameters: dict[str, Any]) -> None:
        for name, value in parameters.items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_training_rows": None} if "_training_rows" in state else state  # they are the user's data

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest, on the current Dask client or else on threads.

        Parameters
        ----------
        X : NumPy, Dask or Zarr array, sparse matrix, or pandas, Dask, Polars or Arrow table
            Of shape (n_rows, n_features). May have missing values, and text or categorical columns.
        y : column of shape (n_rows,), or the name of a column of X
        sample_weight : column of shape (n_rows,), or the name of a column of X, optional
        groups : column of shape (n_rows,), or the name of a column of X, optional
            Rows of one group are in or out of a tree's bag together, which keeps the out-of-bag score honest.
        """
        self._validate_params()
        earlier = self._earlier_forest()
        settings = settings_from(self.get_params(deep=False), earlier.draws.seed if earlier else None)
        runner = current_runner(self.n_jobs, bool(self.verbose))
        available = self._resources(runner)
        table = as_table(
            X,
            self._outcomes(y, sample_weight) | {"groups": groups},
            runner,
            classifies=is_classifier(self),
            categorical=self.categorical_features,
            block_bytes=min(BLOCK_BYTES, max(available.budget // (8 * runner.threads), 1)),
        )
        fit = fit_forest(table, settings, runner, available, earlier)
        self._adopt(fit.forest)
        if table.lazy or fit.forest.draws_need_rows:
            self._training_rows = TrainingRows(fit.table if table.lazy else table.without_features(), fit.fingerprints)
        if fit.out_of_bag:
            self._adopt_out_of_bag(fit.out_of_bag)
        return self

    def _earlier_forest(self) -> Forest | None:
        if not (self.warm_start and hasattr(self, "forest_")):
            return None
        grown = self.forest_.trees.n_trees
        if self.n_estimators < grown:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={grown} when "
                "warm_start==True"
            )
        if self.n_estimators == grown:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        return self.forest_

    def _outcomes(self, y: Any, sample_weight: Any) -> dict[str, Any]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = y if isinstance(y, str) else familiar(y)
        if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected. Give y the shape (n_samples,)."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return {"y": y, "sample_weight": sample_weight}

    def _adopt(self, forest: Forest) -> None:
        """Become a fitted estimator, with nothing left of an earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        schema = forest.encoding.schema
        self.forest_, self.seed_ = forest, forest.draws.seed
        self._training_rows = self._votes = None
        self.n_features_in_, self.n_outputs_ = schema.n_features, 1
        self.is_categorical_ = np.isin(np.arange(schema.n_features), schema.categorical)
        if schema.names:
            self.feature_names_in_ = np.array(schema.names, object)
        if forest.encoding.classes is not None:
            self.classes_, self.n_classes_ = forest.encoding.classes, forest.encoding.n_classes

    def _adopt_out_of_bag(self, result: OutOfBag) -> None:
        trees, unscored = self.forest_.trees, self.forest_.n_rows - result.tally.n_rows
        self.oob_evaluation_ = evaluation_of(result.tally, trees.encoding.classes, unscored)
        self.oob_score_, self._votes = self.oob_evaluation_.score, result.votes
        if callable(self.oob_score) and result.votes is not None and result.outcomes is not None:
            scored = ~np.isnan(result.votes[:, 0])
            truth = (
                result.outcomes[scored] if trees.encoding.classes is None else self.classes_[result.outcomes[scored]]
            )
            self.oob_score_ = self.oob_score(truth, best(trees, result.votes[scored], NO_BLOCK))
        if unscored:
            warnings.warn(
                f"Some inputs do not have OOB scores: {unscored:,} of {self.forest_.n_rows:,} rows were in every "
                "tree's bag, and are left out. More trees would cover them.",
                stacklevel=3,
            )

    def _out_of_bag_votes(self, name: str) -> Any:
        if not hasattr(self, "oob_evaluation_"):
            raise AttributeError(f"{name} exists only after a fit with oob_score=True.")
        if self._votes is not None:
            return self._votes
        if self._training_rows is None:
            raise AttributeError(f"{name} needs the training rows, which a saved forest does not keep.")
        window = allowance(self.forest_.trees, self._resources(self._training_rows.table.runner)).window
        return lazy_out_of_bag_votes(self.forest_, self._training_rows, window)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity. `dask_frf.inspection` has less biased measures."""
        check_is_fitted(self)
        return self.forest_.impurity_importances.copy()

    @property
    def sampling_index_(self) -> Any:
        """The forest sampling index: how many times each tree drew each row, as a lazy Dask array."""
        check_is_fitted(self)
        if self.forest_.draws_need_rows and self._training_rows is None:
            raise AttributeError(
                "sampling_index_ depends on the training rows' labels, weights or groups, which a saved forest does "
                "not keep."
            )
        return sampling_index(self.forest_, self._training_rows if self.forest_.draws_need_rows else None)

    def _resources(self, runner: Runner) -> Resources:
        return resources(runner, budget_in_bytes(self.memory_budget))

    def _read(self, X: Any, parts: dict[str, Any]) -> tuple[Table, Allowance]:
        """A table with the forest's features, and how much of it one task may take."""
        check_is_fitted(self)
        X, trees = familiar(X), self.forest_.trees
        runner = current_runner(self.n_jobs, bool(self.verbose))
        runner = runner if is_lazy(X) else runner.local
        allowed = allowance(trees, self._resources(runner))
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

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
        """All the usual scores, in one pass and bounded memory. Print the result, or read its attributes."""
        table, allowed = self._read(X, self._outcomes(y, sample_weight))
        tally = tally_table(self.forest_.trees, table, allowed, ranking=True)
        return evaluation_of(tally, self.forest_.encoding.classes)

    def save(self, path: Any, storage_options: dict[str, Any] | None = None) -> None:
        """Write the model to a folder or fsspec URL, for `dask_frf.load`. Only a model is ever replaced."""
        from dask_frf.estimators.saving import save

        check_is_fitted(self)
        save(self, path, storage_options)
