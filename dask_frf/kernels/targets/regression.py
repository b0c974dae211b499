"""Regression inside the kernels. A row's payload is its weighted target in fixed point."""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, uint64
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.jit.unroll import Four
from dask_frf.kernels.layouts import Array, Record
from dask_frf.kernels.nodes import DETAIL, Nodes, is_split, right_child, set_detail, set_leaf
from dask_frf.kernels.targets import criteria
from dask_frf.kernels.targets.compiled_target import NodeScratch, NodeTotals, add_to_statistic
from dask_frf.kernels.targets.leaf_sample import (
    EMPTY_SUMMARY,
    LeafSampler,
    LeafSummary,
    merge_summaries,
    read_sample,
    sample_rows,
    write_sample,
)

_WEIGHT, _TARGET_SUM = 0, 1  # the statistics

# A leaf also keeps the sum of its rows' payloads, and its leaf sample. A split has 0 in these fields.
REGRESSION_DETAIL = np.dtype([*DETAIL.descr, ("target_sum", "<i8"), ("sample", "<i8"), ("priority", "<u4")])


class CompiledRegression(NamedTuple):
    """A `CompiledTarget`, which describes the methods. A target in fixed point is `(y - centre) * scale`."""

    criterion: int
    centre: float = 0.0
    scale: float = 1.0
    max_deviation: float = 1.0

    @property
    def n_statistics(self) -> int:
        return 2

    @property
    def detail_layout(self) -> np.dtype[Any]:
        return REGRESSION_DETAIL

    @property
    def samples_leaves(self) -> bool:
        return True

    @property
    def gain_scale(self) -> float:
        return criteria.gain_scale(self.criterion, self.scale)

    def payload(self, y: Any, count: float) -> Any:
        return np.rint((y - self.centre) * self.scale * count)

    def add_to_cells(self, row: Record, cells: Four, width: int, sums: Array, base: int) -> None:
        weight, payload = int64(row["weight"]), row["payload"]
        add_to_statistic(sums, _WEIGHT, base, cells, width, weight)
        add_to_statistic(sums, _TARGET_SUM, base, cells, width, payload)

    def sum_rows(self, rows: Array, totals: Array) -> None:
        weight = target_sum = 0
        for i in rolled(len(rows)):
            weight += int64(rows[i]["weight"])
            target_sum += rows[i]["payload"]
        totals[_WEIGHT] = weight
        totals[_TARGET_SUM] = target_sum

    def find_common_y(self, rows: Array, y: Array) -> float:
        first = y[rows[0]["index"]]
        for i in range(1, len(rows)):
            if y[rows[i]["index"]] != first:
                return np.nan
        return first

    def node_totals(self, n_rows: int, common_y: float, totals: Array, statistics: Array) -> NodeTotals:
        statistics[0] = _WEIGHT
        statistics[1] = _TARGET_SUM
        return NodeTotals(
            n_rows=n_rows,
            weight=totals[_WEIGHT],
            is_pure=not np.isnan(common_y),
            common_y=common_y,
            totals=totals,
            statistics=statistics,
            n_statistics=2,
            n_weights=1,
            first_scored=1,
            is_nonnegative=False,
        )

    def summarize_leaf(self, rows: Array, y: Array, sampler: LeafSampler, is_pure: bool) -> LeafSummary:
        impurity_sum = 0 if is_pure else _impurity_sum(self, rows, y)
        priority, sample = sample_rows(rows, y, sampler)
        return impurity_sum, priority, sample

    def write_leaf(self, node: NodeTotals, summary: LeafSummary, out: Nodes, at: int) -> int:
        target_sum = node.totals[_TARGET_SUM]
        if node.is_pure:
            mean, impurity = node.common_y, 0.0
        else:
            mean = self.centre + target_sum / node.weight / self.scale
            largest = self.max_deviation * self.scale
            impurity = criteria.leaf_impurity(self.criterion, node.weight, float(target_sum), summary[0], largest)
        leaf, detail = out.nodes[uint64(at)], out.details[uint64(at)]
        set_leaf(leaf, 0, mean, False)
        set_detail(out.details, at, node.weight, node.n_rows, max(impurity, 0.0))
        detail["target_sum"] = target_sum
        write_sample(summary, leaf, detail)
        return at + 1

    def clear_leaf_fields(self, detail: Record) -> None:
        detail["target_sum"] = detail["sample"] = detail["priority"] = 0

    def merge_leaves(self, tree: Nodes, start: int, stop: int, scratch: NodeScratch, impurities: Array, to: int) -> int:
        scratch.totals[:] = 0
        summary = EMPTY_SUMMARY
        for at in range(stop - 1, start - 1, -1):
            record, detail = tree.nodes[at], tree.details[at]
            if is_split(record):
                impurities[at] = detail["gain"] + impurities[at + 1] + impurities[right_child(record, at)]
            else:
                impurities[at] = detail["gain"]
                scratch.totals[_WEIGHT] += detail["weight"]
                scratch.totals[_TARGET_SUM] += detail["target_sum"]
                summary = merge_summaries(summary, read_sample(record, detail))
        # The node was split, so its rows have no common y.
        node = self.node_totals(int64(tree.details[start]["rows"]), np.nan, scratch.totals, scratch.statistics)
        end = self.write_leaf(node, summary, tree, to)
        tree.details[to]["gain"] = impurities[start]  # Leaves keep their impurity, and not its sum.
        return end

    def weighted_vote(self, leaf: Record, detail: Record) -> tuple[float, float]:
        weight = float(detail["weight"]) or 1.0  # Model format 1 has trees of no weight.
        return weight * leaf["value"], weight


@inlined
def _impurity_sum(target: CompiledRegression, rows: Array, y: Array) -> int:
    """Return the one further sum that a leaf's impurity needs. No split depends on it."""
    impurity_sum = 0
    for i in range(len(rows)):
        deviation = (y[rows[i]["index"]] - target.centre) / target.max_deviation
        impurity_sum += int64(np.rint(criteria.impurity_term(target.criterion, rows[i]["payload"], deviation)))
    return impurity_sum
