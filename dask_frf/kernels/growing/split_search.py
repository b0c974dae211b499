"""The one search for a node's best split. It is a resumable step, so that subtrees and trunks can share it.

A search draws features while `features_wanted` asks for more, and gives their histograms to `find_best_split`.
A subtree does that in a loop. A trunk waits for a pass over the table in between.
"""

import numpy as np

from dask_frf.kernels.growing.histogram_batch import (
    MISSING_LEFT,
    ONE_VS_REST,
    BatchSize,
    HistogramBatch,
    clear_batch,
    prepare_scans,
    scan_at,
)
from dask_frf.kernels.hashing import below, derive
from dask_frf.kernels.jit.compiler import inlined, int64, uint64
from dask_frf.kernels.jit.lane_math import SMALL_SUM, left_and_right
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
from dask_frf.kernels.layouts import MISSING, Array, Key, Record
from dask_frf.kernels.nodes import Nodes, set_detail, set_left_bins, set_right_child
from dask_frf.kernels.targets.compiled_target import NodeTotals
from dask_frf.kernels.targets.criteria import gain_per_score, split_score, statistic_score
from dask_frf.kernels.tree_params import TreeParams

NO_FEATURE = -1

# How far a search has come, and the best split that it has found.
SEARCH = np.dtype(
    [
        ("n_drawn", "i8"),  # features
        ("n_tried", "i8"),  # those that varied, since constant ones do not count toward max_features
        ("feature", "i8"),  # or NO_FEATURE
        ("score", "f8"),
        ("penalized_score", "f8"),  # with the feature's redundancy term
        ("cell", "i8"),
        ("scan_kind", "i8"),
        ("left_weight", "i8"),
        ("left_rows", "i8"),  # Only a trunk keeps this.
        ("has_missing", "?"),
    ],
    align=True,
)


def new_search() -> Array:
    search = np.zeros(1, SEARCH)
    search["feature"] = NO_FEATURE
    return search


@inlined
def may_split(node: NodeTotals, context: Record, params: TreeParams) -> bool:
    has_rows = node.n_rows >= max(params.min_samples_split, 2 * params.min_samples_leaf)
    has_weight = node.weight >= 2 * params.min_leaf_share * context["bag_weight"]
    return has_rows & has_weight & (context["depth"] < params.max_depth) & (not node.is_pure)


@inlined
def needs_row_counts(params: TreeParams) -> bool:
    """Say whether histograms must count rows. Any side that has a weight has one row."""
    return params.min_samples_leaf > 1


@inlined
def draw_feature(key: Key, n_drawn: int, n_features: int, order: Array, swaps: Array) -> int:
    """Take one step of the Fisher-Yates permutation that a node's key stands for, and note the swap."""
    here = uint64(n_drawn)
    there = np.uint32(n_drawn + below(derive(key, n_drawn), n_features - n_drawn))
    swaps[here] = there
    feature = order[there]
    order[there] = order[here]
    order[here] = feature
    return feature


@inlined
def undo_draws(n_drawn: int, order: Array, swaps: Array) -> None:
    """Put `order` back to 0, 1, 2 and so on, so that the next node's features depend on its key alone."""
    for step in rolled(n_drawn):
        there = swaps[step]
        order[step] = step
        order[there] = there


@inlined
def features_wanted(search: Record, node: NodeTotals, params: TreeParams) -> int:
    """Return how many more features to try. Past `max_features` it is one at a time, until one can split."""
    splits_one_way = node.n_rows == 2 and not params.has_redundancy
    enough = 1 if splits_one_way else params.max_features
    return max(enough - search["n_tried"], 1 if search["feature"] == NO_FEATURE else 0)


@inlined
def find_best_split(
    search: Record,
    features: Array,
    batch: HistogramBatch,
    size: BatchSize,
    node: NodeTotals,
    context: Record,
    params: TreeParams,
) -> bool:
    """Try every threshold of a batch, clear it, and say whether it had the best split so far.

    Ties go to the first feature drawn, then to missing values on the left, and then to the lowest threshold.
    Features that have a redundancy term must come one at a time.
    """
    prepare_scans(batch, size, node, needs_row_counts(params))
    score, cell, left_weight = _best_threshold(batch, size.n_cells, node, context["bag_weight"], params)
    clear_batch(batch, size, node, needs_row_counts(params))

    scan = scan_at(batch, size, cell)
    penalized_score = score
    if params.has_redundancy:
        numerator, denominator = gain_per_score(params.target.criterion, node)
        penalized_score += features[scan["feature"]]["redundancy"] * node.weight * denominator / numerator
    if score < 0 or (search["feature"] != NO_FEATURE and penalized_score <= search["penalized_score"]):
        return False

    search["feature"] = scan["feature"]
    search["score"] = score
    search["penalized_score"] = penalized_score
    search["cell"] = cell - int64(scan["start"])
    search["scan_kind"] = scan["kind"]
    search["left_weight"] = left_weight
    search["has_missing"] = scan["has_missing"]
    return True


@inlined
def _best_threshold(
    batch: HistogramBatch, n_cells: int, node: NodeTotals, bag_weight: int, params: TreeParams
) -> tuple[float, int, int]:
    """Return the best score, which is negative if no threshold is allowed, with its first cell and its left weight.

    Scans add up to 0, so this leaves `batch.carried` at 0, as it found it.
    """
    criterion = params.target.criterion
    min_weight = max(int64(np.ceil(params.min_leaf_share * bag_weight)), 1)
    weight_before = broadcast(0)
    best_score, best_cell, best_weight = broadcast(-1.0), broadcast(0), broadcast(0)  # in each lane
    for start in rolled(0, n_cells, WORD_LANES):
        weight = load(batch.sums[node.statistics[0]], start)
        for k in rolled(1, node.n_weights):
            weight = weight + load(batch.sums[node.statistics[k]], start)
        weight = running_sum(weight)
        left_weight = weight_before + weight
        weight_before = weight_before + broadcast_last(weight)

        score = _nan_unless_both_sides_have(min_weight, left_weight, node.weight, broadcast(0.0))
        if needs_row_counts(params):
            left_rows = _left_sums(batch, len(batch.sums) - 1, start)
            score = _nan_unless_both_sides_have(params.min_samples_leaf, left_rows, node.n_rows, score)
        weights = left_and_right(left_weight, node.weight, node.weight < SMALL_SUM)
        for k in rolled(node.first_scored, node.n_statistics):
            statistic = node.statistics[k]
            left = _left_sums(batch, statistic, start)
            score = score + statistic_score(criterion, left, node.totals[statistic], weights, node)
        score = split_score(criterion, score, weights)

        is_better = score > best_score
        best_score = where(is_better, score, best_score)
        best_cell = where(is_better, lane_numbers(left_weight) + start, best_cell)
        best_weight = where(is_better, left_weight, best_weight)
    top = highest(best_score)
    cell = lowest(where(best_score == top, best_cell, n_cells))
    return top, cell, highest(where(best_cell == cell, best_weight, 0))


@inlined
def _left_sums(batch: HistogramBatch, statistic: int, start: int) -> Lanes:
    """Return a statistic's sum on the left of each of the next thresholds, which is the paper's left dictionary."""
    sums = running_sum(load(batch.sums[statistic], start))
    before = load(batch.carried[statistic], 0)
    store(batch.carried[statistic], 0, before + broadcast_last(sums))
    return before + sums


@inlined
def _nan_unless_both_sides_have(least: int, left: Lanes, total: int, score: Lanes) -> Lanes:
    """Rule out thresholds with too little on either side. Without AVX-512, a mask would cost more than NaN does."""
    return where((left >= least) & (left <= total - least), score, np.nan)


@inlined
def _gain(search: Record, node: NodeTotals, params: TreeParams) -> float:
    numerator, denominator = gain_per_score(params.target.criterion, node)
    return float(search["score"] * numerator / denominator)


@inlined
def found_split(search: Record, node: NodeTotals, context: Record, params: TreeParams) -> bool:
    """Say whether a finished search has a split that gains enough."""
    if search["feature"] == NO_FEATURE:
        return False
    return not params.min_gain or _gain(search, node, params) >= params.min_gain * context["bag_weight"]


@inlined
def write_split(
    search: Record, features: Array, gap: tuple[int, int], node: NodeTotals, params: TreeParams, out: Nodes, at: int
) -> None:
    """Write the best split, given the occupied bins on either side of its threshold. Its right child is set later."""
    under, over = gap
    if search["scan_kind"] == ONE_VS_REST:
        first = last = under
    else:
        last = (under + over - 1) >> 1 if under != MISSING else MISSING  # The threshold lies in the middle of the gap.
        # Where training saw no missing value, one goes to the heavier side.
        is_left_heavier = search["left_weight"] > node.weight - search["left_weight"]
        is_missing_left = search["scan_kind"] == MISSING_LEFT if search["has_missing"] else is_left_heavier
        first = MISSING if is_missing_left else MISSING + 1
    split, detail = out.nodes[uint64(at)], out.details[uint64(at)]
    set_left_bins(split, features[search["feature"]]["number"], first, last)
    set_right_child(split, 1)
    set_detail(out.details, at, node.weight, node.n_rows, _gain(search, node, params))
    params.target.clear_leaf_fields(detail)
