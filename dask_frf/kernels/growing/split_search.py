"""The one split search. It is a resumable step, so that branches and the trunk can share it.

A search draws features while `wanted` asks for more, and shows their histograms to `consider`.
A branch does that in a loop; the trunk waits for a pass over the table in between.
"""

import numpy as np

from dask_frf.kernels.growing.histogram_batch import MISSING_LEFT, ONE_CELL, Laid, Sheet, close, erase, strip_at
from dask_frf.kernels.hashing import below, derive
from dask_frf.kernels.jit.compiler import inlined, int64, uint64
from dask_frf.kernels.jit.lanes import (
    WORD_LANES,
    Lanes,
    broadcast,
    broadcast_last,
    highest,
    lane_numbers,
    load,
    lowest,
    running_sum,
    store,
    where,
)
from dask_frf.kernels.jit.loops import rolled
from dask_frf.kernels.layouts import MISSING, Array, Key, Nodes, Record, TreeParams
from dask_frf.kernels.targets.criteria import (
    LIGHT,
    Node,
    channel_score,
    cut_score,
    gain_per_score,
    is_pure,
    sides,
    write_record,
)

NONE = -1

SEARCH = np.dtype(
    [
        ("drawn", "i8"),
        ("tried", "i8"),  # features that varied: constant ones do not count toward max_features
        ("feature", "i8"),  # the best so far, or NONE
        ("score", "f8"),
        ("merit", "f8"),  # the score, plus the redundancy term
        ("cell", "i8"),
        ("side", "i8"),
        ("left_weight", "i8"),
        ("left_rows", "i8"),  # kept by the trunk alone
        ("has_missing", "?"),
    ],
    align=True,
)


@inlined
def may_split(node: Node, depth: int, params: TreeParams) -> bool:
    large_enough = node.rows >= max(params.min_samples_split, 2 * params.min_samples_leaf)
    large_enough &= node.weight >= 2 * params.min_leaf_share * node.bag_weight
    return large_enough & (depth < params.max_depth) & (not is_pure(node))


@inlined
def draw_feature(key: Key, drawn: int, n_features: int, order: Array, swaps: Array) -> int:
    """One step of the shuffle that a node's key stands for."""
    here = uint64(drawn)
    there = swaps[here] = np.uint32(drawn + below(derive(key, drawn), n_features - drawn))
    feature = order[there]
    order[there], order[here] = order[here], feature
    return feature


@inlined
def undo_draws(drawn: int, order: Array, swaps: Array) -> None:
    """Put `order` back to 0, 1, 2, ..., so that the next node's draws depend on its key alone."""
    for step in rolled(drawn):
        order[step], order[swaps[step]] = step, swaps[step]


@inlined
def wanted(search: Record, node: Node, params: TreeParams) -> int:
    """How many more features to try. Past `max_features`, one at a time until one can split."""
    enough = 1 if node.rows == 2 and not params.has_bonus else params.max_features  # two rows split one way only
    return max(enough - search["tried"], 1 if search["feature"] == NONE else 0)


@inlined
def _go_left(sheet: Sheet, channel: int, start: int) -> Lanes:
    """A channel's left sums for the next cuts: the paper's left dictionary, eight cuts at a time."""
    sums, before = running_sum(load(sheet.sums[channel], start)), load(sheet.carried[channel], 0)
    store(sheet.carried[channel], 0, before + broadcast_last(sums))
    return before + sums


@inlined
def _void_unless_both_have(least: int, left: Lanes, total: int, score: Lanes) -> Lanes:
    """NaN for a cut with too little on either side. A mask would cost more to keep, without AVX-512."""
    return where((left >= least) & (left <= total - least), score, np.nan)


@inlined
def _sweep(sheet: Sheet, n_cells: int, node: Node, params: TreeParams) -> tuple[float, int, int]:
    """The best score (negative if there is no valid cut), its first cell and its left weight.

    Strips add up to 0, so it leaves `sheet.carried` at 0, as it found it.
    """
    lightest = max(int64(np.ceil(params.min_leaf_share * node.bag_weight)), 1)
    before, best, best_cell, best_weight = broadcast(0), broadcast(-1.0), broadcast(0), broadcast(0)
    for start in rolled(0, n_cells, WORD_LANES):
        weight = load(sheet.sums[node.channels[0]], start)
        for k in rolled(1, node.n_weighing):
            weight = weight + load(sheet.sums[node.channels[k]], start)
        weight = running_sum(weight)
        weight, before = before + weight, before + broadcast_last(weight)
        score = _void_unless_both_have(lightest, weight, node.weight, broadcast(0.0))
        if node.counts_rows:
            rows = _go_left(sheet, len(sheet.sums) - 1, start)
            score = _void_unless_both_have(params.min_samples_leaf, rows, node.rows, score)

        weights = sides(weight, node.weight, node.weight < LIGHT)
        for k in rolled(node.first_scored, node.n_channels):
            channel = node.channels[k]
            score = score + channel_score(_go_left(sheet, channel, start), node.totals[channel], weights, node, params)
        score = cut_score(score, weights, params)

        better = score > best
        best = where(better, score, best)
        best_cell = where(better, lane_numbers(weight) + start, best_cell)
        best_weight = where(better, weight, best_weight)

    top = highest(best)
    cell = lowest(where(best == top, best_cell, n_cells))
    return top, cell, highest(where(best_cell == cell, best_weight, 0))


@inlined
def consider(search: Record, features: Array, sheet: Sheet, laid: Laid, node: Node, params: TreeParams) -> bool:
    """Try the strips, erase them, and say whether one had the best split so far.

    Ties go to the first feature drawn, then to missing values on the left, then to the lowest cut.
    Features with a redundancy term must come one at a time.
    """
    close(sheet, laid, node)
    score, cell, left_weight = _sweep(sheet, laid[1], node, params)
    erase(sheet, laid, node)
    strip, merit = strip_at(sheet, laid, cell), score
    if params.has_bonus:
        times, over = gain_per_score(node, params)
        merit += features[strip["feature"]]["bonus"] * node.weight * over / times
    if score < 0 or (search["feature"] != NONE and merit <= search["merit"]):
        return False
    search["feature"], search["merit"], search["score"] = strip["feature"], merit, score
    search["cell"], search["side"], search["left_weight"] = cell - int64(strip["start"]), strip["side"], left_weight
    search["has_missing"] = strip["has_missing"]
    return True


@inlined
def _gain(search: Record, node: Node, params: TreeParams) -> float:
    times, over = gain_per_score(node, params)
    return float(search["score"] * times / over)


@inlined
def found_split(search: Record, node: Node, params: TreeParams) -> bool:
    return search["feature"] != NONE and (
        not params.min_gain or _gain(search, node, params) >= params.min_gain * node.bag_weight
    )


@inlined
def write_split(
    search: Record, features: Array, gap: tuple[int, int], node: Node, params: TreeParams, out: Nodes, at: int
) -> None:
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
    write_record(out, at, 1, node.weight, node.rows, _gain(search, node, params), params)


@inlined
def goes_left(bin_: int, split: Record) -> bool:
    return np.uint16(bin_ - split["offset"]) <= split["span"]
