"""Turn the user's data into a table that a fitted forest can read, and choose where to run it."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from dask_frf.model.forest import Forest
from dask_frf.prediction.batch_limits import BatchLimits, batch_limits
from dask_frf.runtime.budget import SMALL_JOB, Resources, budget_in_bytes, resources
from dask_frf.runtime.current_runner import current_runner
from dask_frf.runtime.runner import Runner
from dask_frf.table.build import BLOCK_BYTES, as_table
from dask_frf.table.containers import coerce_input, is_lazy
from dask_frf.table.table import Table

_AMPLE = BatchLimits(rows=2**24, window=2**20)  # Little work gets these, and need not ask how much memory is free.
_BYTES_PER_VALUE = 32  # This is generous, and only tells little work from much.


def guess_work_bytes(X: Any, bytes_per_row: int) -> float:
    """Guess generously how much memory some work on X would take, if each row adds so many bytes to its own."""
    if is_lazy(X) or X.ndim != 2:
        return math.inf
    return float(X.shape[0] * (_BYTES_PER_VALUE * X.shape[1] + bytes_per_row))


class Predictor(NamedTuple):
    """A forest, with those of its estimator's parameters that say how to run it."""

    forest: Forest
    n_jobs: int | None
    verbose: bool
    memory_budget: int | None

    @classmethod
    def of(cls, estimator: Any) -> Predictor:
        """Take them from an estimator that is known to be fitted."""
        budget = budget_in_bytes(estimator.memory_budget)
        return cls(estimator.forest_, estimator.n_jobs, bool(estimator.verbose), budget)

    def runner_for(self, X: Any, has_lazy_results: bool) -> Runner:
        """Return where to work on X. Rows that this process holds are not sent to a cluster."""
        runner = current_runner(self.n_jobs, self.verbose)
        if not is_lazy(X):
            return runner.local
        return runner.for_lazy_results if has_lazy_results else runner

    def resources(self, runner: Runner) -> Resources:
        return resources(runner, self.memory_budget)

    def read(
        self, X: Any, roles: dict[str, Any], width: int = 0, ignored: Collection[Any] = ()
    ) -> tuple[Table, BatchLimits]:
        """Return a table of the forest's features, and how much of it one task may take.

        `roles` and `ignored` are as for `as_table`, and `width` is as for `batch_limits`.
        """
        trees, X = self.forest.trees, coerce_input(X)
        runner = self.runner_for(X, has_lazy_results=not roles)
        is_small = trees.in_memory and guess_work_bytes(X, _BYTES_PER_VALUE * (width or trees.vote_width)) <= SMALL_JOB
        if is_small and self.memory_budget is None:
            limits = _AMPLE
        else:
            limits = batch_limits(trees, self.resources(runner), width)

        schema = trees.bin_mapper.schema
        usual_bytes = BLOCK_BYTES // 2 if trees.in_memory else 2 * BLOCK_BYTES
        table = as_table(
            X,
            roles,
            runner,
            read_y=trees.target.read_column,
            schema=schema,
            ignored=ignored,
            block_bytes=min(usual_bytes, limits.rows * schema.n_features),
        )
        return table, limits
