"""The tasks of one trunk pass: partial histograms from the chunks, their merging, and the choice of splits."""

from copy import deepcopy
from functools import reduce
from typing import NamedTuple

from dask_frf.kernels import trunk as kernels
from dask_frf.kernels.criteria import channel_count
from dask_frf.kernels.grow import workspace
from dask_frf.kernels.histogram import CELLS
from dask_frf.kernels.records import Array, Words
from dask_frf.kernels.trunk import Partial, Verdict
from dask_frf.model.binned import BinnedTable
from dask_frf.training.limbs import Limb, Route
from dask_frf.training.recipe import Recipe


class Questions(NamedTuple):
    """What one tree wants from a pass. The lists follow the route's slots."""

    route: Route
    limbs: list[Limb]
    asks: list[Array]


class Answer(NamedTuple):
    limb: Limb  # with its search carried on
    verdict: Verdict


def histograms(
    table: BinnedTable, recipe: Recipe, questions: list[Questions], rows: range, chunk_rows: int
) -> list[Partial]:
    """Read each tree's row of the sampling index over some chunks, and tally its open nodes."""
    partials = [[kernels.empty_partial(len(asks), recipe.rules) for asks in each.asks] for each in questions]
    work = workspace(min(chunk_rows, len(rows)), len(recipe.features), recipe.rules)
    for chunk in table.chunks(rows, chunk_rows):
        for (route, _, all_asks), sums in zip(questions, partials, strict=True):
            bag = recipe.bag(chunk, route.ranks)
            for here, asks, partial in zip(route.rows_by_slot(chunk, recipe), all_asks, sums, strict=True):
                if len(here):
                    kernels.tally(bag, here, asks, recipe.rules, work, partial)
    return [partial for sums in partials for partial in sums]


def combine(*results: list[Partial]) -> list[Partial]:
    return [reduce(kernels.merge, partials) for partials in zip(*results, strict=True)]


def choose_splits(partials: list[Partial], recipe: Recipe, questions: list[Questions]) -> list[Answer]:
    """Choose from the merged counts. The best of the chunks' own best splits would not be the table's best."""
    work = workspace(0, len(recipe.features), recipe.rules)
    # Copies, because a task may run again on the same inputs.
    asked = deepcopy([pair for each in questions for pair in zip(each.limbs, each.asks, strict=True)])
    answers = []
    for (limb, asks), partial in zip(asked, partials, strict=True):
        limb.rows, out = int(partial.totals[-1]), Words.empty(channel_count(recipe.rules))
        out.nodes[0], out.details[0] = limb.records.nodes[0], limb.records.details[0]
        verdict = Verdict(0, 0)
        if limb.rows > CELLS:
            verdict = kernels.resume(
                limb.search, asks, partial, limb.depth, recipe.features, recipe.rules, work, out.fields()
            )
        limb.records = out.head(max(verdict.records, 1)).copy()
        limb.ranges.update({feature: (low, high) for feature, low, high in asks.tolist()})
        answers.append(Answer(limb, verdict))
    return answers


def level_sums(table: BinnedTable, recipe: Recipe, trees: range, rows: range, chunk_rows: int) -> list[Array]:
    sums = [0] * len(trees)
    for chunk in table.chunks(rows, chunk_rows):
        for k, tree in enumerate(trees):
            sums[k] += recipe.level_sums(chunk, recipe.in_bag(tree, chunk))
    return sums  # type: ignore[return-value]


def combine_level_sums(*results: list[Array]) -> list[Array]:
    return [sum(sums[1:], sums[0]) for sums in zip(*results, strict=True)]
