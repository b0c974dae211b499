"""A tree's records outside the kernels."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.nodes import DETAIL, NODE, Nodes
from dask_frf.kernels.targets.compiled_target import CompiledTarget
from dask_frf.kernels.targets.regression import REGRESSION_DETAIL

_WORD = np.dtype("<u4")
_DETAIL_LAYOUTS = {layout.itemsize // _WORD.itemsize: layout for layout in (DETAIL, REGRESSION_DETAIL)}  # by width


class NodeArrays(NamedTuple):
    """`Nodes` as `[record, word]` arrays of uint32, which NumPy and Zarr copy and compare bit for bit."""

    nodes: Array
    details: Array

    @classmethod
    def empty(cls, length: int, target: CompiledTarget) -> NodeArrays:
        layouts = NODE, target.detail_layout
        return cls(*(np.empty((length, layout.itemsize // _WORD.itemsize), _WORD) for layout in layouts))

    @classmethod
    def concatenate(cls, parts: Iterable[NodeArrays]) -> NodeArrays:
        nodes, details = zip(*parts, strict=True)
        return cls(np.concatenate(nodes), np.concatenate(details))

    @property
    def length(self) -> int:
        return len(self.nodes)

    def fields(self) -> Nodes:
        """Return a view in which the records have named fields."""
        return Nodes(fields(self.nodes, NODE), fields(self.details, _DETAIL_LAYOUTS[self.details.shape[1]]))

    def part(self, start: int, stop: int) -> NodeArrays:
        return NodeArrays(self.nodes[start:stop], self.details[start:stop])

    def head(self, length: int) -> NodeArrays:
        return self.part(0, length)

    def copy(self) -> NodeArrays:
        return NodeArrays(self.nodes.copy(), self.details.copy())


def zero_words(length: int, layout: np.dtype[Any]) -> Array:
    return np.zeros((length, layout.itemsize // _WORD.itemsize), _WORD)


def fields(words: Array, layout: np.dtype[Any]) -> Array:
    """View rows of uint32 as records."""
    return words.reshape(-1).view(layout)


def record_bytes(target: CompiledTarget) -> int:
    return NODE.itemsize + target.detail_layout.itemsize
