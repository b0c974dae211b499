"""The first pass: a sample of the rows, the extremes and the classes. From those come the bins."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.cuts import SQUARE_ROOT, find_cuts, widen_extremes
from dask_frf.kernels.records import LAST_BIN, RARE, Array
from dask_frf.model.draws import sample_hashes
from dask_frf.model.encoding import Encoding
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import reduction, task
from dask_frf.table.block import Block, check_class_count
from dask_frf.table.schema import Schema
from dask_frf.table.table import Table

_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 200_000, 256, 2**23
_FEW_LEVELS = 254  # with more than this, one that the sample has only once is rare


class Survey(NamedTuple):
    sample: list[Block]
    least: Array  # of each column
    most: Array
    classes: Array | None
    target_range: tuple[float, float]
    heaviest: float

    def outline(self) -> "Outline":
        targets = [block.targets for block in self.sample if block.targets is not None]
        centre = float(np.median(np.concatenate(targets))) if targets else 0.0
        return Outline(centre, max(abs(extreme - centre) for extreme in self.target_range), self.heaviest)


class Outline(NamedTuple):
    """What the fixed-point sums need from the survey."""

    centre: float  # the sample's median target
    farthest: float  # of any target from the centre
    heaviest: float


def sample_size(n_rows: int, n_features: int) -> int:
    """Set by the shape alone: a budget must not change the forest."""
    return min(n_rows, _MOST_ROWS, max(_MOST_VALUES // n_features, _FEWEST_ROWS))


def survey(table: Table, seed: int) -> Survey:
    share = sample_size(table.n_rows, table.schema.n_features) / table.n_rows
    blocks = table.map("survey", _survey_block, seed=seed, share=share)
    found: Survey = table.runner.compute([reduction("merge-surveys", _merge, blocks)], "Surveying", blocks)[0]
    if found.heaviest == 0:
        raise ValueError("Every weight is zero. sample_weight must contain at least one non-zero number.")
    return found


def _survey_block(block: Block, first: int, seed: int, share: float) -> Survey:
    n_rows, n_features = block.values.shape
    least, most = np.full(n_features, np.inf), np.full(n_features, -np.inf)
    widen_extremes(block.values, least, most)
    chosen = np.flatnonzero(sample_hashes(seed, first, n_rows) <= min(int(share * 2**64), 2**64 - 1))
    targets = np.zeros(1) if block.targets is None else block.targets
    return Survey(
        [block.take(chosen)] if len(chosen) else [],
        least,
        most,
        block.labels.distinct if block.labels and n_rows else None,
        (targets.min(initial=np.inf), targets.max(initial=-np.inf)),
        1.0 if block.weights is None else block.weights.max(initial=0.0),
    )


def _merge(*surveys: Survey) -> Survey:
    classes = [each.classes for each in surveys if each.classes is not None]
    if len({found.dtype.kind in "OUS" for found in classes}) > 1:
        raise ValueError("y has text in some chunks and numbers in others. Convert it to one type.")
    merged = np.unique(np.concatenate(classes)) if classes else None
    check_class_count(0 if merged is None else len(merged))
    return Survey(
        [block for each in surveys for block in each.sample],
        np.min([each.least for each in surveys], axis=0),
        np.max([each.most for each in surveys], axis=0),
        merged,
        (min(each.target_range[0] for each in surveys), max(each.target_range[1] for each in surveys)),
        max(each.heaviest for each in surveys),
    )


def choose_bins(found: Survey, schema: Schema, max_bins: int, runner: Runner) -> Encoding:
    least, most = found.least.copy(), found.most.copy()
    least[list(schema.categorical)], most[list(schema.categorical)] = np.inf, -np.inf  # codes need no cuts
    sampled = sum(len(block.values) for block in found.sample)
    step = max(2**19 // sampled, 1)
    jobs = [
        task("find-cuts", _cuts, sample=found.sample, columns=slice(j, j + step), least=least, most=most, bins=max_bins)
        for j in range(0, schema.n_features, step)
    ]
    cuts, sizes = map(np.concatenate, zip(*runner.compute(jobs), strict=True))
    most_levels = LAST_BIN - RARE if max_bins == SQUARE_ROOT else max_bins - RARE
    levels = {column: _commonest_levels(found.sample, column, most_levels) for column in schema.categorical}
    classes = None if found.classes is None else np.sort(found.classes)
    return Encoding(schema, cuts, np.cumsum(np.append(0, sizes)), levels, classes)


def _cuts(sample: list[Block], columns: slice, least: Array, most: Array, bins: int) -> tuple[Array, Array]:
    values = np.concatenate([block.values[:, columns] for block in sample])
    return find_cuts(values, least[columns], most[columns], bins)


def _commonest_levels(sample: list[Block], column: int, limit: int) -> list[str]:
    counts: Counter[str] = Counter()
    for block in sample:
        found = np.bincount(block.values[:, column].astype(np.intp) + 1)[1:]
        for name, count in zip(block.levels[column], found.tolist(), strict=True):
            counts[name] += count
    needed = 1 if len(counts) <= _FEW_LEVELS else 2
    ranked = sorted((-count, name) for name, count in counts.items() if count >= needed)
    return sorted(name for _, name in ranked[:limit])
