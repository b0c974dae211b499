"""All that differs between classification and regression: a node's sums, a split's score, a leaf.

Sums are kept in *channels*: one for each class, or WEIGHT and AMOUNT for regression. They are
integers, so that the order of addition cannot matter.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, uint64
from dask_frf.kernels.jit.lanes import Lanes, as_float, broadcast, reinterpret, where
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.jit.unroll import Four
from dask_frf.kernels.layouts import ENTROPY, MAX_ROWS, POISSON, SQUARES, Array, Nodes, Record, TreeParams
from dask_frf.kernels.targets.leaf_sample import Entry, regression_detail, write_entry

WEIGHT, AMOUNT = 0, 1
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
LIGHT = 2**52  # a whole number from 0 to below this is the mantissa of its sum with it
_LIGHT_BITS = int(np.float64(LIGHT).view(np.int64))
_LOG_2 = math.log(2)
_LOG_SPAN = 64.0  # a target that far below `reach` in its logarithm has an amount of 0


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
    bag_weight: int  # the weight of its tree's root
    counts_rows: bool  # whether its histograms need their last channel


def channel_count(params: TreeParams) -> int:
    return params.n_classes or 2


@inlined
def _add(sums: Array, channel: int, base: int, cells: Four, width: int, amount: int) -> None:
    channel, base = uint64(channel), uint64(base)
    sums[channel, base + cells[0]] += amount
    if width > 1:
        sums[channel, base + cells[1]] += amount
    if width > 2:
        sums[channel, base + cells[2]] += amount
    if width > 3:
        sums[channel, base + cells[3]] += amount


@inlined
def add_row(row: Record, cells: Four, width: int, params: TreeParams, sums: Array, base: int) -> None:
    """Count a row in the first `width` of some cells, which count from `sums[:, base]`."""
    weight, value = int64(row["weight"]), row["value"]
    if params.n_classes:
        _add(sums, value, base, cells, width, weight)
    else:
        _add(sums, WEIGHT, base, cells, width, weight)
        _add(sums, AMOUNT, base, cells, width, value)


@inlined
def add_totals(rows: Array, params: TreeParams, totals: Array) -> None:
    """Sum rows by channel."""
    if params.n_classes > 2:
        for channel in rolled(params.n_classes):
            totals[channel] = 0
        for i in rolled(len(rows)):
            totals[uint64(rows[i]["value"])] += int64(rows[i]["weight"])
        return
    weight = amount = 0  # two sums stay in registers
    for i in rolled(len(rows)):
        row_weight, value = int64(rows[i]["weight"]), rows[i]["value"]
        weight += row_weight
        amount += value * row_weight if params.n_classes else value
    totals[0], totals[1] = weight - amount if params.n_classes else weight, amount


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
def describe(n_rows: int, target: float, totals: Array, params: TreeParams, channels: Array, bag_weight: int) -> Node:
    """`bag_weight` may be 0 for a root."""
    counts_rows = params.min_samples_leaf > 1
    if not params.n_classes:
        channels[0], channels[1], weight = WEIGHT, AMOUNT, totals[WEIGHT]
        return Node(n_rows, weight, target, totals, channels, 2, 1, 1, bag_weight or weight, counts_rows)
    weight = present = 0
    for label in rolled(params.n_classes):
        channels[uint64(present)] = label
        present += totals[label] > 0
        weight += totals[label]
    first_scored = 1 if present == 2 and params.criterion == SQUARES else 0  # two classes have equal squares
    return Node(
        n_rows, weight, target, totals, channels, present, present, first_scored, bag_weight or weight, counts_rows
    )


@inlined
def is_pure(node: Node) -> bool:
    return (node.n_channels == 1) | (node.target == node.target)


@inlined
def log(positive: Lanes) -> Lanes:
    """The natural logarithm, from the exponent and a series for a mantissa near 1. libm has no lanes."""
    exponent = (reinterpret(positive) - _ROOT_HALF) >> 52
    mantissa = reinterpret(reinterpret(positive) - exponent * (1 << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = broadcast(2 / 19)
    for power in range(17, 0, -2):
        series = series * (ratio * ratio) + 2 / power
    return as_float(exponent) * _LOG_2 + ratio * series


@inlined
def _surprise(part: Lanes, weight: Lanes, expected: float) -> Lanes:
    """part x log(its mean / the node's mean), and 0 for an empty part."""
    return where(part > 0.0, part * log(part / (weight * expected)), 0.0)


@inlined
def sides(left: Lanes, total: int, is_light: bool) -> tuple[Lanes, Lanes]:
    """The sums on either side of some cuts, as floats. `is_light` promises that all are from 0 to below LIGHT."""
    if is_light:
        exact = reinterpret(left + _LIGHT_BITS) - LIGHT
        return exact, broadcast(float(total)) - exact
    return as_float(left), as_float(broadcast(total) - left)


@inlined
def channel_score(left: Lanes, total: int, weights: tuple[Lanes, Lanes], node: Node, params: TreeParams) -> Lanes:
    """A channel's part in the scores of some cuts, given its left sums and the weight of each side.

    For squares it is (wL x wR x (left mean - right mean))^2: a difference of means does not cancel
    as sums of squares do. Entropy and Poisson deviance have one formula between them.
    """
    left_sum, right_sum = sides(left, total, (node.weight < LIGHT) & (params.n_classes > 0))
    if params.criterion == SQUARES:
        gap = left_sum * weights[1] - right_sum * weights[0]
        return gap * gap
    mean = total / node.weight
    score = _surprise(left_sum, weights[0], mean) + _surprise(right_sum, weights[1], mean)
    if params.criterion == POISSON:  # a side must not predict 0
        return where((left > 0) & (left < total), score, np.nan)
    return score


@inlined
def cut_score(summed: Lanes, weights: tuple[Lanes, Lanes], params: TreeParams) -> Lanes:
    """What orders a node's cuts, from the sum of `channel_score`. It is never negative, and NaN if invalid."""
    if params.criterion == SQUARES:
        return summed / (weights[0] * weights[1])
    return where(summed < 0.0, broadcast(0.0), summed)


@inlined
def gain_per_score(node: Node, params: TreeParams) -> tuple[int, float]:
    """The fall in weighted impurity for each unit of `cut_score`, as a fraction."""
    if params.criterion == SQUARES:
        return 2 if node.n_weighing == 2 else 1, float(node.weight)
    return 1, _LOG_2 if params.criterion == ENTROPY else 1.0


def gain_scale(params: TreeParams) -> float:
    """A gain for each unit of weight is the impurity's fall, in the user's units, times this."""
    return params.scale * params.scale if params.criterion == SQUARES else params.scale


@inlined
def second_moment(rows: Array, targets: Array, params: TreeParams) -> int:
    """One more sum, from which a regression leaf's impurity follows. No split depends on it."""
    moment = 0
    for i in range(len(rows) if len(targets) else 0):
        share = (targets[rows[i]["index"]] - params.centre) / params.reach
        if params.criterion == POISSON:
            share = math.log(share) / _LOG_SPAN if rows[i]["value"] else 0.0
        moment += int64(np.rint(rows[i]["value"] * share))
    return moment


@inlined
def _impurity(node: Node, moment: int, params: TreeParams) -> float:
    amount, top = float(node.totals[AMOUNT]), params.reach * params.scale
    if params.criterion == POISSON:
        return moment * _LOG_SPAN - amount * math.log(amount / node.weight / top) if amount else 0.0
    return moment * top - amount * amount / node.weight


@inlined
def write_record(out: Nodes, at: int, link: int, weight: int, n_rows: int, gain: float, params: TreeParams) -> None:
    out.nodes[uint64(at)]["link"] = link
    detail = out.details[uint64(at)]
    detail["weight"], detail["rows"], detail["gain"] = weight, min(n_rows, MAX_ROWS), gain
    if not params.n_classes:
        more = regression_detail(out, at)
        more["amount"], more["drawn"], more["ticket"] = 0, 0, 0


@inlined
def write_leaf(node: Node, moment: int, winner: Entry, params: TreeParams, out: Nodes, at: int) -> int:
    """Write a leaf's records from position `at`, and return the position after them."""
    if not params.n_classes:
        amount = node.totals[AMOUNT]
        mean = params.centre + amount / node.weight / params.scale
        out.nodes[at]["value"] = node.target if is_pure(node) else mean
        impurity = 0.0 if is_pure(node) else max(_impurity(node, moment, params), 0.0)
        write_record(out, at, 0, node.weight, node.rows, impurity, params)
        regression_detail(out, at)["amount"] = amount
        write_entry(winner, out, at)
        return at + 1
    favourite = 0
    for k in rolled(1, node.n_channels):
        if node.totals[node.channels[k]] > node.totals[node.channels[favourite]]:
            favourite = k
    for k in rolled(node.n_channels):
        label, more = int64(node.channels[k - (k <= favourite) if k else favourite]), k + 1 < node.n_channels
        out.nodes[at + k]["value"] = node.totals[label] / node.weight
        write_record(out, at + k, -(2 * label + more), node.totals[label], node.rows, 0.0, params)
    return at + node.n_channels
