"""What a kernel may ask of the target. `classification.py` and `regression.py` answer.

Rows are summed into a few *statistics*: the weight of each class, or in regression the weight and the weighted sum of
the targets. These are integers, so the order of addition cannot matter.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel_methods, uint64
from dask_frf.kernels.jit.unroll import Four
from dask_frf.kernels.layouts import Array, Record
from dask_frf.kernels.nodes import Nodes
from dask_frf.kernels.targets.leaf_sample import LeafSampler, LeafSummary


class NodeTotals(NamedTuple):
    """The sums over a node's rows."""

    n_rows: int
    weight: int
    is_pure: bool  # whether all the rows have one y
    common_y: float  # that y, if the target needs it for a leaf, or else NaN
    totals: Array  # [statistic]
    statistics: Array  # the numbers of those that are in use
    n_statistics: int
    n_weights: int  # The first so many statistics add up to the weight.
    first_scored: int  # The statistics from this one on enter a split's score.
    is_nonnegative: bool  # whether no row can lower a statistic


class NodeScratch(NamedTuple):
    """The arrays that a `NodeTotals` points to. Each has an entry for every statistic, and one for the row count."""

    totals: Array
    statistics: Array


@kernel_methods
class CompiledTarget(Protocol):
    """The part of a target that kernels use. It is a named tuple of numbers, whose methods only kernels can call.

    The properties are for Python. Arguments called `rows` are arrays of ROW, whose indices point into `y`.
    """

    @property
    def criterion(self) -> int:
        """One of the numbers in `criteria.py`."""

    @property
    def n_statistics(self) -> int: ...

    @property
    def detail_layout(self) -> np.dtype[Any]:
        """The dtype of the details, which begins with the fields of DETAIL."""

    @property
    def samples_leaves(self) -> bool:
        """Whether a leaf keeps the y of one of its rows, for which the rows' numbers must travel with them."""

    @property
    def centre(self) -> float:
        """No vote is farther from this than `max_deviation`."""

    @property
    def max_deviation(self) -> float: ...

    @property
    def gain_scale(self) -> float:
        """A gain for each unit of weight is the fall in impurity, in the user's units, times this."""

    def payload(self, y: Any, count: float) -> Any:
        """Return what a ROW holds of its y, given how much the row counts."""

    def add_to_cells(self, row: Record, cells: Four, width: int, sums: Array, base: int) -> None:
        """Add a row to the first `width` of some cells, which count from `sums[statistic, base]`."""

    def sum_rows(self, rows: Array, totals: Array) -> None:
        """Write the sum of each statistic to `totals`."""

    def find_common_y(self, rows: Array, y: Array) -> float:
        """Return the y that all the rows have, if the statistics cannot show that they do, and otherwise NaN."""

    def node_totals(self, n_rows: int, common_y: float, totals: Array, statistics: Array) -> NodeTotals:
        """Describe a node from its `totals`. This fills `statistics`."""

    def summarize_leaf(self, rows: Array, y: Array, sampler: LeafSampler, is_pure: bool) -> LeafSummary:
        """Return what a leaf needs besides its statistics."""

    def write_leaf(self, node: NodeTotals, summary: LeafSummary, out: Nodes, at: int) -> int:
        """Write a leaf's records from position `at`, and return the position after them."""

    def clear_leaf_fields(self, detail: Record) -> None:
        """Set to 0 the fields of a split's detail that only a leaf uses."""

    def merge_leaves(self, tree: Nodes, start: int, stop: int, scratch: NodeScratch, impurities: Array, to: int) -> int:
        """Write one leaf for the subtree from `start` to `stop` at position `to`, and return the position after it.

        `impurities` is float32 scratch with an entry for each of the tree's records.
        """

    def weighted_vote(self, leaf: Record, detail: Record) -> tuple[float, float]:
        """Return what a leaf's record adds to the numerator and the denominator of a merged leaf's vote."""


def new_node_scratch(target: CompiledTarget) -> NodeScratch:
    return NodeScratch(np.empty(target.n_statistics + 1, np.int64), np.empty(target.n_statistics + 1, np.uint32))


@inlined
def add_to_statistic(sums: Array, statistic: int, base: int, cells: Four, width: int, amount: int) -> None:
    statistic, base = uint64(statistic), uint64(base)
    sums[statistic, base + cells[0]] += amount
    if width > 1:
        sums[statistic, base + cells[1]] += amount
    if width > 2:
        sums[statistic, base + cells[2]] += amount
    if width > 3:
        sums[statistic, base + cells[3]] += amount
