"""All that differs between classification and regression: a node's sums, a split's score, a leaf.

Sums are kept in *channels*: one for each class, or WEIGHT and AMOUNT for regression. They are
integers, so that the order of addition cannot matter.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.compiler import inlined
from dask_frf.kernels.lanes import Lanes, as_float
from dask_frf.kernels.records import MAX_ROWS, Array, Nodes, Record, Rules

WEIGHT, AMOUNT = 0, 1


class Node(NamedTuple):
    """A node's rows, summed up."""

    rows: int
    weight: int
    target: float  # regression: the target that all rows share, else NaN
    totals: Array  # by channel
    channels: Array  # those in use come first
    n_channels: int
    n_weighing: int  # the first so many channels add up to the weight
    first_scored: int  # the channels from this one on enter the score


def channel_count(rules: Rules) -> int:
    return rules.n_classes or 2


@inlined
def add_row(sums: Array, cell: int, row: Record, rules: Rules) -> None:
    """Count a row in `sums[channel, cell]`."""
    if rules.n_classes:
        sums[np.uint64(row["value"]), np.uint64(cell)] += np.int64(row["weight"])
    else:
        sums[WEIGHT, np.uint64(cell)] += np.int64(row["weight"])
        sums[AMOUNT, np.uint64(cell)] += row["value"]


@inlined
def add_totals(rows: Array, rules: Rules, totals: Array) -> None:
    """Sum rows by channel."""
    if rules.n_classes > 2:
        for channel in range(rules.n_classes):
            totals[channel] = 0
        for i in range(len(rows)):
            totals[np.uint64(rows[i]["value"])] += np.int64(rows[i]["weight"])
        return
    weight = amount = 0  # two sums stay in registers
    for i in range(len(rows)):
        row_weight, value = np.int64(rows[i]["weight"]), rows[i]["value"]
        weight += row_weight
        amount += value * row_weight if rules.n_classes else value
    totals[0], totals[1] = weight - amount if rules.n_classes else weight, amount


@inlined
def shared_target(rows: Array, targets: Array) -> float:
    """The regression target of all the rows, or NaN if they differ."""
    if len(targets) == 0:
        return np.nan
    first = targets[rows[0]["index"]]
    for i in range(1, len(rows)):
        if targets[rows[i]["index"]] != first:
            return np.nan
    return first


@inlined
def describe(n_rows: int, target: float, totals: Array, rules: Rules, channels: Array) -> Node:
    if not rules.n_classes:
        channels[0], channels[1] = WEIGHT, AMOUNT
        return Node(n_rows, totals[WEIGHT], target, totals, channels, 2, 1, 1)
    weight = present = 0
    for label in range(rules.n_classes):
        channels[np.uint64(present)] = label
        present += totals[label] > 0
        weight += totals[label]
    # Of two classes, each tells as much as the other.
    return Node(n_rows, weight, target, totals, channels, present, present, 1 if present == 2 else 0)


@inlined
def is_pure(node: Node) -> bool:
    return (node.n_channels == 1) | (node.target == node.target)


@inlined
def channel_score(left: Lanes, total: int, left_weight: Lanes, right_weight: Lanes) -> Lanes:
    """A channel's part of the score: (wL x wR x (left mean - right mean))^2.

    Summed over the classes and divided by wL x wR x w, it is the fall in weighted Gini impurity; for
    regression, in squared error. A difference of means does not cancel as sums of squares do.
    """
    gap = as_float(left) * right_weight + as_float(left - total) * left_weight
    return gap * gap


@inlined
def gain_of(score: float, node: Node) -> float:
    """The fall in weighted impurity, from a score that is already divided by wL x wR."""
    return score * (2 if node.n_weighing == 2 else 1) / node.weight


@inlined
def write_record(out: Nodes, at: int, link: int, weight: int, amount: int, n_rows: int, gain: float) -> None:
    out.nodes[at]["link"] = link
    detail = out.details[at]
    detail["weight"], detail["amount"], detail["rows"], detail["gain"] = weight, amount, min(n_rows, MAX_ROWS), gain


@inlined
def write_leaf(node: Node, rules: Rules, out: Nodes, at: int) -> int:
    """Write a leaf's records from position `at`, and return the position after them."""
    if not rules.n_classes:
        amount = node.totals[AMOUNT]
        mean = rules.centre + amount / node.weight / rules.scale
        out.nodes[at]["value"] = node.target if is_pure(node) else mean
        write_record(out, at, 0, node.weight, amount, node.rows, 0.0)
        return at + 1
    favourite = 0
    for k in range(1, node.n_channels):
        if node.totals[node.channels[k]] > node.totals[node.channels[favourite]]:
            favourite = k
    for k in range(node.n_channels):
        label, more = np.int64(node.channels[k - (k <= favourite) if k else favourite]), k + 1 < node.n_channels
        out.nodes[at + k]["value"] = node.totals[label] / node.weight
        write_record(out, at + k, -(2 * label + more), node.totals[label], 0, node.rows, 0.0)
    return at + node.n_channels
