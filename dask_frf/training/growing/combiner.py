"""The tasks of one trunk pass: partial histograms from the chunks, their merging, and the choice of splits."""

from copy import deepcopy
from functools import reduce
from typing import NamedTuple

from dask_frf.kernels.growing.histogram import MAX_CELLS
from dask_frf.kernels.growing.trunk import (
    PartialHistograms,
    SplitResult,
    build_histograms,
    empty_histograms,
    merge_histograms,
    resume_search,
)
from dask_frf.kernels.growing.workspace import Workspace, new_workspace
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.binned_table import BinnedTable
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.training.growing.trunk_nodes import Route, RowPartitioner, TrunkNode
from dask_frf.training.spec import ForestSpec, SetupStep, TreeSetup


class TreeRequests(NamedTuple):
    """The histograms that one tree needs from a pass. The lists follow the route's positions."""

    route: Route
    nodes: list[TrunkNode]
    requests: list[Array]  # HISTOGRAM_REQUEST


class NodeResult(NamedTuple):
    node: TrunkNode  # with its search carried on
    split: SplitResult


def partial_histograms(
    table: BinnedTable, spec: ForestSpec, trees: list[TreeRequests], rows: range, chunk_rows: int
) -> list[PartialHistograms]:
    """Read each tree's row of the sampling index over some rows, and build the histograms of its open nodes."""
    target = spec.tree_params.target
    by_tree = [[empty_histograms(len(requests), target) for requests in tree.requests] for tree in trees]
    partitioner = RowPartitioner(spec, min(chunk_rows, len(rows)))
    for chunk in table.chunks(rows, chunk_rows):
        for tree, by_node in zip(trees, by_tree, strict=True):
            inputs, rows_by_node = partitioner.partition(tree.route, chunk)
            for node_rows, requests, histograms in zip(rows_by_node, tree.requests, by_node, strict=True):
                if len(node_rows):
                    build_histograms(inputs, node_rows, requests, target, partitioner.work, histograms)
    return [histograms for by_node in by_tree for histograms in by_node]


def combine(*results: list[PartialHistograms]) -> list[PartialHistograms]:
    """Merge the results of several tasks, node by node."""
    return [reduce(merge_histograms, partials) for partials in zip(*results, strict=True)]


def choose_splits(merged: list[PartialHistograms], spec: ForestSpec, trees: list[TreeRequests]) -> list[NodeResult]:
    """Choose from the merged histograms. The best of the chunks' own best splits would not be the table's best."""
    work = new_workspace(0, len(spec.features), spec.tree_params)
    histograms, results = iter(merged), []
    for tree in trees:
        features = spec.features_of(tree.route.setup.tree)
        for node, requests in zip(tree.nodes, tree.requests, strict=True):
            results.append(_search(node, requests, next(histograms), features, spec.tree_params, work))
    return results


def _search(
    node: TrunkNode,
    requests: Array,
    histograms: PartialHistograms,
    features: Array,
    params: TreeParams,
    work: Workspace,
) -> NodeResult:
    node, requests = deepcopy(node), requests.copy()  # A task may run again on the same inputs.
    node.n_rows = int(histograms.totals[-1])
    if node.n_rows <= MAX_CELLS:  # It is a root whose bag turned out small.
        return NodeResult(node, SplitResult(n_records=0, left_rows=0))
    out = NodeArrays.empty(params.target.n_statistics, params.target)
    out.nodes[0], out.details[0] = node.records.nodes[0], node.records.details[0]
    split = resume_search(node.search, node.context, requests, histograms, features, params, work, out.fields())
    node.records = out.head(max(split.n_records, 1)).copy()
    node.bin_ranges.update({feature: (low, high) for feature, low, high in requests.tolist()})
    return NodeResult(node, split)


def partial_sums(
    table: BinnedTable, spec: ForestSpec, setups: list[TreeSetup], step: SetupStep, rows: range, chunk_rows: int
) -> list[Array]:
    """Return each tree's sums for a step of its setup, over some rows."""
    partitioner = RowPartitioner(spec, min(chunk_rows, len(rows)))
    by_chunk = (
        [step.sum_rows(spec, setup, chunk, partitioner.in_bag(setup, chunk)) for setup in setups]
        for chunk in table.chunks(rows, chunk_rows)
    )
    return reduce(combine_sums, by_chunk)


def combine_sums(*results: list[Array]) -> list[Array]:
    """Add the results of several tasks, tree by tree."""
    return [sum(sums[1:], sums[0]) for sums in zip(*results, strict=True)]
