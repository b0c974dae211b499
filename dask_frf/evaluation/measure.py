"""The second pass: take the rows through the trees in batches that fit, and add up the measures."""

import sys
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from dask_frf.evaluation.eval_chunks import binned_packs, end_to_end
from dask_frf.evaluation.eval_set import EvalSet
from dask_frf.evaluation.scorer import Scorer
from dask_frf.kernels.evaluating.losses import EvalTargets, LossSums
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.kernels.predicting.traverse import COPY_BYTES, Cursors, Window, new_cursors
from dask_frf.model.binned_table import BinnedTable
from dask_frf.model.forest import Trees
from dask_frf.prediction.votes import batch_limits, task_bytes
from dask_frf.runtime.budget import BudgetError
from dask_frf.runtime.tasks import FAN_IN, reduction, spans, task

_FEWEST_POOLS, _MOST_POOLS, _POOLED_SUMS = 64, 512, 2**16
_ROOM_IN_MEMORY = 64 << 20  # larger batches pay only if each must read the forest from storage
_TRIAL_ROWS, _TRIAL_WIDTHS = 256, 8
_ROW_BYTES = 96  # a row's walker, its truth, and their temporaries


class MeasureSums(NamedTuple):
    sums: Array  # see `LossSums`
    influences: Array  # see `score_ballots`

    @property
    def weights(self) -> Array:
        return np.asarray(self.sums[:, 1].sum(axis=0))

    def means(self) -> Array:
        return np.asarray(self.sums[:, 0].sum(axis=0) / self.weights)

    def deviations(self) -> Array:
        """Return each pool's part in the error of each mean, as `[pool, measure]`, or NaN if one pool has all the rows.

        Few pools give only a rough error, so it is widened until two errors span Student's 95% interval.
        """
        from scipy.special import ndtr, stdtrit

        n_pools = np.count_nonzero(self.sums[:, 1], axis=0)
        freedom = np.where(n_pools > 1, n_pools - 1, np.nan)
        residuals = (self.sums[:, 0] - self.means() * self.sums[:, 1]) / self.weights
        return np.asarray(residuals * np.sqrt(n_pools / freedom) * stdtrit(freedom, ndtr(2)) / 2)

    def errors(self) -> Array:
        """Return the means' standard errors, from how the pools differ."""
        return np.asarray(np.hypot.reduce(self.deviations()))


class Batch(NamedTuple):
    trees: Trees
    scorer: Scorer
    window: int
    chunk: BinnedChunk
    truth: EvalTargets

    def walks(self, bins: Array, most_rows: int = sys.maxsize) -> Iterator[tuple[int, Cursors, Iterator[Window]]]:
        """Each tree, with the rows that it votes on. A tree in memory comes again for every `most_rows`."""
        for tree in range(self.trees.n_trees):
            rows = self.scorer.rows_for(tree, self.chunk)
            for some in spans(range(len(rows)), most_rows if self.trees.in_memory else sys.maxsize) or [range(0)]:
                windows = self.trees.windows(range(tree, tree + 1), self.window)
                yield tree, new_cursors(bins, rows[some.start : some.stop], copies=self.trees.in_memory), windows


class Measure(Protocol):
    """A way to vary each row's vote. How many entries a row takes, its *width*, is known only after its walks."""

    @property
    def terms(self) -> Array:
        """See `LossSums`."""

    @property
    def signs(self) -> Array: ...

    def fixed_bytes(self, trees: Trees) -> int: ...

    def row_bytes(self, trees: Trees, width: int) -> int: ...

    def widths(self, trees: Trees) -> tuple[int, int]:
        """A likely width, and one that no row can exceed."""

    def run(self, batch: Batch, width: int, loss_sums: LossSums, influences: Array) -> int:
        """Return the width that the batch needs. Add to the sums only if it had that."""


class _Limits(NamedTuple):
    room: int  # bytes for a batch
    window: int
    n_pools: int
    trial: bool = False


def evaluate_measure(
    eval_set: EvalSet, experiment: Measure, name: str, read_by_batch: int = 0, trial: bool = True
) -> MeasureSums:
    """If each batch reads so many bytes, whatever its size, it is worth making about that large.

    With `trial`, a few rows first test the likely width.
    """
    table, trees = eval_set.table, eval_set.forest.trees
    limits = _limits(eval_set, experiment, read_by_batch)._replace(trial=trial and trees.in_memory)
    in_a_batch = limits.room // _row_bytes(experiment, trees, experiment.widths(trees)[0])
    shared = table.runner.share("forest", trees), table.runner.share(f"{name}-plan", experiment)
    parts = [
        task(name, _measure, *shared, *pack, scorer=eval_set.scorer, limits=limits)
        for pack in binned_packs(eval_set, in_a_batch)
    ]
    phase = name.replace("-", " ").capitalize()
    totals: MeasureSums = table.runner.compute([reduction(f"merge-{name}", _add, parts)], phase, parts)[0]
    if not totals.weights.all():
        raise ValueError(
            "No row is out of bag for the trees that this measure needs. Refit with more trees, "
            "and with more than one group if there are groups."
        )
    return totals


def _limits(eval_set: EvalSet, experiment: Measure, read_by_batch: int) -> _Limits:
    """Half of a task's room is for the experiment. The rest holds its blocks and a window of the forest."""
    trees, resources, n_measures = eval_set.forest.trees, eval_set.resources, experiment.terms.shape[1]
    n_pools = int(np.clip(_POOLED_SUMS // n_measures, _FEWEST_POOLS, _MOST_POOLS))  # by shape, never by budget
    fixed = experiment.fixed_bytes(trees) + 16 * n_pools * n_measures
    widest_row = _row_bytes(experiment, trees, experiment.widths(trees)[1])
    least = max(2 * (fixed + widest_row), (FAN_IN + 1) * 16 * n_pools * n_measures)
    room = task_bytes(trees, resources)
    if room < least:
        needed = least * resources.threads + (trees.nodes.nbytes if trees.in_memory else 0)
        raise BudgetError.needing(needed, resources.budget, "this measure")
    room = room // 2 - fixed
    if trees.in_memory:
        room = min(room, max(_ROOM_IN_MEMORY, widest_row, read_by_batch))
    return _Limits(room, batch_limits(trees, resources).window, n_pools)


def _row_bytes(experiment: Measure, trees: Trees, width: int) -> int:
    return _ROW_BYTES + COPY_BYTES * trees.in_memory + experiment.row_bytes(trees, width)


def _measure(trees: Trees, experiment: Measure, *chunks: BinnedChunk, scorer: Scorer, limits: _Limits) -> MeasureSums:
    first, table = chunks[0].first, BinnedTable(*end_to_end(chunks)[1:])
    loss_sums = LossSums(experiment.terms, experiment.signs, np.zeros((limits.n_pools, 2, experiment.terms.shape[1])))
    influences, done = np.zeros((trees.n_trees, 2)), 0
    width, widest = experiment.widths(trees)
    while done < len(table.bins):
        is_trial = limits.trial and not done and width < widest  # a wrong guess then wastes little
        given = min(_TRIAL_WIDTHS * width, widest) if is_trial else width
        size = min(limits.room // _row_bytes(experiment, trees, given), _TRIAL_ROWS if is_trial else sys.maxsize)
        chunk = table.chunk(range(done, done + size))._replace(first=first + done)
        batch = Batch(trees, scorer, limits.window, chunk, scorer.truth(chunk, limits.n_pools, trees.vote_width))
        needed = experiment.run(batch, given, loss_sums, influences)
        if needed <= given:
            done += len(chunk.bins)
        width = min(max(width, needed + needed // 4 + 4), widest)
    return MeasureSums(loss_sums.sums, influences)


def _add(*parts: MeasureSums) -> MeasureSums:
    return MeasureSums(*(sum(each[1:], each[0]) for each in zip(*parts, strict=True)))
