"""How a tree is encoded. No other module reads a link, or compares a bin with a split's fields.

A tree is an array of NODE records in depth-first order. A split is one record. Its left child is the next record, and
its right child is `link` records on. It sends a row left if `uint16(bin - offset) <= span`. That one test covers a
threshold with the missing values on either side, and one category against the rest.

A leaf has one record for each component of its vote that is not 0, with the largest first. Such a record has a `value`
in place of the split's fields, and `link = -(2 * component + has_more)`.

The functions marked `inlined_or_numpy` take one record in a kernel, or an array of them in Python.
"""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, inlined_or_numpy, int64, kernel, uint64
from dask_frf.kernels.jit.lanes import Lanes, select
from dask_frf.kernels.layouts import MISSING, Array, Record

NODE = np.dtype(
    {
        "names": ["feature", "offset", "span", "link", "value"],
        "formats": ["<u4", "<u2", "<u2", "<i4", "<f8"],
        "offsets": [0, 4, 6, 8, 0],
    }
)

# What training knew of each record. It is kept apart, because prediction does not read it. A target may add fields.
DETAIL = np.dtype(
    [
        ("weight", "<i8"),  # in fixed point
        ("rows", "<u4"),  # distinct in-bag rows, up to MAX_ROWS
        ("gain", "<f4"),  # a split's fall in weighted impurity, or the weighted impurity left in a regression leaf
    ]
)

MAX_LINK = 2**31 - 1
MAX_ROWS = 2**32 - 1
NO_NODE = -1  # in place of a leaf's child
_SIGN = 2**15  # Adding it turns uint16 into int16 of the same order.


class Nodes(NamedTuple):
    """The records of a tree, of a part of one, or of several trees in a row."""

    nodes: Array  # NODE
    details: Array  # the target's `detail_layout`


def most_records(n_rows: int) -> int:
    """Bound the length of a subtree. It has fewer splits than rows, and a row adds at most one record to a leaf."""
    return 2 * n_rows


# Reading the links


@inlined_or_numpy
def is_split(node: Record) -> Any:
    return node["link"] > 0


@inlined_or_numpy
def is_leaf(node: Record) -> Any:
    return node["link"] <= 0


@inlined_or_numpy
def right_child(split: Record, at: Any) -> Any:
    """Return the position of the right child of the split at position `at`."""
    return at + int64(split["link"])


@inlined_or_numpy
def leaf_component(leaf: Record) -> Any:
    """Return the component of the vote that a leaf's record holds: a class number, or 0 in regression."""
    return -int64(leaf["link"]) >> 1


@inlined_or_numpy
def leaf_has_more(leaf: Record) -> Any:
    """Say whether the next record belongs to the same leaf."""
    return leaf["link"] & 1 == 1


@inlined_or_numpy
def ends_a_leaf(node: Record) -> Any:
    return (node["link"] <= 0) & (node["link"] & 1 == 0)


@inlined_or_numpy
def ends_a_node(node: Record) -> Any:
    return is_split(node) | ends_a_leaf(node)


@inlined
def node_end(nodes: Array, at: int) -> int:
    """Return the position after the last record of the node that starts at `at`."""
    while not ends_a_node(nodes[at]):
        at += 1
    return at + 1


@inlined
def subtree_end(nodes: Array, at: int) -> int:
    """Return the position after the last record of the subtree that starts at `at`."""
    while is_split(nodes[at]):
        at = right_child(nodes[at], at)
    return node_end(nodes, at)


def node_numbers(nodes: Array) -> Array:
    """Number the nodes depth first. Return each record's node, and then the node that a next record would be of."""
    return np.append(0, ends_a_node(nodes).cumsum())


def children(nodes: Array) -> Array:
    """Return the numbers of a whole tree's children, as `[left or right, node]`, with NO_NODE for a leaf."""
    numbers = node_numbers(nodes)
    splits = np.flatnonzero(is_split(nodes))
    found = np.full((2, numbers[-1]), NO_NODE)
    found[0, numbers[splits]] = numbers[splits + 1]
    found[1, numbers[splits]] = numbers[right_child(nodes[splits], splits)]
    return found


# Writing records


@inlined_or_numpy
def set_right_child(split: Record, distance: int) -> None:
    """Make a record a split whose right child is so many records on."""
    split["link"] = distance


@inlined
def set_left_bins(split: Record, feature: int, first: int, last: int) -> None:
    """Have a split send left the bins from `first` to `last`."""
    split["feature"] = feature
    split["offset"] = first
    split["span"] = last - first


@inlined
def set_leaf(leaf: Record, component: int, value: float, has_more: bool) -> None:
    leaf["value"] = value
    leaf["link"] = -(2 * component + has_more)


@inlined
def set_detail(details: Array, at: int, weight: int, n_rows: int, gain: float) -> None:
    # This takes the array, since Numba warns when one function gets both a record and one that extends it.
    detail = details[uint64(at)]
    detail["weight"] = weight
    detail["rows"] = min(n_rows, MAX_ROWS)
    detail["gain"] = gain


# Left or right


@inlined_or_numpy
def goes_left(bin_: Any, split: Record) -> Any:
    return np.uint16(bin_ - split["offset"]) <= split["span"]


@inlined_or_numpy
def first_left_bin(split: Record) -> Any:
    return int64(split["offset"])


@inlined_or_numpy
def last_left_bin(split: Record) -> Any:
    return int64(split["offset"]) + int64(split["span"])


def missing_goes_left(splits: Array) -> Array:
    return np.asarray(splits["offset"] == MISSING)


@inlined
def lanes_go_left(bins: Lanes, split: Record) -> Lanes:
    """Apply `goes_left` to lanes of uint16 bins."""
    return bins - split["offset"] <= split["span"]


@inlined
def signed_test(split: Record) -> tuple[int, int]:
    """Return the two numbers that `signed_lanes_go_left` needs, each to be stored as an int16."""
    return split["offset"] + _SIGN, split["span"] + 1 - _SIGN


@inlined
def signed_lanes_go_left(bins: Lanes, offset: int, limit: int) -> Lanes:
    """Apply `goes_left` to bins in int16 lanes, which compare faster than unsigned ones."""
    return bins - offset < limit


@inlined
def distance_to_child(bin_: int, node: Record, may_move: bool) -> int:
    """Return how many records on a row goes, which is 0 at a leaf. It takes no branch that could be mispredicted."""
    link = max(int64(node["link"]), 0) * may_move
    return min(link, select(goes_left(bin_, node), 1, MAX_LINK))


@inlined
def copy_with_self_loops(nodes: Array, column_stride: int, out: Array) -> None:
    """Copy a tree for `distance_in_copy`, which needs no test for a leaf.

    In the copy no bin is below a leaf's span, and a leaf links to itself. A feature becomes its offset in a row's bins.
    """
    for at in range(len(nodes)):
        node, copy = nodes[at], out[at]
        link = int64(node["link"])
        copy["feature"] = select(link > 0, node["feature"] * column_stride, 0)
        copy["offset"] = node["offset"]
        copy["span"] = select(link > 0, node["span"] + 1, 0)
        copy["link"] = max(link, 0)


@inlined
def distance_in_copy(bin_: int, node: Record) -> int:
    """Do as `distance_to_child` does, for a record from `copy_with_self_loops`."""
    is_left = np.uint16(bin_ - node["offset"]) < node["span"]
    return uint64(select(is_left, 1, int64(node["link"])))


# Records from a file


@kernel
def are_valid(nodes: Array, first: int, tree_ends: Array, n_features: int, vote_width: int) -> bool:
    """Say whether every record keeps a traversal in bounds, since the other kernels trust them.

    `nodes` starts at the forest's record `first`, and `tree_ends` with the end of that record's tree. Successive calls
    must overlap by one record, because a leaf's records are checked in pairs.
    """
    tree = 0
    valid = True
    for i in range(len(nodes)):
        if first + i == tree_ends[tree]:
            tree += 1
        node = nodes[i]
        remaining = tree_ends[tree] - first - i
        split_is_valid = (node["feature"] < n_features) & (node["link"] < remaining)
        leaf_is_valid = (leaf_component(node) < vote_width) & (node["link"] & 1 < remaining)
        if leaf_has_more(node) and i + 1 < len(nodes):
            leaf_is_valid &= is_leaf(nodes[i + 1])
        valid &= split_is_valid if is_split(node) else leaf_is_valid
    return valid
