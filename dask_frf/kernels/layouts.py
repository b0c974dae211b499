"""The layouts that kernels read and write."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Record = Any  # one element of a structured array, which a kernel can change in place
Key = Any  # a uint64 hash

MISSING = 0  # the bin of a missing value, in every column
RARE = 1  # the bin of a level that has none of its own
LAST_BIN = 65_535
NUMERIC = -1  # in place of a categorical feature's position in a tree's ranks

# A tree is an array of these in depth-first order. A split sends a row to the next record if
# `uint16(bin - offset) <= span`, else `link` records on. A leaf has one record for each output that
# it votes for, its favourite first, with `link = -(2 * output + more)` and a `value` in place of the
# split's fields.
NODE = np.dtype(
    {
        "names": ["feature", "offset", "span", "link", "value"],
        "formats": ["<u4", "<u2", "<u2", "<i4", "<f8"],
        "offsets": [0, 4, 6, 8, 0],
    }
)
MAX_LINK = 2**31 - 1

# What training knew of each record, kept apart because prediction does not read it. `weight` is in fixed point.
# `rows` counts distinct in-bag rows, up to MAX_ROWS. `gain` is a split's fall in weighted impurity, or the
# weighted impurity that is left in a regression leaf.
DETAIL = np.dtype([("weight", "<i8"), ("rows", "<u4"), ("gain", "<f4")])
# A regression leaf also has its weighted target sum, in fixed point, and the `ticket` that won its lottery. The bits
# of the winner's target are `drawn` XOR those of the leaf's value, so that a pure leaf stores a 0, as a split does.
REGRESSION_DETAIL = np.dtype([*DETAIL.descr, ("amount", "<i8"), ("drawn", "<i8"), ("ticket", "<u4")])
MAX_ROWS = 2**32 - 1

# An in-bag row. `weight` is a whole number, as a float for its range. `value` is the class, or for
# regression weight x centred target in fixed point.
ROW = np.dtype([("index", "u4"), ("weight", "f4"), ("value", "i8")], align=True)

# One of a tree's features: its number in the table, its `column` in the rows at hand, where its
# levels start in the tree's `category_order`, whether it splits one level against the rest, and its
# redundancy term.
FEATURE = np.dtype(
    [("number", "u4"), ("column", "u4"), ("ranks", "i4"), ("one_level", "?"), ("bonus", "f8")], align=True
)


class BinnedChunk(NamedTuple):
    """Consecutive rows of the binned table. Parts that a fit does not have are empty."""

    first: int  # the table's number for the first of these rows
    bins: Array  # [row, feature], uint8 or uint16
    labels: Array  # uint16 class numbers
    targets: Array  # float64
    weights: Array  # float64
    groups: Array  # uint64 hashes

    def part(self, rows: range) -> "BinnedChunk":
        """Return some of the rows, counted from the first of these."""
        return BinnedChunk(self.first + rows.start, *(each[rows.start : rows.stop] for each in self[1:]))


class SparseIndex(NamedTuple):
    """Where a very sparse table in memory is not 0. It changes no result, and is empty for other tables."""

    starts: Array = np.empty(0, np.int64)  # column j has `rows[starts[j]:starts[j + 1]]`
    rows: Array = np.empty(0, np.uint32)
    bins: Array = np.empty(0, np.uint16)  # beside `rows`
    zero_bins: Array = np.empty(0, np.uint16)  # by column
    places: Array = np.empty(0, np.uint32)  # a task's scratch, by row of the table


SQUARES, ENTROPY, POISSON = range(3)  # criteria. Gini impurity is the squared error of class indicators


class TreeParams(NamedTuple):
    """What a node needs to know to split or stop. Weights and gains are in fixed point."""

    n_classes: int  # 0 for regression
    criterion: int
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_leaf_share: float = 0.0  # of the bag's weight
    min_gain: float = 0.0  # for each unit of the bag's weight
    has_bonus: bool = False  # whether any feature has a redundancy term
    centre: float = 0.0  # a target's fixed-point form is (target - centre) x scale
    scale: float = 1.0
    reach: float = 1.0  # no target is farther from the centre


def ends_a_leaf(links: Array) -> Array:
    return (links <= 0) & (links & 1 == 0)


def ends_a_node(links: Array) -> Array:
    return (links > 0) | ends_a_leaf(links)


def detail_layout(params: TreeParams) -> np.dtype[Any]:
    return DETAIL if params.n_classes else REGRESSION_DETAIL


def record_bytes(params: TreeParams) -> int:
    return NODE.itemsize + detail_layout(params).itemsize


class Nodes(NamedTuple):
    """A tree, a part of one, or several in a row."""

    nodes: Array  # NODE
    details: Array  # DETAIL or REGRESSION_DETAIL


class NodeArrays(NamedTuple):
    """`Nodes` outside the kernels: rows of uint32, which NumPy and Zarr copy and compare bit for bit."""

    nodes: Array
    details: Array

    @classmethod
    def empty(cls, length: int, params: TreeParams) -> "NodeArrays":
        return cls(*(np.empty((length, layout.itemsize // 4), "<u4") for layout in (NODE, detail_layout(params))))

    def fields(self) -> Nodes:
        layout = DETAIL if self.details.shape[1] == DETAIL.itemsize // 4 else REGRESSION_DETAIL
        return Nodes(fields(self.nodes, NODE), fields(self.details, layout))

    def head(self, length: int) -> "NodeArrays":
        return NodeArrays(self.nodes[:length], self.details[:length])

    def copy(self) -> "NodeArrays":
        return NodeArrays(self.nodes.copy(), self.details.copy())


def fields(words: Array, layout: np.dtype[Any]) -> Array:
    return words.reshape(-1).view(layout)
