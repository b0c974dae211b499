"""What a fitted estimator knows: the attributes whose names end in an underscore."""

import warnings
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dask_frf.estimators.per_tree import PerTree
from dask_frf.evaluation.out_of_bag import OutOfBag
from dask_frf.evaluation.training_rows import TrainingRows, in_bag_rows, lazy_out_of_bag_votes, sampling_index
from dask_frf.export.summary.summary import Summary, summary_of
from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Forest
from dask_frf.prediction.batch_limits import batch_limits
from dask_frf.prediction.predictor import Predictor
from dask_frf.storage.folder import Folder
from dask_frf.storage.replace import replacing_file

if TYPE_CHECKING:
    from onnx import ModelProto

# Only some fits set these, so an earlier fit's must be removed. The attributes of a subclass stay.
_OPTIONAL_ATTRIBUTES = "feature_names_in_", "oob_evaluation_", "oob_score_", "pruning_curve_", "report_"


class FittedForest(BaseEstimator):
    oob_score: Any
    memory_budget: Any
    _training_rows: TrainingRows | None
    _votes: Array | None  # out of bag
    _views: PerTree | None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        # The training rows are the user's data, and the views would repeat the trees.
        return state | {"_training_rows": None, "_views": None} if "forest_" in state else state

    # To list or display attributes, scikit-learn evaluates every property. Some of ours read the whole forest.
    __dir__ = object.__dir__

    def _get_fitted_attr_html(self, doc_link: str = "") -> Any:
        shown = BaseEstimator._get_fitted_attr_html(SimpleNamespace(**vars(self)), doc_link)
        del shown["forest_"]
        shown.estimator_class = type(self)
        return shown

    def _html_repr(self) -> str:
        """Return what a notebook shows. A pipeline draws its steps itself, and does not ask."""
        return self.describe()._repr_html_() if hasattr(self, "forest_") else str(super()._html_repr())

    def describe(self, *, read_all: bool = False) -> Summary:
        """Summarise what the forest was trained on, its out-of-bag quality, its size and its top features.

        Parameters
        ----------
        read_all : bool, default=False
            Rank the features by every tree of a large forest that is in storage, and not by its first few.

        Returns
        -------
        summary : Summary
            Print it, or let a notebook display it.
        """
        return summary_of(self._fitted, repr(self), getattr(self, "oob_evaluation_", None), read_all)

    def to_onnx(self, path: Any = None, storage_options: dict[str, Any] | None = None) -> "ModelProto":
        """Convert the forest to an ONNX model, which onnxruntime can serve from the raw columns.

        Parameters
        ----------
        path : path or fsspec URL, optional
            A file to write the model to.
        storage_options : dict, optional
            For fsspec.

        Returns
        -------
        model : onnx.ModelProto
            With an input for each column, and the outputs `prediction` and, for a classifier, `probabilities`.
        """
        from dask_frf.export.onnx.convert import onnx_model  # an optional extra

        model = onnx_model(self._fitted.trees)
        if path is not None:
            with replacing_file(Folder.at(path, storage_options)) as file:
                file.write(model.SerializeToString())
        return model

    @property
    def _fitted(self) -> Forest:
        self._check_fitted()
        return self.forest_

    @property
    def _predictor(self) -> Predictor:
        self._check_fitted()
        return Predictor.of(self)

    def _check_fitted(self) -> None:
        if not hasattr(self, "forest_"):  # The full check takes longer than predicting a row.
            check_is_fitted(self, "forest_")

    def _adopt(self, forest: Forest) -> None:
        """Become a fitted estimator, with nothing left of an earlier fit."""
        for name in _OPTIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        schema = forest.bin_mapper.schema
        self.forest_, self.seed_ = forest, forest.sampler.seed
        self._training_rows = self._votes = self._views = None
        self.n_features_in_, self.n_outputs_ = schema.n_features, 1
        self.is_categorical_ = np.isin(np.arange(schema.n_features), schema.categorical)
        if schema.names:
            self.feature_names_in_ = np.array(schema.names, object)
        if forest.target.classes is not None:
            self.classes_, self.n_classes_ = forest.target.classes, len(forest.target.classes)

    def _adopt_out_of_bag(self, result: OutOfBag) -> None:
        trees, unscored = self.forest_.trees, self.forest_.n_rows - result.metric_state.n_rows
        self.oob_evaluation_ = trees.target.evaluation(result.metric_state, unscored)
        self.oob_score_, self._votes = self.oob_evaluation_.score, result.votes
        if callable(self.oob_score) and result.votes is not None and result.y is not None:
            scored = ~np.isnan(result.votes[:, 0])
            y = trees.target.decode(result.y[scored])
            self.oob_score_ = self.oob_score(y, trees.target.predict(result.votes[scored]))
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
        runner = self._training_rows.table.runner.for_lazy_results
        limits = batch_limits(self.forest_.trees, self._predictor.resources(runner))
        return lazy_out_of_bag_votes(self.forest_, self._training_rows, limits)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity. `dask_frf.inspection` has less biased measures."""
        return self._fitted.impurity_importances.copy()

    @property
    def sampling_index_(self) -> Any:
        """The forest sampling index: how many times each tree drew each row, as a lazy Dask array."""
        return sampling_index(self._fitted, self._rows_for_draws("sampling_index_"))

    @property
    def estimators_samples_(self) -> PerTree:
        """The numbers of the rows that each tree drew, in order and with repeats."""
        forest = self._fitted
        return PerTree(partial(in_bag_rows, forest, self._rows_for_draws("estimators_samples_")), range(len(self)))

    def _rows_for_draws(self, name: str) -> TrainingRows | None:
        if not self.forest_.sampler_needs_rows:
            return None
        if self._training_rows is None:
            raise AttributeError(
                f"{name} depends on the training rows' labels, weights or groups, which a saved forest does not keep."
            )
        return self._training_rows

    @property
    def estimators_(self) -> PerTree:
        """The trees, as read-only scikit-learn trees. Each is read into memory when it is asked for."""
        from dask_frf.estimators.sklearn_trees import view_of  # sklearn.tree is slow to import

        forest = self._fitted
        if self._views is None:
            self._views = PerTree(partial(view_of, type(self), self.get_params(), forest), range(len(self)))
        return self._views

    def __len__(self) -> int:
        return self._fitted.trees.n_trees

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True  # Otherwise Python would ask for the length, which an unfitted forest lacks.
