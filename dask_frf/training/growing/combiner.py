"""The tasks of one trunk pass: partial histograms from the chunks, their merging, and the choice of splits."""

from copy import deepcopy
from functools import reduce
from typing import NamedTuple

from dask_frf.kernels.growing import trunk as kernels
from dask_frf.kernels.growing.histogram import MAX_CELLS
from dask_frf.kernels.growing.trunk import PartialHistograms, SplitResult
from dask_frf.kernels.growing.workspace import Workspace, new_workspace
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.binned_table import BinnedTable
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.training.growing.trunk_nodes import Route, RowPartitioner, TrunkNode
from dask_frf.training.spec import ForestSpec, Preparation, TreeSetup


class Questions(NamedTuple):
    """What one tree wants from a pass. The lists follow the route's places."""

    route: Route
    limbs: list[TrunkNode]
    asks: list[Array]


class Answer(NamedTuple):
    limb: TrunkNode  # with its search carried on
    verdict: SplitResult


def histograms(
    table: BinnedTable, spec: ForestSpec, questions: list[Questions], rows: range, chunk_rows: int
) -> list[PartialHistograms]:
    """Read each tree's row of the sampling index over some chunks, and tally its open nodes."""
    partials = [
        [kernels.empty_histograms(len(asks), spec.tree_params.target) for asks in each.asks] for each in questions
    ]
    partitioner = RowPartitioner(spec, min(chunk_rows, len(rows)))
    for chunk in table.chunks(rows, chunk_rows):
        for (route, _, all_asks), sums in zip(questions, partials, strict=True):
            bag, by_limb = partitioner.sort(route, chunk)
            for here, asks, partial in zip(by_limb, all_asks, sums, strict=True):
                if len(here):
                    kernels.build_histograms(bag, here, asks, spec.tree_params.target, partitioner.work, partial)
    return [partial for sums in partials for partial in sums]


def combine(*results: list[PartialHistograms]) -> list[PartialHistograms]:
    return [reduce(kernels.merge_histograms, partials) for partials in zip(*results, strict=True)]


def choose_splits(partials: list[PartialHistograms], spec: ForestSpec, questions: list[Questions]) -> list[Answer]:
    """Choose from the merged counts. The best of the chunks' own best splits would not be the table's best."""
    work, remaining = new_workspace(0, len(spec.features), spec.tree_params), iter(partials)
    return [
        _resume(
            deepcopy(limb), asks.copy(), next(remaining), spec.features_of(route.setup.tree), spec.tree_params, work
        )
        for route, limbs, all_asks in questions
        for limb, asks in zip(limbs, all_asks, strict=True)
    ]


def _resume(
    limb: TrunkNode, asks: Array, partial: PartialHistograms, features: Array, tree_params: TreeParams, work: Workspace
) -> Answer:
    """This changes `limb` and `asks`, which must be copies: a task may run again on the same inputs."""
    limb.rows, out = int(partial.totals[-1]), NodeArrays.empty(tree_params.target.n_statistics, tree_params.target)
    if limb.rows <= MAX_CELLS:  # a root whose bag turned out small
        return Answer(limb, SplitResult(0, 0))
    out.nodes[0], out.details[0] = limb.records.nodes[0], limb.records.details[0]
    verdict = kernels.resume_search(limb.search, limb.root, asks, partial, features, tree_params, work, out.fields())
    limb.records = out.head(max(verdict.n_records, 1)).copy()
    limb.ranges.update({feature: (low, high) for feature, low, high in asks.tolist()})
    return Answer(limb, verdict)


def bag_sums(
    table: BinnedTable, spec: ForestSpec, setups: list[TreeSetup], step: Preparation, rows: range, chunk_rows: int
) -> list[Array]:
    partitioner = RowPartitioner(spec, min(chunk_rows, len(rows)))
    by_chunk = (
        [step.tally(spec, setup, chunk, partitioner.in_bag(setup, chunk)) for setup in setups]
        for chunk in table.chunks(rows, chunk_rows)
    )
    return reduce(combine_sums, by_chunk)


def combine_sums(*results: list[Array]) -> list[Array]:
    return [sum(sums[1:], sums[0]) for sums in zip(*results, strict=True)]
