"""What the user asked for, and what that means for a given table."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from dask_frf.kernels.binning.bin_edges import BinCount
from dask_frf.kernels.growing.histogram import MAX_CELLS
from dask_frf.kernels.layouts import LAST_BIN, RARE
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.feature_subsets import INDEPENDENT
from dask_frf.storage.folder import Folder
from dask_frf.targets.target import Target
from dask_frf.training.pruning.prune_subtree import PruneParams

_UNLIMITED = 2**31 - 1
_MAX_ROWS = 2**60  # A count of rows or splits is capped at this, so that it fits the kernels' integers.
_AUTO_EDGES = 2**20  # in all columns together. A wide table's trees split each column too seldom to use more.


@dataclass(frozen=True)
class ForestParams:
    """The estimators' parameters, already checked, under the same names. Those with defaults are the classifier's."""

    target_type: type[Target]
    seed: int
    seed_was_drawn: bool
    n_estimators: int
    criterion: str
    max_depth: int | None
    min_samples_split: int | float
    min_samples_leaf: int | float
    min_weight_fraction_leaf: float
    max_features: int | float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    bootstrap: bool
    oob_score: bool | Callable[..., float]
    ccp_alpha: float
    max_samples: int | float | None
    max_bins: int | str
    features_per_tree: int | float | str | None
    categorical_split: str
    work_dir: str | os.PathLike[str] | None = field(repr=False)  # A URL may hold credentials.
    storage_options: dict[str, Any] | None = field(repr=False)
    class_weight: dict[Any, float] | str | None = None
    sampling: str = "uniform"
    redundancy: float = 0.0
    voting: str = "soft"

    def bin_count(self, n_features: int) -> BinCount:
        if self.max_bins == "auto":
            return BinCount(min(max(_AUTO_EDGES // n_features, MAX_CELLS - 1), LAST_BIN), square_root=False)
        return BinCount(self._most_bins, square_root=self.max_bins == "sqrt")

    @property
    def _most_bins(self) -> int:
        return LAST_BIN if isinstance(self.max_bins, str) else int(self.max_bins)

    @property
    def criterion_number(self) -> int:
        return self.target_type.criteria[self.criterion]

    @property
    def work_folder(self) -> Folder | None:
        return None if self.work_dir is None else Folder.at(self.work_dir, self.storage_options)

    @property
    def pruning(self) -> PruneParams:
        max_splits = None if self.max_leaf_nodes is None else min(int(self.max_leaf_nodes) - 1, _MAX_ROWS)
        return PruneParams(max_splits, alpha=float(self.ccp_alpha))

    @property
    def one_vs_rest(self) -> bool:
        return self.categorical_split == "one_vs_rest"

    @property
    def max_categories(self) -> int:
        """The most categories that get a bin. One can stand against the rest only if it has a cell to itself."""
        return (min(self._most_bins, MAX_CELLS - 1) if self.one_vs_rest else self._most_bins) - RARE

    def tree_features(self, n_features: int) -> int | str | None:
        """Return how many features a tree has: a count, INDEPENDENT, or None for all of them."""
        match self.features_per_tree:
            case None:
                return None
            case "dropout":
                if n_features < 2:
                    raise ValueError("features_per_tree='dropout' needs two features or more. Leave it at None.")
                return INDEPENDENT
            case "fastrf":
                count = _fastrf_per_tree(n_features)
            case asked:
                count = _count_or_share(asked, n_features)
        return count if count < n_features else None

    def node_features(self, n_features: int) -> int:
        """Return how many features a node tries. A tree that has fewer tries all that it has.

        The count is the same in all trees. Otherwise a useless feature would let a tree's nodes try more useful ones.
        """
        per_tree = self.tree_features(n_features) or n_features
        if isinstance(per_tree, str):  # Each tree has about half of the features.
            most, usual = n_features, math.ceil(n_features / 2)
        else:
            most = usual = per_tree
        match self.max_features:
            case None:
                return most
            case "sqrt":
                return math.isqrt(usual)
            case "log2":
                return max(int(math.log2(usual)), 1)
            case "fastrf":  # FastRandomForest counts the label among the features.
                extra = 5 if _fastrf_per_tree(n_features) <= n_features else 1
                return min(int(math.log2(n_features + 1)) + extra, most)
            case asked:
                is_share = isinstance(asked, Real) and not isinstance(asked, Integral) and asked < 1
                return _count_or_share(asked, usual if is_share else most)

    def bootstrap_size(self, usual: int, total_weight: float) -> float:
        """Return the expected size of a bootstrap sample, which is `usual` unless `max_samples` is set."""
        if self.max_samples is None:
            return usual
        if isinstance(self.max_samples, Integral):
            return int(self.max_samples)
        return max(int(self.max_samples * total_weight), 1)

    def tree_params(self, n_rows: int, n_features: int, target: CompiledTarget) -> TreeParams:
        """Resolve the parameters that the kernels read."""

        def rows(amount: int | float) -> int:
            return min(int(amount) if isinstance(amount, Integral) else math.ceil(amount * n_rows), _MAX_ROWS)

        return TreeParams(
            target=target,
            max_features=self.node_features(n_features),
            max_depth=min(int(self.max_depth or _UNLIMITED), self.pruning.max_splits or _UNLIMITED, _UNLIMITED),
            min_samples_split=max(rows(self.min_samples_split), 2),
            min_samples_leaf=rows(self.min_samples_leaf),
            min_leaf_share=float(self.min_weight_fraction_leaf),
            min_gain=float(self.min_impurity_decrease) * target.gain_scale if self.min_impurity_decrease else 0.0,
            has_redundancy=bool(self.redundancy),
        )


def _fastrf_per_tree(n_features: int) -> int:
    return int((n_features + 1) ** 0.6) + 60


def _count_or_share(asked: Any, available: int) -> int:
    return min(int(asked), available) if isinstance(asked, Integral) else max(int(asked * available), 1)
