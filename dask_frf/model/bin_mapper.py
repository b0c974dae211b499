"""How values become bins and labels become class numbers."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dask_frf.kernels.binning.map_to_bins import EdgeIndex, build_edge_index, is_single, sparse_to_bins, to_bins
from dask_frf.kernels.layouts import MISSING, NUMERIC, RARE, Array, BinnedChunk
from dask_frf.model.categories import NAME_BYTES, Categories, value_kind
from dask_frf.table.block import Block, Coded
from dask_frf.table.schema import NUMBERS, TEXT, Kinds, Schema, in_words

UNKNOWN = -1  # the number of a class that training did not see
_ARRAYS = "cuts", "cut_bounds", "classes"
_PLAIN = frozenset([NUMBERS])


@dataclass(frozen=True, eq=False)
class BinMapper:
    schema: Schema
    edges: Array  # of all the columns, end to end
    edge_bounds: Array  # column j has `edges[edge_bounds[j]:edge_bounds[j + 1]]`
    category_names: dict[int, list[str]]  # of each categorical column, in the order of their bins after RARE
    classes: Array | None  # sorted; None for regression
    kinds: Kinds = field(default_factory=dict)
    nearest: frozenset[int] = frozenset()  # columns in which an unseen number or date follows the nearest category

    def __sizeof__(self) -> int:
        return self.edges.nbytes + self.edge_bounds.nbytes + self.category_bytes

    @cached_property
    def category_bytes(self) -> int:
        return sum(NAME_BYTES * len(names) + sum(map(len, names)) for names in self.category_names.values())

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @cached_property
    def last_bins(self) -> Array:
        last = np.diff(self.edge_bounds) + 1
        for column, names in self.category_names.items():
            last[column] = RARE + len(names)
        return last

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.last_bins.max() <= 255 else np.uint16)

    @cached_property
    def category_bounds(self) -> Array:
        """Where each categorical column's bins start in a tree's ranks, and where the last one's end."""
        return np.cumsum([0, *(self.last_bins[column] + 1 for column in self.schema.categorical)], dtype=np.int64)

    @cached_property
    def category_starts(self) -> Array:
        starts = np.full(self.schema.n_features, NUMERIC, np.int32)
        starts[list(self.schema.categorical)] = self.category_bounds[:-1]
        return starts

    @cached_property
    def _single_guide(self) -> EdgeIndex:
        return build_edge_index(self.edges, self.edge_bounds, single=True)

    @cached_property
    def _double_guide(self) -> EdgeIndex:
        return build_edge_index(self.edges, self.edge_bounds, single=False)

    @cached_property
    def categories(self) -> dict[int, Categories]:
        return {
            j: Categories(names, self.kinds.get(j, _PLAIN), j in self.nearest)
            for j, names in self.category_names.items()
        }

    def with_nearest(self, columns: Iterable[int]) -> "BinMapper":
        """Have unseen values follow the nearest category, in those of the columns whose categories have values."""
        nearest = frozenset(column for column in columns if value_kind(self.category_names[column]))
        return self if nearest == self.nearest else replace(self, nearest=nearest)

    def matches(self, other: "BinMapper") -> bool:
        same_arrays = all(np.array_equal(getattr(self, name), getattr(other, name)) for name in _ARRAYS)
        return same_arrays and (self.schema, self.category_names, self.kinds) == (
            other.schema,
            other.category_names,
            other.kinds,
        )

    def bins(self, block: Block, by_column: bool = False) -> Array:
        bins = np.empty(block.values.shape, self.dtype, "F" if by_column else "C")
        guide = self._single_guide if is_single(block.values.dtype) else self._double_guide
        if isinstance(block.values, np.ndarray):
            to_bins(block.values, guide, bins)
        else:
            columns = block.values.tocsc()
            sparse_to_bins(columns.data, columns.indices, columns.indptr, guide, bins)
        kinds = block.kinds or {}
        for column, names in block.category_names.items():
            by_code, are_understood = self.categories[column].bins_of(names, kinds.get(column, _PLAIN))
            bins[:, column] = np.array([*by_code, MISSING], self.dtype)[block.codes(column)]
            if not are_understood:
                self._check_kind(column, kinds)
        for column in sorted((kinds.keys() | self.kinds.keys()) - self.category_names.keys()):
            if (bins[:, column] != MISSING).any():
                self._check_kind(column, kinds)
        return bins

    def _check_kind(self, column: int, kinds: Kinds) -> None:
        """Refuse values of a kind that the column did not hold in training. With one bin, no split looks at them."""
        found, trained = kinds.get(column, _PLAIN), self.kinds.get(column, _PLAIN)
        if not found <= trained and self.last_bins[column] > 1:
            raise ValueError(
                f"Column {self.schema.label(column)!r} holds {in_words(found)} here, but held {in_words(trained)} "
                f"in training. Convert it to {in_words(trained)} throughout."
            )

    def class_numbers(self, labels: Array) -> Array:
        """The position of each label in `classes`, or UNKNOWN."""
        assert self.classes is not None
        if len(labels) and _label_kind(labels) != _label_kind(self.classes):
            kinds = " and ".join(sorted(map(_label_kind, (labels, self.classes)), reverse=True))
            raise ValueError(
                f"y mixes {kinds}: it has {labels[:1].tolist()[0]!r} where the forest has classes such as "
                f"{self.classes[:1].tolist()[0]!r}. Convert it to the type that the forest was trained on."
            )
        if {labels.dtype.kind, self.classes.dtype.kind} == {"i", "u"}:  # NumPy would search among floats
            labels = labels.astype(object)
        places = np.searchsorted(self.classes, labels).clip(max=len(self.classes) - 1)
        return np.where(self.classes[places] == labels, places, UNKNOWN)

    def training_rows(self, block: Block, first: int, features: bool = True) -> BinnedChunk:
        """Bin a block of the table that this encoding was made from."""
        return BinnedChunk(
            first,
            self.bins(block) if features else np.empty((block.values.shape[0], 0), self.dtype),
            np.empty(0, np.uint16) if block.labels is None else self._known_classes(block.labels),
            np.empty(0) if block.targets is None else block.targets,
            np.empty(0) if block.weights is None else block.weights,
            np.empty(0, np.uint64) if block.groups is None else block.groups,
        )

    def _known_classes(self, labels: Coded) -> Array:
        numbers = self.class_numbers(labels.distinct)
        if (numbers == UNKNOWN).any():
            raise ValueError(
                f"y has the class {labels.distinct[numbers == UNKNOWN].tolist()[0]!r}, which training did not "
                "see: this is other data, or it has changed. Pass the data that the forest was trained on."
            )
        return numbers.astype(np.uint16)[labels.codes]


def _label_kind(labels: Array) -> str:
    return "bytes" if isinstance(labels[0], bytes) else TEXT if labels.dtype.kind in "OU" else NUMBERS
