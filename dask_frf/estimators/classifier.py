"""The classifier."""

from typing import Any

from sklearn.base import ClassifierMixin

from dask_frf.estimators.base import BaseForest
from dask_frf.prediction.predict import shares


class RandomForestClassifier(ClassifierMixin, BaseForest):
    """A random forest for classes, on data of any size."""

    score = BaseForest.score  # the mixin's would compute all the predictions at once

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        max_features: int | float | str | None = "sqrt",
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        oob_score: Any = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        max_bins: int | str = "auto",
        categorical_features: Any = None,
        memory_budget: int | str | None = None,
        work_dir: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        self._keep(locals())

    def predict_proba(self, X: Any) -> Any:
        """Each row's class probabilities, in the order of `classes_`. Lazy for Dask or Zarr input."""
        return self._predict(X, shares)
