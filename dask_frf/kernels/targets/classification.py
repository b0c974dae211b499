"""Classification inside the kernels. A row's payload is its class, and each class has a statistic: its weight."""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import int64, uint64
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.jit.unroll import Four
from dask_frf.kernels.layouts import Array, Record
from dask_frf.kernels.nodes import DETAIL, Nodes, is_leaf, leaf_component, set_detail, set_leaf
from dask_frf.kernels.targets.compiled_target import NodeScratch, NodeTotals, add_to_statistic
from dask_frf.kernels.targets.criteria import scores_two_classes_alike
from dask_frf.kernels.targets.leaf_sample import EMPTY_SUMMARY, LeafSampler, LeafSummary


class CompiledClassification(NamedTuple):
    """A `CompiledTarget`, which describes the methods."""

    criterion: int
    n_classes: int

    @property
    def n_statistics(self) -> int:
        return self.n_classes

    @property
    def detail_layout(self) -> np.dtype[Any]:
        return DETAIL

    @property
    def samples_leaves(self) -> bool:
        return False

    @property
    def centre(self) -> float:
        return 0.0

    @property
    def max_deviation(self) -> float:
        return 1.0

    @property
    def gain_scale(self) -> float:
        return 1.0

    def payload(self, y: Any, count: float) -> Any:
        return y

    def add_to_cells(self, row: Record, cells: Four, width: int, sums: Array, base: int) -> None:
        add_to_statistic(sums, row["payload"], base, cells, width, int64(row["weight"]))

    def sum_rows(self, rows: Array, totals: Array) -> None:
        if self.n_classes > 2:
            for label in rolled(self.n_classes):
                totals[label] = 0
            for i in rolled(len(rows)):
                totals[uint64(rows[i]["payload"])] += int64(rows[i]["weight"])
            return
        weight = second_class = 0  # Two sums stay in registers.
        for i in rolled(len(rows)):
            weight += int64(rows[i]["weight"])
            second_class += rows[i]["payload"] * int64(rows[i]["weight"])
        totals[0] = weight - second_class
        totals[1] = second_class

    def find_common_y(self, rows: Array, y: Array) -> float:
        return np.nan

    def node_totals(self, n_rows: int, common_y: float, totals: Array, statistics: Array) -> NodeTotals:
        weight = n_present = 0
        for label in rolled(self.n_classes):
            statistics[uint64(n_present)] = label  # The next class overwrites an absent one, without a branch.
            n_present += totals[label] > 0
            weight += totals[label]
        return NodeTotals(
            n_rows=n_rows,
            weight=weight,
            is_pure=n_present == 1,
            common_y=np.nan,
            totals=totals,
            statistics=statistics,
            n_statistics=n_present,
            n_weights=n_present,
            first_scored=1 if n_present == 2 and scores_two_classes_alike(self.criterion) else 0,
            is_nonnegative=True,
        )

    def summarize_leaf(self, rows: Array, y: Array, sampler: LeafSampler, is_pure: bool) -> LeafSummary:
        return EMPTY_SUMMARY

    def write_leaf(self, node: NodeTotals, summary: LeafSummary, out: Nodes, at: int) -> int:
        labels, n_present = node.statistics, node.n_statistics
        heaviest = 0
        for k in rolled(1, n_present):
            if node.totals[labels[k]] > node.totals[labels[heaviest]]:
                heaviest = k
        for k in rolled(n_present):
            # The heaviest class comes first, so each class before it moves back by one record.
            source = k - 1 if k <= heaviest else k
            label = int64(labels[uint64(heaviest if k == 0 else source)])
            set_leaf(out.nodes[uint64(at + k)], label, node.totals[label] / node.weight, k + 1 < n_present)
            set_detail(out.details, at + k, node.totals[label], node.n_rows, 0.0)
        return at + n_present

    def clear_leaf_fields(self, detail: Record) -> None:
        pass

    def merge_leaves(self, tree: Nodes, start: int, stop: int, scratch: NodeScratch, impurities: Array, to: int) -> int:
        scratch.totals[:] = 0
        for at in range(start, stop):
            if is_leaf(tree.nodes[at]):
                scratch.totals[leaf_component(tree.nodes[at])] += tree.details[at]["weight"]
        node = self.node_totals(int64(tree.details[start]["rows"]), np.nan, scratch.totals, scratch.statistics)
        return self.write_leaf(node, EMPTY_SUMMARY, tree, to)

    def weighted_vote(self, leaf: Record, detail: Record) -> tuple[float, float]:
        weight = float(detail["weight"]) or leaf["value"]  # Model format 1 has trees of no weight.
        return weight, weight
