"""The first pass: a sample of the rows, the extremes and the classes. From those come the bins."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.binning.bin_edges import BinCount, extreme_rows, find_bin_edges, find_extremes, no_extremes
from dask_frf.kernels.binning.redundancy import redundancies
from dask_frf.kernels.growing.category_order import MANY_CATEGORIES, MIN_ROWS
from dask_frf.kernels.layouts import RARE, Array
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.categories import without_repeats
from dask_frf.model.random_streams import redundancy_partners, sample_hashes
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import reduction, task
from dask_frf.table.block import Block, hashes_of, is_sparse
from dask_frf.table.mistyped import are_mostly_dates, check_is_text, check_times
from dask_frf.table.schema import Kinds, Schema, all_kinds
from dask_frf.table.table import Table
from dask_frf.targets.classification.labels import check_class_count
from dask_frf.targets.classification.target import ClassificationTarget
from dask_frf.targets.target import Target, TargetStats, TargetSummary
from dask_frf.training.binning.category_counts import Counts

_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 200_000, 256, 2**23
SORTED_AT_ONCE = 2**18  # values of the sample, by one thread
_NAMES_SHARE = 64  # one task's result keeps the text of categories in up to this part of the budget
_COARSE_BINS = BinCount(32, square_root=True)  # for joint counts
_MOST_PARTNERS = 32  # so that redundancy costs no more than linear time in the features


class TableStats(NamedTuple):
    """What later phases need from the survey, once the bins are chosen."""

    target: TargetStats
    heaviest: float
    well_populated: frozenset[int]
    text_row_bytes: int  # on average


class DataSummary(NamedTuple):
    sample: list[Block]  # whose `category_names` are hashes
    categories: dict[int, Counts]
    extremes: Array  # they join a sample, so that a few values among millions of zeros get a bin of their own
    target: TargetSummary | None  # None if there are no rows
    heaviest: float

    @property
    def kinds(self) -> Kinds:
        """Those of the whole table: each block's are kept with its share of the sample."""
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
        text = sum(counts.text_bytes for counts in self.categories.values()) // self.n_sampled
        return TableStats(self.target.stats(criterion), self.heaviest, self.well_populated(n_rows), text)


def sample_size(n_rows: int, n_features: int) -> int:
    """Set by the shape alone: a budget must not change the forest."""
    return min(n_rows, _MOST_ROWS, max(_MOST_VALUES // n_features, _FEWEST_ROWS))


def summarize(table: Table, target_type: type[Target], seed: int, budget: int = sys.maxsize) -> DataSummary:
    room = budget // _NAMES_SHARE // max(len(table.schema.categorical), 1)
    share = sample_size(table.n_rows, table.schema.n_features) / table.n_rows
    blocks = table.map("survey", _survey_block, target_type=target_type, seed=seed, share=share, room=room)
    whole = reduction("merge-surveys", partial(_merge, room=room), blocks)
    found: DataSummary = table.runner.compute([whole], "Summarizing", blocks)[0]
    if found.heaviest == 0:
        raise ValueError("Every weight is zero. sample_weight must contain at least one non-zero number.")
    kinds = found.kinds
    check_times(table.schema, kinds)
    for column in table.reader.guessed:
        check_is_text(table.schema.label(column), kinds[column], found.categories[column].numerals)
    return found


def _survey_block(
    block: Block, first: int, target_type: type[Target], seed: int, share: float, room: int = sys.maxsize
) -> DataSummary:
    n_rows = block.values.shape[0]
    chosen = np.flatnonzero(sample_hashes(seed, first, n_rows) <= min(int(share * 2**64), 2**64 - 1))
    sample = block.take(chosen)
    hashes: dict[int, Any] = {column: hashes_of(names) for column, names in sample.category_names.items()}
    categories = {
        column: Counts.of(names, hashes[column], np.bincount(sample.codes(column) + 1)[1:], room)
        for column, names in sample.category_names.items()
    }
    return DataSummary(
        [sample._replace(category_names=hashes)] if n_rows else [],
        categories,
        find_extremes(block.values) if share < 1 else no_extremes(block.values.shape[1]),
        target_type.summarize(block, chosen) if n_rows else None,
        1.0 if block.weights is None else float(block.weights.max(initial=0.0)),
    )


def count_classes(table: Table) -> tuple[Table, Target]:
    """Return the table with its rows counted, and the number of classes. X is read only to count its rows."""
    source = table.without_features() if table.lengths is not None and not table.reader.named else table
    parts = table.runner.compute(source.map("count-classes", _length_and_labels), "Counting classes")
    lengths, labels = zip(*parts, strict=True)
    n_classes = len(set().union(*labels))
    check_class_count(n_classes)
    return replace(table, lengths=list(lengths)), ClassificationTarget(np.arange(n_classes))


def _length_and_labels(block: Block, first: int) -> tuple[int, list[Any]]:
    return block.values.shape[0], [] if block.labels is None else block.labels.tolist()


def _merge(*surveys: DataSummary, room: int = sys.maxsize) -> DataSummary:
    targets = [each.target for each in surveys if each.target is not None]
    return DataSummary(
        [block for each in surveys for block in each.sample],
        {j: Counts.merged([each.categories[j] for each in surveys], room) for j in surveys[0].categories},
        np.min([each.extremes for each in surveys], axis=0),
        targets[0].merged(targets) if targets else None,
        max(each.heaviest for each in surveys),
    )


def choose_bins(
    found: DataSummary, schema: Schema, target: Target, bins: BinCount, names: dict[int, list[str]], runner: Runner
) -> BinMapper:
    """Find the numeric columns' cuts. The categorical columns get a bin for each of their `names`."""
    step = max(SORTED_AT_ONCE // sum(block.values.shape[0] for block in found.sample), 1)
    strips = [slice(j, j + step) for j in range(0, schema.n_features, step)]
    numeric = np.isin(np.arange(schema.n_features), schema.categorical, invert=True)
    jobs = [task("find-cuts", _cuts, found=found, columns=strip, numeric=numeric[strip], bins=bins) for strip in strips]
    edges, sizes = map(np.concatenate, zip(*runner.compute(jobs), strict=True))
    kinds = found.kinds
    category_names = {column: without_repeats(each, kinds[column]) for column, each in names.items()}
    return BinMapper(schema, edges, np.cumsum(np.append(0, sizes)), category_names, target, kinds)


def _cuts(found: DataSummary, columns: slice, numeric: Array, bins: BinCount) -> tuple[Array, Array]:
    strips = [block.values[:, columns] for block in found.sample]
    strips = [strip.toarray() if is_sparse(strip) else strip for strip in strips]
    exact = np.result_type(np.float32, *{strip.dtype for strip in strips})
    values = np.concatenate([*strips, extreme_rows(found.extremes[:, columns]).astype(exact)], dtype=exact)
    values[:, ~numeric] = np.nan
    return find_bin_edges(values, bins)


def feature_redundancy(found: DataSummary, schema: Schema, target: Target, seed: int, runner: Runner) -> Array:
    """The paper's R(a) for each feature, over the sample."""
    commonest = {j: each.hashes[each.commonest(_COARSE_BINS.most - RARE)] for j, each in found.categories.items()}
    # Which category is which does not matter here, so their hashes serve as their names.
    coarse = choose_bins(found, schema, target, _COARSE_BINS, _spelled(commonest), runner)
    bins = np.concatenate(
        [coarse.bins(block._replace(category_names=_spelled(block.category_names))) for block in found.sample]
    )
    return redundancies(bins, redundancy_partners(seed, schema.n_features, _MOST_PARTNERS))


def _spelled(hashes: dict[int, Any]) -> dict[int, list[str]]:
    return {column: [f"#{each}" for each in some.tolist()] for column, some in hashes.items()}
