"""The SHAP values of binned rows, from a forest that is read one window at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.inspecting.shap_baseline import OUTLINE, outline
from dask_frf.kernels.inspecting.tree_shap import STEP, Method, add_credits, new_terms, new_tile, whole_lanes
from dask_frf.kernels.jit.lanes import WORD_LANES
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import Nodes, ends_a_node
from dask_frf.model.forest import Forest, Trees
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.storage.chunked_array import Rows

_TILE = 256  # rows that share the work of setting up a leaf
_CACHE = 1 << 20  # bytes that a tile's credits should fit in


class Explainer(NamedTuple):
    """It holds the parts of a `Forest`, which would load all its trees to travel to a worker."""

    trees: Trees
    details: Rows
    depth: int  # of the deepest tree
    expected: Array  # [output]: the prediction with no feature known

    @classmethod
    def of(cls, forest: Forest, window: int) -> "Explainer":
        trees = forest.trees
        state, waiting, total = np.zeros(1, OUTLINE), np.empty(0, np.int64), np.zeros(trees.vote_width)
        for part in _whole_nodes(trees, forest.details, window):
            waiting = np.pad(waiting[: state["waiting"][0]], (0, len(part.nodes)))
            outline(part, trees.majority, state, waiting, total)
        return cls(trees, forest.details, int(state["deepest"][0]), total / trees.n_trees)

    @property
    def n_values(self) -> int:
        """For each row."""
        return self.trees.bin_mapper.schema.n_features * self.trees.vote_width

    @property
    def row_bytes(self) -> int:
        """What `values` takes for each row: its result and its part of a tile."""
        steps = (self.depth + 1) * (8 + STEP.itemsize // WORD_LANES)
        return 16 * self.n_values + 2 * self.trees.bin_mapper.schema.n_features + steps

    @property
    def fixed_bytes(self) -> int:
        """What it takes for the rules and the terms."""
        return 32 * (self._n_distinct + 2 * WORD_LANES) ** 2

    @property
    def _n_distinct(self) -> int:
        """A bound on the distinct features of a path."""
        return min(self.depth, self.trees.bin_mapper.schema.n_features)

    def values(self, bins: Array, window: int) -> Array:
        """As `[row, feature, output]`."""
        trees, values = self.trees, np.empty((*bins.shape, self.trees.vote_width))
        if not len(bins):
            return values
        method = Method(
            trees.category_order, trees.bin_mapper.category_starts, trees.majority, *_rules(self._n_distinct)
        )
        terms = new_terms(self._n_distinct, method.points.shape[1])
        width = whole_lanes(min(max(_CACHE // (8 * self.n_values), _TILE // 4), _TILE))
        runs = [slice(start, start + width) for start in range(0, len(bins), width)]
        tiles = [new_tile(bins[run], trees.vote_width, self.depth) for run in runs]
        for part in _whole_nodes(trees, self.details, window):
            for tile in tiles:
                add_credits(part, method, tile, terms)
        for run, tile in zip(runs, tiles, strict=True):
            np.divide(tile.credits.transpose(2, 0, 1)[: len(bins[run])], trees.n_trees, out=values[run])
        return values


def _whole_nodes(trees: Trees, details: Rows, window: int) -> Iterator[Nodes]:
    """The forest, in parts that cut no leaf. A window must hold a record for each output."""
    start, end = 0, int(trees.bounds[-1])
    while start < end:
        records = slice(start, min(start + window, end))
        nodes, beside = NodeArrays(trees.nodes[records], details[records]).fields()
        last_nodes = nodes[::-1][: trees.vote_width]
        length = len(nodes) - int(np.argmax(ends_a_node(last_nodes)))
        yield Nodes(nodes[:length], beside[:length])
        start += length


def _rules(n_distinct: int) -> tuple[Array, Array]:
    """Gauss-Legendre points and weights on (0, 1), as `Method` lays them out."""
    from scipy.special import roots_legendre

    last = -(-n_distinct // 4)
    points, weights = np.zeros((2, last + 1, whole_lanes(2 * last)))
    for rule in range(1, last + 1):
        roots, sizes = roots_legendre(2 * rule)
        points[rule, : 2 * rule], weights[rule, : 2 * rule] = (roots + 1) / 2, sizes / 2
    return points, weights
