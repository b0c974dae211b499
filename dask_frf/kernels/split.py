"""The one split search. It is a resumable step, so that branches and the trunk can share it.

A search draws features while `wanted` asks for more, and shows each one's histogram to `consider`.
A branch does that in a loop; the trunk waits for a pass over the table in between.
"""

import numpy as np

from dask_frf.kernels.compiler import inlined, int64, uint64
from dask_frf.kernels.criteria import Node, channel_score, cut_score, gain_of, is_pure, write_record
from dask_frf.kernels.hashing import below, derive
from dask_frf.kernels.lanes import (
    WORD_LANES,
    Lanes,
    as_float,
    highest,
    lane_numbers,
    load,
    lowest,
    running_sum,
    spread,
    spread_last,
    store,
    where,
)
from dask_frf.kernels.records import LAST_BIN, MISSING, Array, Key, Nodes, Record, Rules

# What goes left. The first two take the cells up to the best one, with or without the missing values.
MISSING_LEFT, MISSING_RIGHT, ONE_CELL = 0, 1, 2
NONE = -1

SEARCH = np.dtype(
    [
        ("drawn", "i8"),
        ("tried", "i8"),  # features that varied: constant ones do not count toward max_features
        ("feature", "i8"),  # the best so far, or NONE
        ("gain", "f8"),
        ("merit", "f8"),  # the gain, plus the redundancy term
        ("cell", "i8"),
        ("side", "i8"),
        ("left_weight", "i8"),
        ("left_rows", "i8"),  # kept by the trunk alone
        ("has_missing", "?"),
    ],
    align=True,
)


@inlined
def may_split(node: Node, depth: int, rules: Rules) -> bool:
    large_enough = node.rows >= max(rules.min_samples_split, 2 * rules.min_samples_leaf)
    large_enough &= node.weight >= 2 * rules.min_leaf_share * node.bag_weight
    return large_enough & (depth < rules.max_depth) & (not is_pure(node))


@inlined
def draw_feature(key: Key, drawn: int, n_features: int, order: Array, swaps: Array) -> int:
    """One step of the shuffle that a node's key stands for."""
    here = uint64(drawn)
    there = swaps[here] = np.uint32(drawn + below(derive(key, drawn), n_features - drawn))
    order[here], order[there] = order[there], order[here]
    return order[here]


@inlined
def undo_draws(drawn: int, order: Array, swaps: Array) -> None:
    """Put `order` back to 0, 1, 2, ..., so that the next node's draws depend on its key alone."""
    for step in range(drawn):
        order[step], order[swaps[step]] = step, swaps[step]


@inlined
def wanted(search: Record, node: Node, rules: Rules) -> int:
    """How many more features to try. Past `max_features`, one at a time until one can split."""
    enough = 1 if node.rows == 2 and not rules.has_bonus else rules.max_features  # two rows split one way only
    return max(enough - search["tried"], 1 if search["feature"] == NONE else 0)


@inlined
def _go_left(histogram: Array, channel: int, start: int, side: int, carried: Array) -> Lanes:
    """A channel's left sums for the next cuts: the paper's left dictionary, eight cuts at a time."""
    cells = load(histogram[channel], start)
    if side == ONE_CELL:
        return cells
    left = running_sum(cells) + load(carried[channel], 0)
    store(carried[channel], 0, spread_last(left))
    return left


@inlined
def sweep(
    histogram: Array, n_cells: int, side: int, node: Node, rules: Rules, carried: Array
) -> tuple[float, int, int]:
    """The best score (negative if there is no valid cut), its first cell and its left weight."""
    counter = len(histogram) - 1
    left_out = -1 if side == MISSING_RIGHT else 0
    for k in range(node.first_scored, node.n_channels):
        store(carried[node.channels[k]], 0, left_out * histogram[node.channels[k], MISSING])
    store(carried[counter], 0, left_out * histogram[counter, MISSING])
    carried_weight = 0
    for k in range(node.n_weighing if side == MISSING_RIGHT else 0):
        carried_weight -= histogram[node.channels[k], MISSING]

    lightest = max(int64(np.ceil(rules.min_leaf_share * node.bag_weight)), 1)
    before, best, best_cell, best_weight = spread(carried_weight), spread(-1.0), spread(0), spread(0)
    for start in range(0, n_cells, WORD_LANES):
        weight = load(histogram[node.channels[0]], start)
        for k in range(1, node.n_weighing):
            weight = weight + load(histogram[node.channels[k]], start)
        if side != ONE_CELL:
            weight = running_sum(weight) + before
            before = spread_last(weight)
        valid = (weight >= lightest) & (weight <= node.weight - lightest)
        if rules.min_samples_leaf > 1:
            rows = _go_left(histogram, counter, start, side, carried)
            valid = valid & (rows >= rules.min_samples_leaf) & (rows <= node.rows - rules.min_samples_leaf)

        weights, score = (as_float(weight), as_float(spread(node.weight) - weight)), spread(0.0)
        for k in range(node.first_scored, node.n_channels):
            channel = node.channels[k]
            left = _go_left(histogram, channel, start, side, carried)
            score = score + channel_score(left, node.totals[channel], weights, node, rules)
        score = cut_score(score, weights, rules)

        better = valid & (score > best)
        best = where(better, score, best)
        best_cell = where(better, lane_numbers(weight) + start, best_cell)
        best_weight = where(better, weight, best_weight)

    top = highest(best)
    cell = lowest(where(best == top, best_cell, n_cells))
    return top, cell, highest(where(best_cell == cell, best_weight, 0))


@inlined
def consider(
    search: Record,
    features: Array,
    picked: int,
    histogram: Array,
    n_cells: int,
    has_missing: bool,
    node: Node,
    rules: Rules,
    carried: Array,
) -> bool:
    """Try a feature that varies in the node, and say whether it is the best so far.

    Ties go to the first feature drawn, then to missing values on the left, then to the lowest cut.
    """
    feature, improved = features[uint64(picked)], False
    search["tried"] += 1
    first_side = ONE_CELL if feature["one_level"] else MISSING_LEFT
    last_side = max(first_side, MISSING_RIGHT if has_missing else MISSING_LEFT)
    for side in range(first_side, last_side + 1):
        score, cell, left_weight = sweep(histogram, n_cells, side, node, rules, carried)
        gain = gain_of(score, node, rules)
        merit = gain + feature["bonus"] * node.weight
        if score >= 0 and (search["feature"] == NONE or merit > search["merit"]):
            search["feature"], search["merit"], search["gain"] = picked, merit, gain
            search["cell"], search["side"], search["left_weight"] = cell, side, left_weight
            search["has_missing"], improved = has_missing, True
    return improved


@inlined
def found_split(search: Record, node: Node, rules: Rules) -> bool:
    return (search["feature"] != NONE) & (search["gain"] >= rules.min_gain * node.bag_weight)


@inlined
def write_split(search: Record, features: Array, gap: tuple[int, int], node: Node, out: Nodes, at: int) -> None:
    """Write the best split, given the occupied bins on either side of its cut. Its link comes later."""
    under, over = gap
    if search["side"] == ONE_CELL:
        first = last = under
    else:
        last = (under + over - 1) >> 1 if under != MISSING else MISSING  # the middle of the gap
        # Where training saw no missing value, one goes with the heavier side.
        heavier_left = search["left_weight"] > node.weight - search["left_weight"]
        missing_left = search["side"] == MISSING_LEFT if search["has_missing"] else heavier_left
        first = MISSING if missing_left else MISSING + 1
    split = out.nodes[at]
    split["feature"], split["offset"], split["span"] = features[search["feature"]]["number"], first, last - first
    write_record(out, at, 1, node.weight, 0, node.rows, search["gain"])


@inlined
def goes_left(bin_: int, split: Record) -> bool:
    return (int64(bin_) - int64(split["offset"])) & LAST_BIN <= split["span"]
