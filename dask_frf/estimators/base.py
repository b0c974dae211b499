"""The methods that the classifier and the regressor share, which are nearly all."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from dask_frf.estimators.fitted import FittedForest
from dask_frf.estimators.parameters import forest_params
from dask_frf.estimators.pickling import attributes_from, state_of
from dask_frf.estimators.redact_secrets import RedactSecretsMixin
from dask_frf.estimators.save import curve_from, save
from dask_frf.evaluation.eval_set import EvalOptions, open_eval_set
from dask_frf.evaluation.out_of_bag import keeps_votes, rescore_out_of_bag
from dask_frf.evaluation.pruning_curve import pruning_curve
from dask_frf.evaluation.score import score_table
from dask_frf.evaluation.training_rows import TrainingRows
from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Forest
from dask_frf.prediction.apply import decision_paths, leaf_indices
from dask_frf.prediction.predict import Finish, predict, to_predictions
from dask_frf.prediction.predict_frame import check_frame_columns, ignored_columns, predict_frame
from dask_frf.prediction.predictor import guess_work_bytes
from dask_frf.runtime.budget import Resources, budget_in_bytes, resources
from dask_frf.runtime.current_runner import current_runner
from dask_frf.runtime.runner import Runner
from dask_frf.table.build import BLOCK_BYTES, as_table
from dask_frf.table.containers import coerce_input, coerce_y, is_lazy
from dask_frf.table.find_roles import find_roles
from dask_frf.table.table import Table
from dask_frf.targets.classification.pos_label import checked_pos_label
from dask_frf.targets.evaluation import Evaluation
from dask_frf.targets.target import Target
from dask_frf.training.fit import fit_forest
from dask_frf.training.params import ForestParams
from dask_frf.training.planning.cost_estimate import CostEstimate, estimate_cost
from dask_frf.training.planning.plan import Planner
from dask_frf.training.pruning.prune_forest import with_min_samples_split

_NOT_FOR_PRUNING = "To choose a size by other data, fit with several values of min_samples_split."
_BYTES_PER_ROW_AND_TREE = 100  # This is generous, and only tells small fits from large ones.


class BaseForest(FittedForest, RedactSecretsMixin):
    _target_type: ClassVar[type[Target]]
    _planner: ClassVar[Planner] = Planner()

    n_estimators: int
    max_leaf_nodes: int | None
    ccp_alpha: float
    n_jobs: int | None
    random_state: Any
    verbose: int
    warm_start: bool
    categorical_features: Any

    def _set_parameters(self, parameters: dict[str, Any]) -> None:
        for name, value in parameters.items():
            if name != "self":
                setattr(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(attributes_from(state))

    def __copy__(self) -> Self:
        """Return a copy that shares the forest, so that a stored one is not read into memory."""
        copied = object.__new__(type(self))
        copied.__dict__.update(super().__getstate__())
        return copied

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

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

        Returns
        -------
        self : object
            The fitted forest.
        """
        self._validate_params()
        earlier = self._earlier_forest()
        table, params, runner, available = self._set_up(X, y, sample_weight, groups, earlier)
        fit = fit_forest(table, params, runner, available, self._planner, earlier)
        self._adopt(fit.forest)
        self.report_ = fit.report
        self._adopt_rows(fit.table, fit.fingerprints)
        if fit.out_of_bag:
            self._adopt_out_of_bag(fit.out_of_bag)
        return self

    def plan(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> CostEstimate:
        """Say what `fit` would take here and now: passes, peak memory, scratch space and the model's size.

        It reads a classifier's labels, to count the classes. It reads X once if Dask does not know its length, and
        once if it has categories. A budget that cannot work is refused.
        """
        self._validate_params()
        table, params, _, available = self._set_up(X, y, sample_weight, groups, None)
        return estimate_cost(table, params, available, self._planner)

    def prune(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, scoring: str | None = None
    ) -> Self:
        """Prune the trees to the minimum node size of least out-of-bag loss, out of 2, 4, 8 and so on.

        Parameters
        ----------
        X, y, sample_weight, groups : as given to `fit`
            Weights and groups that `fit` took by column name are found again by that name.
        scoring : "brier" (the default), "error" or "balanced_error"; for a regressor, "squared_error"

        Returns
        -------
        pruned : object
            A new forest, equal to a fit with the same seed and its `min_samples_split`. Its `pruning_curve_`
            has the loss at each size. This forest stays as it is.
        """
        params = forest_params(self._target_type, self.get_params(deep=False), self._fitted.sampler.seed)
        self._check_prunable()
        eval_set = open_eval_set(self._predictor, X, y, sample_weight, groups, EvalOptions(scoring, _NOT_FOR_PRUNING))
        curve, table = pruning_curve(eval_set), eval_set.table
        forest = with_min_samples_split(
            eval_set.forest, curve.best, table.runner, eval_set.resources, params.work_folder
        )
        pruned: Self = clone(self).set_params(min_samples_split=curve.best)
        pruned._adopt(forest)
        pruned._adopt_rows(table, eval_set.summary.fingerprints)
        pruned.pruning_curve_ = curve_from(*curve)
        if self.oob_score:
            keep_votes = keeps_votes(self.oob_score, table)
            pruned._adopt_out_of_bag(rescore_out_of_bag(eval_set._replace(forest=forest), keep_votes))
        return pruned

    def _check_prunable(self) -> None:
        if self.max_leaf_nodes is not None or self.ccp_alpha:
            raise ValueError(
                "A forest that max_leaf_nodes or ccp_alpha has pruned cannot be pruned again, as a fit applies those "
                "after min_samples_split. Fit without them, and prune that."
            )

    def _adopt_rows(self, table: Table, fingerprints: list[int]) -> None:
        if table.lazy or self.forest_.sampler_needs_rows:
            self._training_rows = TrainingRows(table if table.lazy else table.without_features(), fingerprints)

    def _set_up(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Forest | None
    ) -> tuple[Table, ForestParams, Runner, Resources]:
        self._warn_of_unused_storage()
        params = forest_params(
            self._target_type, self.get_params(deep=False), earlier.sampler.seed if earlier else None
        )
        X, runner = coerce_input(X), current_runner(self.n_jobs, bool(self.verbose))
        available = resources(
            runner,
            budget_in_bytes(self.memory_budget),
            guess_work_bytes(X, _BYTES_PER_ROW_AND_TREE * params.n_estimators),
        )
        parts, ignored = find_roles(
            X,
            {"y": coerce_y(y), "sample_weight": sample_weight, "groups": groups},
            runner,
            self._target_type.has_classes,
        )
        table = as_table(
            X,
            parts,
            runner,
            ignored=ignored,
            read_y=self._target_type.read_column,
            categorical=self.categorical_features,
            block_bytes=min(BLOCK_BYTES, max(available.budget // (8 * runner.threads), 1)),
        )
        return table, params, runner, available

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
        elif isinstance(self.random_state, Integral) and self.random_state != self.seed_:
            raise ValueError(
                f"warm_start grows all the trees from one seed, {self.seed_}, and random_state is now "
                f"{self.random_state}. Set it back, or set warm_start=False to start afresh."
            )
        return self.forest_

    def _predict(self, X: Any, finish: Finish) -> Any:
        table, limits = self._predictor.read(X, {})
        return predict(self.forest_.trees, table, finish, limits)

    def predict(self, X: Any) -> Any:
        """Predict for each row: a lazy Dask array with X's row chunks for Dask or Zarr input, else a NumPy array."""
        return self._predict(X, to_predictions)

    def predict_frame(self, X: Any, keep: Any = (), proba: bool = False) -> Any:
        """Predict for each row, and return the scores beside the columns that identify the row.

        Unlike `predict`, it is safe after a Dask merge or shuffle, which orders the rows anew each time.

        Parameters
        ----------
        X : table of shape (n_rows, n_features), which may have other columns too
        keep : name or list of names, optional
            Columns of X to carry through unchanged, such as an ID.
        proba : bool, default=False
            Add a column `probability_<class>` for each class.

        Returns
        -------
        frame : frame of X's kind, with X's index
            The kept columns, `prediction`, and any probabilities. It is a lazy Dask frame for Dask or Zarr input,
            and a pandas frame for an array in memory.
        """
        trees, X = self._fitted.trees, coerce_input(X)
        layout = check_frame_columns(trees, X, keep, proba)
        table, limits = self._predictor.read(X, {}, ignored=ignored_columns(trees.bin_mapper.schema, X, layout.keep))
        return predict_frame(trees, X, table, layout, limits)

    def apply(self, X: Any) -> Any:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Of any kind that `fit` takes.

        Returns
        -------
        leaves : array of shape (n_rows, n_estimators)
            Node numbers, as in `estimators_[t].tree_`. For Dask or Zarr input it is lazy, with X's row chunks
            and as many trees in a chunk as the memory budget allows.
        """
        table, limits = self._predictor.read(X, {})
        return leaf_indices(self.forest_.trees, table, limits)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """Find the nodes that each row passes in each tree.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            In memory, as the result is.

        Returns
        -------
        indicator : sparse CSR matrix of shape (n_rows, n_nodes)
            1 where the row passes the node.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree t has the columns from `n_nodes_ptr[t]` up to `n_nodes_ptr[t + 1]`.
        """
        trees, X = self._fitted.trees, coerce_input(X)
        if is_lazy(X):
            raise TypeError(
                "decision_path returns one matrix in memory, and so does not take Dask or Zarr input. Compute the "
                "rows that you need, or use apply, which is lazy."
            )
        return decision_paths(trees, self.apply(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier or the R2 of a regressor, in one pass. `y` may name a column of X."""
        table, limits = self._predictor.read(X, {"y": coerce_y(y), "sample_weight": sample_weight})
        return score_table(self.forest_.trees, table, limits, all_metrics=False).score

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None, *, pos_label: Any = None) -> Evaluation:
        """Work out all the usual scores, in one pass and bounded memory. Print the result, or read its attributes.

        Precision, recall, F1, ROC AUC and average precision describe the class `pos_label`. With two classes the
        default is 1 or True if the labels are such, and otherwise the rarer class. With more, they are macro means.
        """
        classes = self._fitted.target.classes
        pos_label = checked_pos_label(pos_label, classes)
        table, limits = self._predictor.read(X, {"y": coerce_y(y), "sample_weight": sample_weight})
        state = score_table(self.forest_.trees, table, limits, all_metrics=True)
        return self.forest_.target.evaluation(state, pos_label=pos_label)

    def save(self, path: Any, storage_options: dict[str, Any] | None = None) -> None:
        """Write the model to a folder or fsspec URL, for `dask_frf.load`. Only a model is ever replaced."""
        check_is_fitted(self)
        save(self, path, storage_options)
