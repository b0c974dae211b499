"""Path-dependent TreeSHAP by quadrature, for a tile of rows abreast.

Take the d distinct features on the way to a leaf. Feature j lets through a share z_j of the training
weight, and o_j is 1 for a row that follows all its splits there, else 0. Shapley's weights are Beta
integrals, so for each unit of its vote the leaf credits feature i with

    (o_i - z_i) x the integral over t from 0 to 1 of the product, for j != i, of z_j (1 - t) + o_j t.

That is a polynomial of degree d - 1, which a Gauss-Legendre rule of d / 2 points integrates exactly.
Every factor lies in (0, 1] and the rule's weights are positive, so nothing cancels at any depth.
No row takes a branch of its own, and the classes share all the work but the last addition.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.inspecting.shap_baseline import node_at, vote_of
from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.jit.lanes import WORD_LANES, Lanes, aligned_zeros, broadcast, load, store, where
from dask_frf.kernels.layouts import NUMERIC, Array, Record
from dask_frf.kernels.nodes import Nodes, goes_left, is_split

# A split on the way to the node at hand. Step 0 stands before the root and lets everything through.
STEP = np.dtype(
    [
        ("feature", "i8"),
        ("weight", "i8"),
        ("earlier", "i8"),  # the last step before it on the same feature, or 0
        ("share", "f8"),  # z, over this step and the earlier ones
        ("right", "?"),  # whether the left child is done
        ("repeated", "?"),  # whether a later step speaks for its feature
    ],
    align=True,
)
PLACE = np.dtype([("tree", "i8"), ("depth", "i8")])


class Method(NamedTuple):
    """What stays the same from tile to tile. Rule r has 2r points, which is enough for 4r features."""

    category_order: Array  # [tree, level], with no levels where categories split one against the rest
    category_starts: Array  # [feature]
    majority: bool
    points: Array  # [rule, point], padded to whole lanes
    weights: Array  # [rule, point]


class Tile(NamedTuple):
    """Rows, padded to whole lanes, and how far they are through the forest."""

    bins: Array  # [feature, row]
    credits: Array  # [feature, output, row], summed over the trees
    follows: Array  # [step, row]: o, over that step and the earlier ones
    steps: Array  # STEP
    place: Array  # one PLACE


class Terms(NamedTuple):
    """Scratch for one leaf. All but `products` is the same for every row."""

    live: Array  # [distinct feature]: its last step
    strayed: Array  # [distinct feature, point]: its factor where o = 0
    followed: Array  # the same where o = 1
    ratios: Array  # (1 - z) / followed, which turns the product of all the factors into its integrand
    stray_ratios: Array  # [point]: the same where o = 0, for any feature
    products: Array  # [point, lane]: of all the factors and the rule's weight
    shares: Array  # [distinct feature, lane]: its credit for a vote of 1


def whole_lanes(length: int) -> int:
    return length + -length % WORD_LANES


def new_tile(bins: Array, vote_width: int, depth: int) -> Tile:
    n_rows, n_features = bins.shape
    width = whole_lanes(n_rows)
    tile = Tile(
        np.zeros((n_features, width), np.uint16),
        aligned_zeros(n_features, vote_width, width),
        aligned_zeros(depth + 1, width),
        np.zeros(depth + 1, STEP),
        np.zeros(1, PLACE),
    )
    tile.bins[:, :n_rows], tile.follows[0], tile.steps["share"][0] = bins.T, 1.0, 1.0
    return tile


def new_terms(n_distinct: int, n_points: int) -> Terms:
    strayed, followed, ratios = aligned_zeros(3, n_distinct, n_points)
    products, shares = aligned_zeros(n_points, WORD_LANES), aligned_zeros(n_distinct, WORD_LANES)
    return Terms(np.zeros(n_distinct, np.uint64), strayed, followed, ratios, aligned_zeros(n_points), products, shares)


@inlined
def _go_left(split: Record, weight: int, method: Method, tile: Tile) -> None:
    place, feature = tile.place[0], split["feature"]
    earlier = place["depth"]
    while earlier and tile.steps[earlier]["feature"] != feature:
        earlier -= 1
    place["depth"] += 1
    step = tile.steps[place["depth"]]
    step["feature"], step["weight"], step["earlier"] = feature, weight, earlier
    step["right"], step["repeated"], tile.steps[earlier]["repeated"] = False, False, True

    bins, before, follows = tile.bins[feature], tile.follows[earlier], tile.follows[place["depth"]]
    if method.category_starts[feature] == NUMERIC or not method.category_order.shape[1]:
        for row in range(len(bins)):
            follows[row] = before[row] * goes_left(bins[row], split)
    else:
        category_order = method.category_order[place["tree"], method.category_starts[feature] :]
        for row in range(len(bins)):
            follows[row] = before[row] * goes_left(category_order[bins[row]], split)


@inlined
def _leave_leaf(tile: Tile) -> None:
    """Move to the nearest right child that is still to do, or else to the next tree."""
    place = tile.place[0]
    while place["depth"] and tile.steps[place["depth"]]["right"]:
        tile.steps[tile.steps[place["depth"]]["earlier"]]["repeated"] = False
        place["depth"] -= 1
    if place["depth"] == 0:
        place["tree"] += 1
        return
    step, follows = tile.steps[place["depth"]], tile.follows[place["depth"]]
    step["right"] = True
    for row in range(0, len(follows), WORD_LANES):
        store(follows, row, load(tile.follows[step["earlier"]], row) - load(follows, row))


@inlined
def _tabulate(method: Method, tile: Tile, terms: Terms) -> tuple[int, int]:
    """Fill in the terms that all rows share. Return how many distinct features there are, and their rule."""
    n_live = 0
    for depth in range(1, tile.place[0]["depth"] + 1):
        if not tile.steps[depth]["repeated"]:
            terms.live[n_live] = depth
            n_live += 1
    rule = (n_live + 3) >> 2
    for q in range(0, 2 * rule, WORD_LANES):
        points = load(method.points[rule], q)
        rest = broadcast(1.0) - points
        store(terms.stray_ratios, q, broadcast(-1.0) / rest)
        for j in range(n_live):
            share = tile.steps[terms.live[j]]["share"]
            store(terms.strayed[j], q, rest * share)
            store(terms.followed[j], q, rest * share + points)
            store(terms.ratios[j], q, broadcast(1.0 - share) / (rest * share + points))
    return n_live, rule


@inlined
def _factor(follows: Lanes, terms: Terms, j: int, q: int) -> Lanes:
    return where(follows, broadcast(terms.followed[j, uint64(q)]), terms.strayed[j, uint64(q)])


@inlined
def _integral(terms: Terms, ratios: Array, rule: int) -> Lanes:
    even, odd = broadcast(0.0), broadcast(0.0)
    for pair in range(rule):
        q, r = uint64(2 * pair), uint64(2 * pair + 1)
        even, odd = even + load(terms.products[q], 0) * ratios[q], odd + load(terms.products[r], 0) * ratios[r]
    return even + odd


@inlined
def _share_out(row: int, n_live: int, rule: int, method: Method, tile: Tile, terms: Terms) -> None:
    """Fill in `terms.shares` for the lanes from `row`. Points go in pairs, so that two products are in flight."""
    for q in range(0, 2 * rule, 2):
        even, odd = broadcast(method.weights[rule, q]), broadcast(method.weights[rule, q + 1])
        for j in range(n_live):
            follows = load(tile.follows[terms.live[j]], row) > 0.0
            even, odd = even * _factor(follows, terms, j, q), odd * _factor(follows, terms, j, q + 1)
        store(terms.products[q], 0, even)
        store(terms.products[q + 1], 0, odd)
    strayed = _integral(terms, terms.stray_ratios, rule)
    for j in range(n_live):
        follows = load(tile.follows[terms.live[j]], row) > 0.0
        store(terms.shares[j], 0, where(follows, _integral(terms, terms.ratios[j], rule), strayed))


@inlined
def _credit_leaf(records: Array, method: Method, tile: Tile, terms: Terms) -> None:
    n_live, rule = _tabulate(method, tile, terms)
    for row in range(0, tile.bins.shape[1], WORD_LANES):
        _share_out(row, n_live, rule, method, tile, terms)
        for k in range(1 if method.majority else len(records)):
            output, value = vote_of(records[k], k == 0, method.majority)
            for j in range(n_live):
                credits = tile.credits[uint64(tile.steps[terms.live[j]]["feature"]), output]
                store(credits, row, load(credits, row) + load(terms.shares[j], 0) * value)


@kernel
def add_credits(part: Nodes, method: Method, tile: Tile, terms: Terms) -> None:
    """Take a tile through the forest's next records, which are whole nodes."""
    at = 0
    while at < len(part.nodes):
        weight, end = node_at(part, at)
        if tile.place[0]["depth"]:
            step = tile.steps[tile.place[0]["depth"]]
            step["share"] = tile.steps[step["earlier"]]["share"] * (weight / step["weight"])
        if is_split(part.nodes[at]):
            _go_left(part.nodes[at], weight, method, tile)
        else:
            _credit_leaf(part.nodes[at:end], method, tile, terms)
            _leave_leaf(tile)
        at = end
