"""The first pass: a sample of the rows, the extremes and the classes. From those come the bins."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.cuts import BinCount, extreme_rows, find_cuts, find_extremes, no_extremes
from dask_frf.kernels.records import RARE, Array
from dask_frf.kernels.redundancy import redundancies
from dask_frf.model.encoding import Encoding
from dask_frf.model.streams import redundancy_partners, sample_hashes
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import reduction, task
from dask_frf.table.block import Block, check_class_count, is_sparse
from dask_frf.table.mistyped import check_is_text, check_times
from dask_frf.table.schema import Kinds, Schema, all_kinds
from dask_frf.table.table import Table

_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 200_000, 256, 2**23
SORTED_AT_ONCE = 2**18  # values of the sample, by one thread
_FEW_LEVELS = 254  # with more than this, one that the sample has only once is rare
_COARSE_BINS = BinCount(32, square_root=True)  # for joint counts
_MOST_PARTNERS = 32  # so that redundancy costs no more than linear time in the features


class Classes(NamedTuple):
    labels: Array  # sorted
    rows: Array  # that have a weight


class Outline(NamedTuple):
    """What later phases need from the survey, once the bins are chosen."""

    centre: float  # the sample's median target. Here and in the range, rows without weight do not count
    lowest: float  # target
    highest: float
    heaviest: float
    class_rows: Array


class Survey(NamedTuple):
    sample: list[Block]
    extremes: Array  # they join a sample, so that a few values among millions of zeros get a bin of their own
    classes: Classes | None
    target_range: tuple[float, float]
    heaviest: float

    @property
    def kinds(self) -> Kinds:
        """Those of the whole table: each block's are kept with its share of the sample."""
        return all_kinds(block.kinds or {} for block in self.sample)

    def outline(self) -> Outline:
        parts = [block.counting(block.targets) for block in self.sample if block.targets is not None]
        centre = float(np.median(np.concatenate(parts))) if any(map(len, parts)) else self.target_range[0]
        return Outline(centre, *self.target_range, self.heaviest, self.classes.rows if self.classes else np.empty(0))


def sample_size(n_rows: int, n_features: int) -> int:
    """Set by the shape alone: a budget must not change the forest."""
    return min(n_rows, _MOST_ROWS, max(_MOST_VALUES // n_features, _FEWEST_ROWS))


def survey(table: Table, seed: int) -> Survey:
    share = sample_size(table.n_rows, table.schema.n_features) / table.n_rows
    blocks = table.map("survey", _survey_block, seed=seed, share=share)
    found: Survey = table.runner.compute([reduction("merge-surveys", _merge, blocks)], "Surveying", blocks)[0]
    if found.heaviest == 0:
        raise ValueError("Every weight is zero. sample_weight must contain at least one non-zero number.")
    kinds = found.kinds
    check_times(table.schema, kinds)
    for column in table.reader.guessed:
        check_is_text(table.schema.label(column), kinds[column], _level_counts(found.sample, column))
    return found


def _survey_block(block: Block, first: int, seed: int, share: float) -> Survey:
    n_rows = block.values.shape[0]
    chosen = np.flatnonzero(sample_hashes(seed, first, n_rows) <= min(int(share * 2**64), 2**64 - 1))
    targets = np.zeros(1) if block.targets is None else block.counting(block.targets)
    return Survey(
        [block.take(chosen)] if n_rows else [],
        find_extremes(block.values) if share < 1 else no_extremes(block.values.shape[1]),
        _classes(block) if n_rows else None,
        (float(targets.min(initial=np.inf)), float(targets.max(initial=-np.inf))),
        1.0 if block.weights is None else float(block.weights.max(initial=0.0)),
    )


def _classes(block: Block) -> Classes | None:
    if block.labels is None:
        return None
    codes, distinct = block.labels
    return _tidy(distinct, np.bincount(block.counting(codes), minlength=len(distinct)))


def _tidy(labels: Array, rows: Array) -> Classes:
    distinct, places = np.unique(labels, return_inverse=True)
    check_class_count(len(distinct))
    return Classes(distinct, np.bincount(places, rows).astype(np.int64))


def _merge(*surveys: Survey) -> Survey:
    classes = [each.classes for each in surveys if each.classes]
    if len({found.labels.dtype.kind in "OUS" for found in classes}) > 1:
        raise ValueError("y has text in some chunks and numbers in others. Convert it to one type.")
    return Survey(
        [block for each in surveys for block in each.sample],
        np.min([each.extremes for each in surveys], axis=0),
        _tidy(*map(np.concatenate, zip(*classes, strict=True))) if classes else None,
        (min(each.target_range[0] for each in surveys), max(each.target_range[1] for each in surveys)),
        max(each.heaviest for each in surveys),
    )


def choose_bins(found: Survey, schema: Schema, bins: BinCount, most_levels: int, runner: Runner) -> Encoding:
    step = max(SORTED_AT_ONCE // sum(block.values.shape[0] for block in found.sample), 1)
    strips = [slice(j, j + step) for j in range(0, schema.n_features, step)]
    numeric = np.isin(np.arange(schema.n_features), schema.categorical, invert=True)
    jobs = [task("find-cuts", _cuts, found=found, columns=strip, numeric=numeric[strip], bins=bins) for strip in strips]
    cuts, sizes = map(np.concatenate, zip(*runner.compute(jobs), strict=True))
    levels = {column: _commonest_levels(found.sample, column, most_levels) for column in schema.categorical}
    classes = found.classes and found.classes.labels
    return Encoding(schema, cuts, np.cumsum(np.append(0, sizes)), levels, classes, found.kinds)


def _cuts(found: Survey, columns: slice, numeric: Array, bins: BinCount) -> tuple[Array, Array]:
    strips = [block.values[:, columns] for block in found.sample]
    strips = [strip.toarray() if is_sparse(strip) else strip for strip in strips]
    exact = np.result_type(np.float32, *{strip.dtype for strip in strips})
    values = np.concatenate([*strips, extreme_rows(found.extremes[:, columns]).astype(exact)], dtype=exact)
    values[:, ~numeric] = np.nan
    return find_cuts(values, bins)


def _level_counts(sample: list[Block], column: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    for block in sample:
        for name, count in zip(block.levels[column], np.bincount(block.codes(column) + 1)[1:].tolist(), strict=True):
            counts[name] += count
    return counts


def _commonest_levels(sample: list[Block], column: int, limit: int) -> list[str]:
    counts = _level_counts(sample, column)
    needed = 1 if len(counts) <= _FEW_LEVELS else 2
    ranked = sorted((-count, name) for name, count in counts.items() if count >= needed)
    return sorted(name for _, name in ranked[:limit])


def feature_redundancy(found: Survey, schema: Schema, seed: int, runner: Runner) -> Array:
    """The paper's R(a) for each feature, over the sample."""
    coarse = choose_bins(found, schema, _COARSE_BINS, _COARSE_BINS.most - RARE, runner)
    bins = np.concatenate([coarse.bins(block) for block in found.sample])
    return redundancies(bins, redundancy_partners(seed, schema.n_features, _MOST_PARTNERS))
