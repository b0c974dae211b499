"""Compute the SHAP values of binned rows, from a forest that is read one window at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.inspecting.shap_baseline import BASELINE_STATE, add_to_baseline
from dask_frf.kernels.inspecting.tree_shap import (
    PATH_STEP,
    ShapSetup,
    add_shap_values,
    new_leaf_scratch,
    new_tile,
    round_up_to_lanes,
)
from dask_frf.kernels.jit.lanes import WORD_LANES
from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import Nodes, ends_a_node
from dask_frf.model.forest import Forest, Trees
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.storage.chunked_array import Rows

_MIN_TILE_ROWS, _MAX_TILE_ROWS = 64, 256  # The rows of a tile share the work of setting up a leaf.
_CACHE_BYTES = 1 << 20  # A tile's values should fit in these.


class Explainer(NamedTuple):
    """What TreeSHAP needs of a forest. It is not a `Forest`, which would load all its trees to travel to a worker."""

    trees: Trees
    details: Rows
    max_depth: int
    baseline: Array  # [component]: the prediction with no feature known

    @classmethod
    def of(cls, forest: Forest, window: int) -> Explainer:
        """Read the forest once, for its depth and its baseline."""
        trees = forest.trees
        state = np.zeros(1, BASELINE_STATE)
        pending_depths = np.empty(0, np.int64)
        total = np.zeros(trees.vote_width)
        for records in _whole_nodes(trees, forest.details, window):
            # Each record may push one depth on the stack.
            pending_depths = np.pad(pending_depths[: state["n_pending"][0]], (0, len(records.nodes)))
            add_to_baseline(records, trees.majority, state, pending_depths, total)
        return cls(trees, forest.details, int(state["max_depth"][0]), total / trees.n_trees)

    @property
    def n_features(self) -> int:
        return self.trees.bin_mapper.schema.n_features

    @property
    def values_per_row(self) -> int:
        return self.n_features * self.trees.vote_width

    @property
    def row_bytes(self) -> int:
        """The memory that `values` takes for each row."""
        values = 2 * 8 * self.values_per_row  # in a tile, and in the result
        bins = 2 * self.n_features
        path = (self.max_depth + 1) * (8 + PATH_STEP.itemsize // WORD_LANES)
        return values + bins + path

    @property
    def fixed_bytes(self) -> int:
        """A bound on the memory that `values` takes for the quadrature rules and the `LeafScratch`."""
        return 32 * (self._max_distinct + 2 * WORD_LANES) ** 2

    @property
    def _max_distinct(self) -> int:
        """A bound on the number of distinct features on a path."""
        return min(self.max_depth, self.n_features)

    def values(self, bins: Array, window: int) -> Array:
        """Return the SHAP values of `bins[row, feature]`, as `[row, feature, component]`."""
        trees = self.trees
        values = np.empty((*bins.shape, trees.vote_width))
        if not len(bins):
            return values
        points, weights = _quadrature_rules(self._max_distinct)
        setup = ShapSetup(trees.category_order, trees.bin_mapper.category_starts, trees.majority, points, weights)
        scratch = new_leaf_scratch(self._max_distinct, points.shape[1])

        rows_in_cache = _CACHE_BYTES // (8 * self.values_per_row)
        tile_rows = round_up_to_lanes(min(max(rows_in_cache, _MIN_TILE_ROWS), _MAX_TILE_ROWS))
        row_slices = [slice(start, start + tile_rows) for start in range(0, len(bins), tile_rows)]
        tiles = [new_tile(bins[rows], trees.vote_width, self.max_depth) for rows in row_slices]
        for records in _whole_nodes(trees, self.details, window):
            for tile in tiles:
                add_shap_values(records, setup, tile, scratch)
        for rows, tile in zip(row_slices, tiles, strict=True):
            without_padding = tile.values.transpose(2, 0, 1)[: len(bins[rows])]
            np.divide(without_padding, trees.n_trees, out=values[rows])
        return values


def _whole_nodes(trees: Trees, details: Rows, window: int) -> Iterator[Nodes]:
    """Yield the forest's records in windows that divide no leaf. A window must hold at least `vote_width` records."""
    start, end = 0, int(trees.bounds[-1])
    while start < end:
        stop = min(start + window, end)
        records = NodeArrays(trees.nodes[start:stop], details[start:stop]).fields()
        last_ones_first = records.nodes[::-1][: trees.vote_width]
        n_unfinished = int(np.argmax(ends_a_node(last_ones_first)))
        length = len(records.nodes) - n_unfinished
        yield Nodes(records.nodes[:length], records.details[:length])
        start += length


def _quadrature_rules(max_distinct: int) -> tuple[Array, Array]:
    """Return Gauss-Legendre points and weights on (0, 1), each as `[rule, point]`. See `ShapSetup`."""
    from scipy.special import roots_legendre

    last_rule = -(-max_distinct // 4)
    points, weights = np.zeros((2, last_rule + 1, round_up_to_lanes(2 * last_rule)))
    for rule in range(1, last_rule + 1):
        roots, root_weights = roots_legendre(2 * rule)  # on (-1, 1)
        points[rule, : 2 * rule] = (roots + 1) / 2
        weights[rule, : 2 * rule] = root_weights / 2
    return points, weights
