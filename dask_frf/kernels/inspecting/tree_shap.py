"""Compute path-dependent TreeSHAP by Gauss-Legendre quadrature, for a tile of rows at once.

Take the d distinct features on the path to a leaf. Feature j lets through a share z_j of the training weight, and o_j
is 1 for a row that follows all its splits there, else 0. TreeSHAP calls them the zero fraction and the one fraction.
Shapley's weights are Beta integrals, so for each unit of its vote the leaf adds to the value of feature i

    (o_i - z_i) x the integral over t from 0 to 1 of the product, for j != i, of z_j (1 - t) + o_j t.

That is a polynomial of degree d - 1, which a Gauss-Legendre rule of d / 2 points integrates exactly.
Every factor lies in (0, 1] and the rule's weights are positive, so nothing cancels at any depth.
No row takes a branch of its own, and the classes share all the work but the last addition.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.inspecting.shap_baseline import leaf_vote, node_weight_and_end
from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.jit.lanes import WORD_LANES, Lanes, aligned_zeros, broadcast, load, store, where
from dask_frf.kernels.layouts import NUMERIC, Array, Record
from dask_frf.kernels.nodes import Nodes, goes_left, is_split

# A split on the path to the current node. Step 0 stands before the root, and lets everything through.
PATH_STEP = np.dtype(
    [
        ("feature", "i8"),
        ("weight", "i8"),
        ("earlier", "i8"),  # the last step before it on the same feature, or 0
        ("zero_fraction", "f8"),  # z, over this step and the earlier ones
        ("went_right", "?"),  # whether the left child is done
        ("is_repeated", "?"),  # whether a later step is on the same feature, and so includes this one
    ],
    align=True,
)
_CURRENT_NODE = np.dtype([("tree", "i8"), ("depth", "i8")])


class ShapSetup(NamedTuple):
    """What is the same for every tile. Quadrature rule r has 2r points, which is enough for 4r features."""

    category_order: Array  # [tree, category], with no categories if they split one against the rest
    category_starts: Array  # [feature]
    majority: bool
    points: Array  # [rule, point], padded to whole lanes
    weights: Array  # [rule, point]


class Tile(NamedTuple):
    """Some rows, padded to whole lanes, and how far they are through the forest."""

    bins: Array  # [feature, row]
    values: Array  # [feature, component, row]: the SHAP values, summed over the trees
    one_fractions: Array  # [step, row]: o, over that step and the earlier ones
    path: Array  # PATH_STEP [step]
    current: Array  # one _CURRENT_NODE


class LeafScratch(NamedTuple):
    """Scratch for one leaf. The arrays without lanes are the same for every row."""

    last_steps: Array  # [distinct feature]: its last step on the path
    zero_factors: Array  # [distinct feature, point]: its factor where o = 0
    one_factors: Array  # the same where o = 1
    one_ratios: Array  # (1 - z) / one_factors, which turns the product of all the factors into the feature's integrand
    zero_ratios: Array  # [point]: the same where o = 0, for any feature
    products: Array  # [point, lane]: of all the factors and the rule's weight
    unit_values: Array  # [distinct feature, lane]: its SHAP value for a vote of 1


def round_up_to_lanes(length: int) -> int:
    return length + -length % WORD_LANES


def new_tile(bins: Array, vote_width: int, max_depth: int) -> Tile:
    """Make a tile of the rows of `bins[row, feature]`, which stands before the first tree."""
    n_rows, n_features = bins.shape
    n_padded = round_up_to_lanes(n_rows)
    tile = Tile(
        bins=np.zeros((n_features, n_padded), np.uint16),
        values=aligned_zeros(n_features, vote_width, n_padded),
        one_fractions=aligned_zeros(max_depth + 1, n_padded),
        path=np.zeros(max_depth + 1, PATH_STEP),
        current=np.zeros(1, _CURRENT_NODE),
    )
    tile.bins[:, :n_rows] = bins.T
    tile.one_fractions[0] = 1.0
    tile.path["zero_fraction"][0] = 1.0
    return tile


def new_leaf_scratch(n_distinct: int, n_points: int) -> LeafScratch:
    zero_factors, one_factors, one_ratios = aligned_zeros(3, n_distinct, n_points)
    return LeafScratch(
        last_steps=np.zeros(n_distinct, np.uint64),
        zero_factors=zero_factors,
        one_factors=one_factors,
        one_ratios=one_ratios,
        zero_ratios=aligned_zeros(n_points),
        products=aligned_zeros(n_points, WORD_LANES),
        unit_values=aligned_zeros(n_distinct, WORD_LANES),
    )


# Moving along the path


@inlined
def _enter_left_child(split: Record, weight: int, setup: ShapSetup, tile: Tile) -> None:
    current = tile.current[0]
    feature = split["feature"]
    earlier = current["depth"]
    while earlier and tile.path[earlier]["feature"] != feature:
        earlier -= 1
    tile.path[earlier]["is_repeated"] = True
    current["depth"] += 1
    step = tile.path[current["depth"]]
    step["feature"] = feature
    step["weight"] = weight
    step["earlier"] = earlier
    step["went_right"] = False
    step["is_repeated"] = False

    bins = tile.bins[feature]
    before, after = tile.one_fractions[earlier], tile.one_fractions[current["depth"]]
    if setup.category_starts[feature] == NUMERIC or not setup.category_order.shape[1]:
        for row in range(len(bins)):
            after[row] = before[row] * goes_left(bins[row], split)
    else:
        category_order = setup.category_order[current["tree"], setup.category_starts[feature] :]
        for row in range(len(bins)):
            after[row] = before[row] * goes_left(category_order[bins[row]], split)


@inlined
def _leave_leaf(tile: Tile) -> None:
    """Move to the nearest right child that is still to do, or else to the next tree."""
    current = tile.current[0]
    while current["depth"] and tile.path[current["depth"]]["went_right"]:
        earlier = tile.path[current["depth"]]["earlier"]
        tile.path[earlier]["is_repeated"] = False
        current["depth"] -= 1
    if current["depth"] == 0:
        current["tree"] += 1
        return
    step = tile.path[current["depth"]]
    step["went_right"] = True
    fractions = tile.one_fractions[current["depth"]]
    for row in range(0, len(fractions), WORD_LANES):  # Of the rows that came this far, those that did not go left.
        store(fractions, row, load(tile.one_fractions[step["earlier"]], row) - load(fractions, row))


# One leaf's part in the values


@inlined
def _find_factors(setup: ShapSetup, tile: Tile, leaf: LeafScratch) -> tuple[int, int]:
    """Fill in the factors and ratios. Return the number of distinct features on the path, and the rule for them."""
    n_distinct = 0
    for depth in range(1, tile.current[0]["depth"] + 1):
        if not tile.path[depth]["is_repeated"]:
            leaf.last_steps[n_distinct] = depth
            n_distinct += 1
    rule = (n_distinct + 3) >> 2  # a quarter, rounded up
    for point in range(0, 2 * rule, WORD_LANES):
        t = load(setup.points[rule], point)
        one_minus_t = broadcast(1.0) - t
        store(leaf.zero_ratios, point, broadcast(-1.0) / one_minus_t)
        for j in range(n_distinct):
            z = tile.path[leaf.last_steps[j]]["zero_fraction"]
            store(leaf.zero_factors[j], point, one_minus_t * z)
            store(leaf.one_factors[j], point, one_minus_t * z + t)
            store(leaf.one_ratios[j], point, broadcast(1.0 - z) / (one_minus_t * z + t))
    return n_distinct, rule


@inlined
def _factor(follows: Lanes, leaf: LeafScratch, j: int, point: int) -> Lanes:
    return where(follows, broadcast(leaf.one_factors[j, uint64(point)]), leaf.zero_factors[j, uint64(point)])


@inlined
def _integral(leaf: LeafScratch, ratios: Array, rule: int) -> Lanes:
    even, odd = broadcast(0.0), broadcast(0.0)
    for pair in range(rule):
        first, second = uint64(2 * pair), uint64(2 * pair + 1)
        even = even + load(leaf.products[first], 0) * ratios[first]
        odd = odd + load(leaf.products[second], 0) * ratios[second]
    return even + odd


@inlined
def _find_unit_values(row: int, n_distinct: int, rule: int, setup: ShapSetup, tile: Tile, leaf: LeafScratch) -> None:
    """Fill in `leaf.unit_values` for the lanes from `row`. Points go in pairs, so that two products are in flight."""
    for point in range(0, 2 * rule, 2):
        even, odd = broadcast(setup.weights[rule, point]), broadcast(setup.weights[rule, point + 1])
        for j in range(n_distinct):
            follows = load(tile.one_fractions[leaf.last_steps[j]], row) > 0.0
            even = even * _factor(follows, leaf, j, point)
            odd = odd * _factor(follows, leaf, j, point + 1)
        store(leaf.products[point], 0, even)
        store(leaf.products[point + 1], 0, odd)
    where_zero = _integral(leaf, leaf.zero_ratios, rule)
    for j in range(n_distinct):
        follows = load(tile.one_fractions[leaf.last_steps[j]], row) > 0.0
        store(leaf.unit_values[j], 0, where(follows, _integral(leaf, leaf.one_ratios[j], rule), where_zero))


@inlined
def _add_leaf(records: Array, setup: ShapSetup, tile: Tile, leaf: LeafScratch) -> None:
    n_distinct, rule = _find_factors(setup, tile, leaf)
    n_records = 1 if setup.majority else len(records)
    for row in range(0, tile.bins.shape[1], WORD_LANES):
        _find_unit_values(row, n_distinct, rule, setup, tile, leaf)
        for k in range(n_records):
            component, vote = leaf_vote(records[k], k == 0, setup.majority)
            for j in range(n_distinct):
                values = tile.values[uint64(tile.path[leaf.last_steps[j]]["feature"]), component]
                store(values, row, load(values, row) + load(leaf.unit_values[j], 0) * vote)


@kernel
def add_shap_values(records: Nodes, setup: ShapSetup, tile: Tile, leaf: LeafScratch) -> None:
    """Take a tile through the forest's next whole nodes, and add each leaf's part to `tile.values`."""
    at = 0
    while at < len(records.nodes):
        weight, end = node_weight_and_end(records, at)
        depth = tile.current[0]["depth"]
        if depth:
            step = tile.path[depth]
            step["zero_fraction"] = tile.path[step["earlier"]]["zero_fraction"] * (weight / step["weight"])
        if is_split(records.nodes[at]):
            _enter_left_child(records.nodes[at], weight, setup, tile)
        else:
            _add_leaf(records.nodes[at:end], setup, tile, leaf)
            _leave_leaf(tile)
        at = end
