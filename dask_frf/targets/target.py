"""What the rest of the package may ask of a target. `classification/` and `regression/` answer.

A fit starts with a target's class, which reads y and summarizes it. The summary gives the `TargetStats`, and with them
the `Target` itself, which the forest keeps. Its `CompiledTarget` is the part that the kernels use.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.table.block import Block
from dask_frf.targets.evaluation import Evaluation, MetricState


class Target(ABC):
    """What a forest learns: classes or a quantity."""

    task: ClassVar[str]  # "classification" or "regression"
    estimator_type: ClassVar[str]  # "classifier" or "regressor"
    criteria: ClassVar[dict[str, int]]  # the values of `criterion`, with the kernels' numbers for them
    losses: ClassVar[dict[str, int]]  # the same for `scoring`, with the default first
    dtype: ClassVar[np.dtype[Any]]  # of an encoded y
    has_classes: ClassVar[bool]

    # These estimate a model's size. They were measured on noisy tables, whose trees are large.
    records_per_row: ClassVar[float]  # for each row in a tree's bag
    saved_record_bytes: ClassVar[int]

    classes: Array | None  # the labels, sorted

    # Reading y

    @staticmethod
    @abstractmethod
    def read_column(column: Any) -> tuple[Array, Array | None]:
        """Check some of the user's y, and return it as a block's `y` and `labels`."""

    @staticmethod
    @abstractmethod
    def summarize(block: Block, sampled_rows: Array) -> TargetSummary:
        """Summarize the y of a block that has rows, some of which are in the table's sample."""

    @classmethod
    @abstractmethod
    def smallest(cls) -> Self:
        """Return the target that takes the least memory, to check a budget before any y has been read."""

    @abstractmethod
    def encode(self, block: Block, held_out: bool = False) -> Array:
        """Return a block's y as the binned table stores it. Only `held_out` rows may have an unseen class."""

    @abstractmethod
    def decode(self, y: Array) -> Array:
        """Invert `encode` for training rows."""

    @abstractmethod
    def class_numbers(self, y: Array) -> Array:
        """Return the class number of each encoded y. Regression counts as one class."""

    # Growing and predicting

    @abstractmethod
    def compiled(self, criterion: int) -> CompiledTarget:
        """Return a compiled target of the right sizes, for planning. `TargetStats` gives the one to grow with."""

    @property
    @abstractmethod
    def vote_width(self) -> int:
        """The number of components in a vote: one for each class, or one in regression."""

    @abstractmethod
    def predict(self, votes: Array) -> Array:
        """Turn mean votes, as `[row, component]`, into labels or quantities."""

    # Scoring

    @abstractmethod
    def metric_state(self, votes: Array, block: Block, all_metrics: bool = True) -> MetricState:
        """Score mean votes against a block's y. Without `all_metrics`, only the state's `score` need be right."""

    @staticmethod
    @abstractmethod
    def evaluation_type() -> type[Evaluation]:
        """Return the class that holds this target's figures."""

    @abstractmethod
    def evaluation(self, state: Any, n_unscored: int = 0, pos_label: Any = None) -> Evaluation:
        """Work out the figures from the sum of what `metric_state` gave."""

    @abstractmethod
    def mean_vote(self, class_weights: Array, divisors: Array, weighted_y: float) -> Array:
        """Return the best constant vote, given the sums of an `EvalSummary` and the divisors of its `Scorer`."""

    @abstractmethod
    def node_impurities(self, votes: Array, subtree_impurities: Array, compiled: CompiledTarget) -> Array:
        """Return each node's impurity, from its vote or from its subtree's sum of `gain` over its weight."""

    # Saving

    @abstractmethod
    def compiled_to_dict(self, compiled: Any) -> dict[str, Any]:
        """Return a compiled target under the keys that a saved model has for it."""

    @abstractmethod
    def compiled_from_dict(self, saved: dict[str, Any]) -> CompiledTarget:
        """Invert `compiled_to_dict`."""


class TargetSummary(Protocol):
    """What the first pass has learnt about y from some rows."""

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self: ...

    def stats(self, criterion: int) -> TargetStats:
        """Check the summary of a whole table, and keep the little of it that later phases need."""


class TargetStats(Protocol):
    """What training knows about the y of a whole table."""

    @property
    def target(self) -> Target: ...

    @property
    def class_rows(self) -> Array:
        """The number of rows of each class that have a weight. Regression counts as one class."""

    def magnitudes(self, y: Array) -> Array | None:
        """Return the size, from 0 to 1, of what each row adds to a sum, or None if rows add only their weights."""

    def compiled(self, criterion: int, largest_sum: float, usual_count: float) -> CompiledTarget:
        """Return the compiled target to grow with.

        No bag's sum of `magnitudes` passes `largest_sum`, and a row of a bag usually counts `usual_count` times.
        """
