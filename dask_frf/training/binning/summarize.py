"""The first pass: take a sample of the rows, and find each column's extremes and what y holds."""

import sys
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.binning.extremes import find_extremes, no_extremes
from dask_frf.kernels.growing.category_order import MANY_CATEGORIES, MIN_ROWS
from dask_frf.kernels.layouts import Array
from dask_frf.model.random_streams import sample_hashes
from dask_frf.runtime.tasks import reduction
from dask_frf.table.block import Block, hashes_of
from dask_frf.table.mistyped import are_mostly_dates, check_is_text, check_times
from dask_frf.table.schema import Kinds, all_kinds
from dask_frf.table.table import Table
from dask_frf.targets.target import Target, TargetStats, TargetSummary
from dask_frf.training.binning.category_counts import CategoryCounts

_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 256, 200_000
_MAX_SAMPLE_VALUES = 2**23
_NAMES_SHARE = 64  # A task's result keeps the text of categories in up to one part in so many of the budget.


class TableStats(NamedTuple):
    """What later phases need from the summary, once the bins are chosen."""

    y: TargetStats
    max_weight: float
    well_populated: frozenset[int]  # See `DataSummary.well_populated`.
    text_row_bytes: int  # on average
    redundancy: Array | float = 0.0  # [feature], if the fit uses it


class DataSummary(NamedTuple):
    """What the pass has learnt from some blocks."""

    sample: list[Block]  # whose `category_names` are hashes
    categories: dict[int, CategoryCounts]  # by column
    extremes: Array  # They join the sample, so that a few values among millions of zeros get a bin of their own.
    target: TargetSummary | None  # None if there are no rows
    max_weight: float

    @property
    def kinds(self) -> Kinds:
        """The kinds of value in the whole table. Each block's are kept with its share of the sample."""
        return all_kinds(block.kinds or {} for block in self.sample)

    @property
    def n_sampled(self) -> int:
        return max(sum(block.values.shape[0] for block in self.sample), 1)

    def well_populated(self, n_rows: int) -> frozenset[int]:
        """Return the categorical columns in which the trees will pool no category as rare."""
        fewest = MIN_ROWS * self.n_sampled / n_rows
        return frozenset(
            column
            for column, counts in self.categories.items()
            if len(counts.rows) <= MANY_CATEGORIES or counts.rows.min() >= fewest
        )

    def text_dates(self, table: Table) -> tuple[int, ...]:
        """Return the columns of text that hold dates, and so many that they could not be learnt as categories."""
        crowded = sorted(set(table.reader.guessed) - self.well_populated(table.n_rows))
        return tuple(column for column in crowded if are_mostly_dates(self.categories[column].examples.values()))

    def stats(self, n_rows: int, criterion: int) -> TableStats:
        assert self.target is not None
        text_bytes = sum(counts.text_bytes for counts in self.categories.values())
        return TableStats(
            y=self.target.stats(criterion),
            max_weight=self.max_weight,
            well_populated=self.well_populated(n_rows),
            text_row_bytes=text_bytes // self.n_sampled,
        )


def sample_size(n_rows: int, n_features: int) -> int:
    """Return the expected number of sampled rows. The shape alone sets it, as a budget must not change the forest."""
    return min(n_rows, _MAX_SAMPLE_ROWS, max(_MAX_SAMPLE_VALUES // n_features, _MIN_SAMPLE_ROWS))


def summarize(table: Table, target_type: type[Target], seed: int, budget: int = sys.maxsize) -> DataSummary:
    """Run the pass, and refuse a table that it shows to be unfit for training."""
    name_bytes = budget // _NAMES_SHARE // max(len(table.schema.categorical), 1)
    rate = sample_size(table.n_rows, table.schema.n_features) / table.n_rows
    blocks = table.map(
        "summarize", _summarize_block, target_type=target_type, seed=seed, rate=rate, name_bytes=name_bytes
    )
    whole = reduction("merge-summaries", partial(_merge_summaries, name_bytes=name_bytes), blocks)
    summary: DataSummary = table.runner.compute([whole], "Summarizing", blocks)[0]

    if summary.max_weight == 0:
        raise ValueError("Every weight is zero. sample_weight must contain at least one non-zero number.")
    kinds = summary.kinds
    check_times(table.schema, kinds)
    for column in table.reader.guessed:
        check_is_text(table.schema.label(column), kinds[column], summary.categories[column].numerals)
    return summary


def _summarize_block(
    block: Block, first: int, target_type: type[Target], seed: int, rate: float, name_bytes: int
) -> DataSummary:
    n_rows, n_columns = block.values.shape
    highest_hash = min(int(rate * 2**64), 2**64 - 1)
    sampled_rows = np.flatnonzero(sample_hashes(seed, first, n_rows) <= highest_hash)
    sample = block.take(sampled_rows)

    hashes: dict[int, Any] = {}
    categories = {}
    for column, names in sample.category_names.items():
        hashes[column] = hashes_of(names)
        rows = np.bincount(sample.codes(column) + 1)[1:]  # A missing value has the code -1.
        categories[column] = CategoryCounts.of(names, hashes[column], rows, name_bytes)
    return DataSummary(
        sample=[sample._replace(category_names=hashes)] if n_rows else [],
        categories=categories,
        extremes=find_extremes(block.values) if rate < 1 else no_extremes(n_columns),
        target=target_type.summarize(block, sampled_rows) if n_rows else None,
        max_weight=1.0 if block.weights is None else float(block.weights.max(initial=0.0)),
    )


def _merge_summaries(*parts: DataSummary, name_bytes: int) -> DataSummary:
    targets = [each.target for each in parts if each.target is not None]
    return DataSummary(
        sample=[block for each in parts for block in each.sample],
        categories={
            column: CategoryCounts.merged([each.categories[column] for each in parts], name_bytes)
            for column in parts[0].categories
        },
        extremes=np.min([each.extremes for each in parts], axis=0),
        target=targets[0].merged(targets) if targets else None,
        max_weight=max(each.max_weight for each in parts),
    )
