"""Everything that decides a forest's trees, apart from the binned rows."""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.criteria import channel_count
from dask_frf.kernels.grow import Bag
from dask_frf.kernels.levels import tally_levels
from dask_frf.kernels.records import FEATURE, ROW, Array, Binned, Rules, Words
from dask_frf.kernels.sampling import MAX_DRAWS, Sampling, fill_bag
from dask_frf.model.draws import Draws
from dask_frf.model.encoding import Encoding
from dask_frf.training.binning import Totals, power_of_two_over
from dask_frf.training.settings import Settings

_LARGEST_SUM = 2.0**60  # of weights or of amounts; the rest of an int64 is room for rounding


class Recipe(NamedTuple):
    draws: Draws
    rules: Rules
    features: Array  # FEATURE
    last_bins: Array
    level_bounds: Array  # of a tree's ranks
    rank_starts: Array
    stump: Words  # the tree of an empty bag

    @property
    def n_ranks(self) -> int:
        return int(self.level_bounds[-1])

    def in_bag(self, tree: int, chunk: Binned) -> Array:
        """The ROWs that the tree draws from a chunk."""
        return self.rows_with(self.draws.index_row(tree, chunk), chunk)

    def rows_with(self, counts: Array, chunk: Binned, out: Array | None = None) -> Array:
        rows = np.empty(np.count_nonzero(counts > 0) + 1, ROW) if out is None else out
        return rows[: fill_bag(chunk, counts, self.rules, rows)]

    def bag(self, chunk: Binned, ranks: Array) -> Bag:
        return Bag(chunk.bins, chunk.targets, self.features, ranks)

    def level_sums(self, chunk: Binned, rows: Array) -> Array:
        sums = np.zeros((channel_count(self.rules) + 1, self.n_ranks), np.int64)
        tally_levels(chunk.bins, rows, self.features, self.rules, sums)
        return sums


def make_recipe(settings: Settings, encoding: Encoding, totals: Totals, n_rows: int, weighted: bool) -> Recipe:
    n_features, total_weight = encoding.schema.n_features, float(totals.weights.sum())
    if settings.bootstrap:
        rate = settings.draws(n_rows, total_weight) / total_weight
        if not rate * total_weight * MAX_DRAWS < _LARGEST_SUM:
            raise ValueError(f"max_samples asks for {rate * total_weight:g} draws. Give it as a count of rows.")
    else:
        rate = _LARGEST_SUM / power_of_two_over(total_weight) if weighted else 1.0
    rules = settings.rules(n_rows, n_features, encoding.n_classes)
    if not encoding.n_classes:
        # No row counts for more than its rate plus 1, times the most draws.
        largest = (totals.magnitude + rate * totals.weighted_magnitude) * (MAX_DRAWS if settings.bootstrap else 1)
        rules = rules._replace(centre=totals.centre, scale=_LARGEST_SUM / power_of_two_over(largest))

    features = np.zeros(n_features, FEATURE)
    features["number"] = features["column"] = np.arange(n_features)
    features["ranks"] = encoding.rank_starts
    draws = Draws(settings.seed, Sampling(settings.bootstrap, np.array([rate])))
    stump = _stump(totals, encoding.n_classes)
    return Recipe(draws, rules, features, encoding.last_bins, encoding.level_bounds, encoding.rank_starts, stump)


def _stump(totals: Totals, n_classes: int) -> Words:
    """One leaf with the table's class shares, or its mean."""
    outputs = np.argsort(-totals.weights, kind="stable")[: np.count_nonzero(totals.weights)]
    stump = Words.empty(len(outputs))
    stump.details[:] = 0
    leaf, weight = stump.fields().nodes, totals.weights.sum()
    leaf["link"] = -(2 * outputs + (outputs != outputs[-1]))
    leaf["value"] = (
        totals.weights[outputs] / weight if n_classes else totals.centre + totals.weighted_deviation / weight
    )
    return stump
