"""Define the classifier. Most of its methods are in `base.py`."""

from typing import Any

from sklearn.base import ClassifierMixin

from dask_frf.estimators.base import BaseForest
from dask_frf.estimators.docstrings import CLASSIFIER
from dask_frf.estimators.parameters import CLASSIFIER_CONSTRAINTS
from dask_frf.prediction.predict import log_votes, unchanged_votes
from dask_frf.targets.classification.target import ClassificationTarget
from dask_frf.versioning.saved_state import public_in


@public_in("dask_frf")
class RandomForestClassifier(ClassifierMixin, BaseForest):
    __doc__ = CLASSIFIER
    _target_type = ClassificationTarget
    _parameter_constraints = CLASSIFIER_CONSTRAINTS
    score = BaseForest.score  # The mixin's would compute all the predictions at once.

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Any = None,
        sampling: str = "uniform",
        redundancy: float = 0.0,
        voting: str = "soft",
        max_bins: int | str = "auto",
        features_per_tree: int | float | str | None = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        memory_budget: int | str | None = None,
        work_dir: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        self._set_parameters(locals())

    def predict_proba(self, X: Any) -> Any:
        """Predict each row's class probabilities, in the order of `classes_`. They are lazy for Dask or Zarr input."""
        return self._predict(X, unchanged_votes)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the natural logarithm of `predict_proba`, which is -inf for a class that got no vote."""
        return self._predict(X, log_votes)

    @property
    def oob_decision_function_(self) -> Any:
        """Each training row's out-of-bag probabilities, or NaN if every tree drew it. Lazy for Dask input."""
        return self._out_of_bag_votes("oob_decision_function_")
