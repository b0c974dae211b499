"""Turn a block's values into bins, and its y into the form that the target trains on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dask_frf.kernels.binning.map_to_bins import EdgeIndex, build_edge_index, is_single, sparse_to_bins, to_bins
from dask_frf.kernels.layouts import MISSING, NUMERIC, RARE, Array, BinnedChunk
from dask_frf.model.categories import NAME_BYTES, Categories, value_kind
from dask_frf.table.block import Block
from dask_frf.table.schema import NUMBERS, Kinds, Schema, in_words
from dask_frf.targets.target import Target

_ONLY_NUMBERS = frozenset([NUMBERS])  # what a column holds if `kinds` does not list it


@dataclass(frozen=True, eq=False)
class BinMapper:
    """The bins of every column. Bin 0 is MISSING in all of them."""

    schema: Schema
    edges: Array  # of all the columns, end to end
    edge_bounds: Array  # Column j has `edges[edge_bounds[j]:edge_bounds[j + 1]]`.
    category_names: dict[int, list[str]]  # of each categorical column, in the order of their bins after RARE
    target: Target
    kinds: Kinds = field(default_factory=dict)
    nearest: frozenset[int] = frozenset()  # columns in which an unseen number or date follows the nearest category

    def __sizeof__(self) -> int:
        return self.edges.nbytes + self.edge_bounds.nbytes + self.category_bytes

    @cached_property
    def category_bytes(self) -> int:
        return sum(NAME_BYTES * len(names) + sum(map(len, names)) for names in self.category_names.values())

    @cached_property
    def last_bins(self) -> Array:
        """The highest bin of each column."""
        last = np.diff(self.edge_bounds) + 1
        for column, names in self.category_names.items():
            last[column] = RARE + len(names)
        return last

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.last_bins.max() <= 255 else np.uint16)

    @cached_property
    def category_bounds(self) -> Array:
        """Where each categorical column's bins start in a tree's category order, and where the last one's end."""
        return np.cumsum([0, *(self.last_bins[column] + 1 for column in self.schema.categorical)], dtype=np.int64)

    @cached_property
    def category_starts(self) -> Array:
        """The same starts by feature, with NUMERIC for the other features."""
        starts = np.full(self.schema.n_features, NUMERIC, np.int32)
        starts[list(self.schema.categorical)] = self.category_bounds[:-1]
        return starts

    @cached_property
    def _float32_index(self) -> EdgeIndex:
        return build_edge_index(self.edges, self.edge_bounds, single=True)

    @cached_property
    def _float64_index(self) -> EdgeIndex:
        return build_edge_index(self.edges, self.edge_bounds, single=False)

    @cached_property
    def categories(self) -> dict[int, Categories]:
        return {
            j: Categories(names, self.kinds.get(j, _ONLY_NUMBERS), j in self.nearest)
            for j, names in self.category_names.items()
        }

    def with_nearest(self, columns: Iterable[int]) -> BinMapper:
        """Have unseen values follow the nearest category, in those of the columns whose categories have values."""
        nearest = frozenset(column for column in columns if value_kind(self.category_names[column]))
        return self if nearest == self.nearest else replace(self, nearest=nearest)

    def matches(self, other: BinMapper) -> bool:
        """Say whether both give every training row the same bins and y."""
        return (
            self.schema == other.schema
            and self.category_names == other.category_names
            and self.kinds == other.kinds
            and np.array_equal(self.edges, other.edges)
            and np.array_equal(self.edge_bounds, other.edge_bounds)
            and np.array_equal(np.asarray(self.target.classes), np.asarray(other.target.classes))
        )

    def bins(self, block: Block, by_column: bool = False) -> Array:
        """Return a block's bins as `[row, feature]`, in column-major order if `by_column`."""
        bins = np.empty(block.values.shape, self.dtype, "F" if by_column else "C")
        index = self._float32_index if is_single(block.values.dtype) else self._float64_index
        if isinstance(block.values, np.ndarray):
            to_bins(block.values, index, bins)
        else:
            columns = block.values.tocsc()
            sparse_to_bins(columns.data, columns.indices, columns.indptr, index, bins)
        kinds = block.kinds or {}
        for column, names in block.category_names.items():
            by_code, are_understood = self.categories[column].bins_of(names, kinds.get(column, _ONLY_NUMBERS))
            bins[:, column] = np.array([*by_code, MISSING], self.dtype)[block.codes(column)]
            if not are_understood:
                self._check_kind(column, kinds)
        for column in sorted((kinds.keys() | self.kinds.keys()) - self.category_names.keys()):
            if (bins[:, column] != MISSING).any():
                self._check_kind(column, kinds)
        return bins

    def _check_kind(self, column: int, kinds: Kinds) -> None:
        """Refuse values of a kind that the column did not hold in training. With one bin, no split looks at them."""
        found, trained = kinds.get(column, _ONLY_NUMBERS), self.kinds.get(column, _ONLY_NUMBERS)
        if not found <= trained and self.last_bins[column] > 1:
            raise ValueError(
                f"Column {self.schema.label(column)!r} holds {in_words(found)} here, but held {in_words(trained)} "
                f"in training. Convert it to {in_words(trained)} throughout."
            )

    def bin_block(self, block: Block, first: int, features: bool = True, held_out: bool = False) -> BinnedChunk:
        """Bin a block whose first row has the number `first`. Only `held_out` rows may have an unseen class."""
        return BinnedChunk(
            first=first,
            bins=self.bins(block) if features else np.empty((block.values.shape[0], 0), self.dtype),
            y=self.target.encode(block, held_out),
            weights=np.empty(0) if block.weights is None else block.weights,
            groups=np.empty(0, np.uint64) if block.groups is None else block.groups,
        )
