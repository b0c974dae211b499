"""Give a row, or a group, to each tree that drew none.

Draws are independent, so with few groups or a tiny `max_samples` a bag can come out empty. Its tree could only vote
for the table's mean, and would pull every prediction toward it.
"""

from functools import partial

import numpy as np

from dask_frf.kernels.hashing import hash_rows
from dask_frf.kernels.layouts import Array, BinnedChunk, Key
from dask_frf.model.binned_table import BinnedTable
from dask_frf.model.random_streams import FALLBACKS, key_of
from dask_frf.model.sampler import Sampler, units_of
from dask_frf.runtime.runner import Dependency, Runner
from dask_frf.runtime.tasks import reduction, spans, task
from dask_frf.training.binning.totals import TableTotals
from dask_frf.training.planning.plan import Plan

_FIRST_ROWS = 1024
_SURE_DRAWS = 64  # A bag that expects so many is empty less than once in 10^27 times.

# By tree: the priority and the name of its best row or group. The lowest priority wins.
BestUnits = dict[int, tuple[float, int]]


def may_be_empty(sampler: Sampler, totals: TableTotals) -> bool:
    """Say whether the totals leave a real chance of an empty bag. They do not tell how many groups there are."""
    bootstrap, rates, factors = sampler.sampling
    if not bootstrap or len(factors):
        return bootstrap
    # No row is drawn at a rate above 1.
    highest_rate = rates.max() * totals.max_weight
    return bool((rates * totals.weights).sum() / max(highest_rate, 1.0) < _SURE_DRAWS)


def find_fallbacks(
    sampler: Sampler, trees: range, binned: Dependency, n_rows: int, plan: Plan, runner: Runner
) -> dict[int, int]:
    """Return `Sampler.fallbacks`. The first rows often show that no tree needs one, which saves a pass."""
    check = partial(task, "check-bags", _find_best_units, binned, sampler=sampler)
    first_rows = range(min(n_rows, _FIRST_ROWS))
    (found,) = runner.compute([check(trees=list(trees), rows=first_rows)])
    if found and n_rows > len(first_rows):
        parts = [check(trees=list(found), rows=rows) for rows in spans(range(n_rows), plan.chunk_rows)]
        (found,) = runner.compute([reduction("merge-bags", _merge_best_units, parts)], "Checking the bags", parts)
    return {tree: unit for tree, (_, unit) in found.items()}


def _find_best_units(table: BinnedTable, sampler: Sampler, trees: list[int], rows: range) -> BestUnits:
    """For each tree that drew none of these rows, choose one in proportion to its rate."""
    chunk = table._replace(bins=np.empty((len(table.bins), 0))).chunk(rows)  # Draws do not depend on the features.
    rates = _rates(sampler, chunk)
    units, unit_rates = _by_unit(chunk, rates)
    if unit_rates.sum() >= _SURE_DRAWS:
        return {}
    found = {}
    for tree in trees:
        if not sampler.draw_counts(tree, chunk).any():
            if sampler.subsamples:
                units, unit_rates = _by_unit(chunk, np.sign(rates) * sampler.in_subsample(tree, chunk))
            priorities = _exponentials(key_of(sampler.seed, FALLBACKS, tree), units) / unit_rates
            found[tree] = (priorities.min(), int(units[priorities.argmin()])) if len(units) else (np.inf, 0)
    return found


def _by_unit(chunk: BinnedChunk, rates: Array) -> tuple[Array, Array]:
    """Return the rows or groups that can be drawn, and the highest rate in each."""
    units, positions = np.unique(units_of(chunk)[rates > 0], return_inverse=True)
    highest = np.zeros(len(units))
    np.maximum.at(highest, positions, rates[rates > 0])
    return units, highest


def _rates(sampler: Sampler, chunk: BinnedChunk) -> Array:
    """Return the rate at which each row is drawn, which is 0 for one that would count for nothing."""

    def by_row(by_class: Array) -> Array:
        return by_class[chunk.y] if len(by_class) > 1 else by_class

    weights = np.ldexp(chunk.weights, sampler.weight_exponent) if len(chunk.weights) else np.ones(len(chunk.bins))
    if len(sampler.sampling.factors):  # Weights then multiply the draws, and only a weight of 0 changes a rate.
        weights = np.sign(weights * by_row(sampler.sampling.factors))
    return np.minimum(by_row(sampler.sampling.rates) * weights, 1.0)


def _exponentials(key: Key, units: Array) -> Array:
    """Return an exponential random number for each row or group. Divided by rates, the least is a weighted draw."""
    hashes = np.full(len(units), key, np.uint64)
    hash_rows(units[:, None], np.ones(1, np.uint64), hashes)
    return -np.log((hashes + 1.0) / 2.0**64)


def _merge_best_units(*parts: BestUnits) -> BestUnits:
    """Keep the trees that drew nothing in any part."""
    return {tree: min(part[tree] for part in parts) for tree in parts[0] if all(tree in part for part in parts)}
