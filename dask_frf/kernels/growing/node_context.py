"""What a node inherits from its parent. Subtrees and trunks both pass it down with `inherit`."""

import numpy as np

from dask_frf.kernels.hashing import derive
from dask_frf.kernels.jit.compiler import inlined, kernel
from dask_frf.kernels.layouts import Array, Key, Record

NODE_CONTEXT = np.dtype(
    [
        ("key", "u8"),  # from which the node draws its features
        ("depth", "i8"),
        ("bag_weight", "i8"),  # the weight of the tree's root, or 0 until that has been summed
    ]
)
NodeContext = Array  # Python holds a context as an array of one.


def root_context(key: Key) -> NodeContext:
    context = np.zeros(1, NODE_CONTEXT)
    context["key"] = key
    return context


def child_context(parent: NodeContext, side: int) -> NodeContext:
    child = np.empty(1, NODE_CONTEXT)
    _inherit(parent, side, child)
    return child


@inlined
def inherit(parent: Record, side: int, child: Record) -> None:
    """Fill in the context of the LEFT or RIGHT child, which may take its parent's place."""
    child["key"] = derive(parent["key"], side)
    child["depth"] = parent["depth"] + 1
    child["bag_weight"] = parent["bag_weight"]


@kernel
def _inherit(parent: NodeContext, side: int, child: NodeContext) -> None:
    inherit(parent[0], side, child[0])
