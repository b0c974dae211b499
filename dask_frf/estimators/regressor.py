"""Define the regressor. Most of its methods are in `base.py`."""

from typing import Any

from sklearn.base import RegressorMixin

from dask_frf.estimators.base import BaseForest
from dask_frf.estimators.docstrings import REGRESSOR
from dask_frf.estimators.parameters import REGRESSOR_CONSTRAINTS
from dask_frf.prediction.quantiles import check_quantiles, predict_quantiles
from dask_frf.targets.regression.target import RegressionTarget
from dask_frf.versioning.saved_state import public_in


@public_in("dask_frf")
class RandomForestRegressor(RegressorMixin, BaseForest):
    __doc__ = REGRESSOR
    _target_type = RegressionTarget
    _parameter_constraints = REGRESSOR_CONSTRAINTS
    score = BaseForest.score  # the mixin's would compute all the predictions at once

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Any = None,
        max_bins: int | str = "auto",
        features_per_tree: int | float | str | None = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        memory_budget: int | str | None = None,
        work_dir: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        self._set_parameters(locals())

    def predict_quantiles(self, X: Any, q: Any) -> Any:
        """Predict quantiles of each row's target, as for a prediction interval.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Of any kind that `fit` takes.
        q : float or list of floats
            From 0 to 1. `[0.05, 0.95]` gives a 90% interval.

        Returns
        -------
        quantiles : array of shape (n_rows, len(q)), or (n_rows,) for a single float
            Each is a training target. For Dask or Zarr input it is lazy, with X's row chunks.
        """
        quantiles = check_quantiles(q)
        table, limits = self._predictor.read(X, {}, 2 * quantiles.size)  # the results, and as many leaf samples
        found = predict_quantiles(self.forest_.sampled_leaf_trees, table, quantiles.reshape(-1), limits)
        return found if quantiles.ndim else found[:, 0]

    @property
    def oob_prediction_(self) -> Any:
        """Each training row's out-of-bag prediction, or NaN if every tree drew it. Lazy for Dask input."""
        return self._out_of_bag_votes("oob_prediction_")[:, 0]
