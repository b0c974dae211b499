"""Evaluate a `Measure` in a second pass, which takes the rows through the trees in batches that fit the budget.

Permutation importance, dropout importance, the pruning curve and the loss by number of trees are all measures. See
`kernels/evaluating/losses.py` for versions, estimates and folds.
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from dask_frf.evaluation.eval_chunks import binned_packs, join_chunks
from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.scorer import Scorer
from dask_frf.kernels.evaluating.losses import Contrasts, EvalTargets, LossSums, new_loss_sums
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.kernels.predicting.traverse import COPY_BYTES, Cursors, Window, new_cursors
from dask_frf.model.forest import Trees
from dask_frf.prediction.batch_limits import batch_limits, task_bytes
from dask_frf.runtime.budget import BudgetError
from dask_frf.runtime.tasks import FAN_IN, reduction, spans, task

_MIN_FOLDS, _MAX_FOLDS = 64, 512
_FOLDS_TIMES_ESTIMATES = 2**16  # This sets the number of folds, between those bounds.
_SUM_BYTES = 16  # for one estimate in one fold
_ROW_BYTES = 96  # a row's cursor, its `EvalTargets`, and their temporaries
_BATCH_BYTES_IN_MEMORY = 64 << 20  # Larger batches pay only if each must read the forest from storage.
_TRIAL_ROWS = 256
_TRIAL_MARGIN = 8  # A trial's rows get this many times the likely number of entries.


class Batch(NamedTuple):
    """The rows that a measure takes through the trees at once."""

    trees: Trees
    scorer: Scorer
    window: int  # records
    chunk: BinnedChunk
    targets: EvalTargets

    def traversals(self, bins: Array, max_rows: int = sys.maxsize) -> Iterator[tuple[int, Cursors, Iterator[Window]]]:
        """Yield each tree's number, cursors over `bins` for the rows that it votes on, and its windows.

        A tree in memory is yielded again for every `max_rows`. A stored one is not, since it would be read again.
        """
        trees = self.trees
        if not trees.in_memory:
            max_rows = sys.maxsize
        for tree in range(trees.n_trees):
            rows = self.scorer.rows_for(tree, self.chunk)
            for span in spans(range(len(rows)), max_rows) or [range(0)]:
                cursors = new_cursors(bins, rows[span.start : span.stop], may_copy=trees.in_memory)
                yield tree, cursors, trees.windows(range(tree, tree + 1), self.window)


class Measure(Protocol):
    """A way to make several versions of each row's vote, and to compare their losses.

    It stores some number of *entries* for each row. How many a row needs may be known only once it has been through the
    trees, so a batch that was given too few is run again with more.
    """

    @property
    def contrasts(self) -> Contrasts: ...

    def fixed_bytes(self, trees: Trees) -> int:
        """Return the memory that a task needs, however many rows it has."""

    def row_bytes(self, trees: Trees, n_entries: int) -> int:
        """Return the memory that a task needs for each row."""

    def entry_counts(self, trees: Trees) -> tuple[int, int]:
        """Return the number of entries that a row is likely to need, and a number that no row can exceed."""

    def add_batch(self, batch: Batch, n_entries: int, loss_sums: LossSums, influences: Array) -> int:
        """Return the most entries that a row needs. Add the batch to the sums only if `n_entries` was enough."""


class MeasureSums(NamedTuple):
    """What a measure has added up over some rows."""

    sums: Array  # [fold, (weighted contrast, weight), estimate]
    influences: Array  # [tree, (sum, sum of squares)]. Only unadjusted dropout adds to these.

    @property
    def weights(self) -> Array:
        """The weight of the rows that each estimate has scored."""
        return np.asarray(self.sums[:, 1].sum(axis=0))

    def means(self) -> Array:
        """Return the estimates."""
        return np.asarray(self.sums[:, 0].sum(axis=0) / self.weights)

    def deviations(self) -> Array:
        """Return each fold's part in each mean's error, as `[fold, estimate]`, or NaN if one fold has all the rows.

        Few folds give only a rough error, so it is widened until two errors span Student's 95% interval.
        """
        from scipy.special import ndtr, stdtrit

        fold_sums, fold_weights = self.sums[:, 0], self.sums[:, 1]
        n_folds = np.count_nonzero(fold_weights, axis=0)
        degrees_of_freedom = np.where(n_folds > 1, n_folds - 1, np.nan)
        residuals = (fold_sums - self.means() * fold_weights) / self.weights
        t_quantile = stdtrit(degrees_of_freedom, ndtr(2))
        return np.asarray(residuals * np.sqrt(n_folds / degrees_of_freedom) * t_quantile / 2)

    def errors(self) -> Array:
        """Return the means' standard errors, clustered by fold."""
        return np.asarray(np.hypot.reduce(self.deviations()))


class _MeasureLimits(NamedTuple):
    batch_bytes: int
    window: int  # records
    n_folds: int


def evaluate_measure(
    eval_set: EvalSet, measure: Measure, name: str, bytes_read_per_batch: int = 0, trial: bool = True
) -> MeasureSums:
    """Add up a measure over all the rows. `name` is that of the tasks and of the phase.

    If a batch of any size reads `bytes_read_per_batch`, then batches are made about that large. With `trial`, each task
    first runs a few rows to learn how many entries they need, so that a wrong guess wastes little.
    """
    runner, trees = eval_set.table.runner, eval_set.forest.trees
    limits = _measure_limits(eval_set, measure, bytes_read_per_batch)
    likely_entries, _ = measure.entry_counts(trees)
    batch_rows = limits.batch_bytes // _row_bytes(measure, trees, likely_entries)
    trial = trial and trees.in_memory  # It would cost a further read of a stored forest.

    shared_trees = runner.share("forest", trees)
    shared_measure = runner.share(f"{name}-measure", measure)
    by_pack = [
        task(name, _add_up, shared_trees, shared_measure, *pack, scorer=eval_set.scorer, limits=limits, trial=trial)
        for pack in binned_packs(eval_set, batch_rows)
    ]
    phase = name.replace("-", " ").capitalize()
    sums: MeasureSums = runner.compute([reduction(f"merge-{name}", _merge, by_pack)], phase, by_pack)[0]
    if not sums.weights.all():
        raise ValueError(
            "No row is out of bag for the trees that this measure needs. Refit with more trees, "
            "and with more than one group if there are groups."
        )
    return sums


def _measure_limits(eval_set: EvalSet, measure: Measure, bytes_read_per_batch: int) -> _MeasureLimits:
    """Give the measure half of a task's bytes. The rest holds the task's chunks and a window of the forest."""
    trees, resources = eval_set.forest.trees, eval_set.resources
    n_estimates = measure.contrasts.versions.shape[1]
    # The folds affect the standard errors, so their number must not depend on the budget.
    n_folds = int(np.clip(_FOLDS_TIMES_ESTIMATES // n_estimates, _MIN_FOLDS, _MAX_FOLDS))
    sums_bytes = _SUM_BYTES * n_folds * n_estimates
    fixed_bytes = measure.fixed_bytes(trees) + sums_bytes
    _, max_entries = measure.entry_counts(trees)
    max_row_bytes = _row_bytes(measure, trees, max_entries)

    available = task_bytes(trees, resources)
    merging_bytes = (FAN_IN + 1) * sums_bytes
    needed = max(2 * (fixed_bytes + max_row_bytes), merging_bytes)
    if available < needed:
        forest_bytes = trees.nodes.nbytes if trees.in_memory else 0
        raise BudgetError.needing(needed * resources.threads + forest_bytes, resources.budget, "this measure")

    batch_bytes = available // 2 - fixed_bytes
    if trees.in_memory:
        batch_bytes = min(batch_bytes, max(_BATCH_BYTES_IN_MEMORY, max_row_bytes, bytes_read_per_batch))
    return _MeasureLimits(batch_bytes, batch_limits(trees, resources).window, n_folds)


def _row_bytes(measure: Measure, trees: Trees, n_entries: int) -> int:
    copy_bytes = COPY_BYTES if trees.in_memory else 0
    return _ROW_BYTES + copy_bytes + measure.row_bytes(trees, n_entries)


def _add_up(
    trees: Trees, measure: Measure, *chunks: BinnedChunk, scorer: Scorer, limits: _MeasureLimits, trial: bool
) -> MeasureSums:
    """Add up a measure over consecutive chunks, one batch at a time."""
    rows = join_chunks(chunks)
    loss_sums = new_loss_sums(measure.contrasts, limits.n_folds)
    influences = np.zeros((trees.n_trees, 2))
    likely_entries, max_entries = measure.entry_counts(trees)
    n_done = 0
    while n_done < len(rows.bins):
        is_trial = trial and n_done == 0 and likely_entries < max_entries
        n_entries = min(_TRIAL_MARGIN * likely_entries, max_entries) if is_trial else likely_entries
        n_rows = limits.batch_bytes // _row_bytes(measure, trees, n_entries)
        if is_trial:
            n_rows = min(n_rows, _TRIAL_ROWS)

        chunk = rows.part(range(n_done, n_done + n_rows))
        batch = Batch(trees, scorer, limits.window, chunk, scorer.targets(chunk, limits.n_folds))
        needed = measure.add_batch(batch, n_entries, loss_sums, influences)
        if needed <= n_entries:
            n_done += len(chunk.bins)
        with_margin = needed + needed // 4 + 4
        likely_entries = min(max(likely_entries, with_margin), max_entries)
    return MeasureSums(loss_sums.sums, influences)


def _merge(first: MeasureSums, *others: MeasureSums) -> MeasureSums:
    return MeasureSums(
        sums=sum((other.sums for other in others), first.sums),
        influences=sum((other.influences for other in others), first.influences),
    )
