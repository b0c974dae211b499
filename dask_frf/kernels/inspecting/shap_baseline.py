"""What an explanation must know of a forest beforehand: how deep it is, and what it predicts on average."""

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.layouts import Array, Record
from dask_frf.kernels.nodes import Nodes, is_split, leaf_component, node_end

# Where a pass over the records stands: the next node's depth, and how many right children wait.
OUTLINE = np.dtype([("depth", "i8"), ("waiting", "i8"), ("deepest", "i8"), ("root_weight", "i8")])


@inlined
def node_at(part: Nodes, at: int) -> tuple[int, int]:
    """The weight of the node that starts at a record, and the record after its last."""
    end = node_end(part.nodes, at)
    weight = 0
    for record in range(at, end):
        weight += part.details[record]["weight"]
    return weight, end


@inlined
def vote_of(record: Record, favourite: bool, majority: bool) -> tuple[int, float]:
    """The output that a leaf's record votes for, and the size of its vote."""
    return uint64(leaf_component(record)), np.float64(favourite) if majority else record["value"]


@kernel
def outline(part: Nodes, majority: bool, states: Array, waiting_depths: Array, expected: Array) -> None:
    """Carry on over some whole nodes, adding each leaf's votes to `expected` by its share of its tree's weight."""
    state, at = states[0], 0
    while at < len(part.nodes):
        weight, end = node_at(part, at)
        if state["depth"] == 0:
            state["root_weight"] = weight
        if is_split(part.nodes[at]):
            state["depth"] += 1
            state["deepest"] = max(state["deepest"], state["depth"])
            waiting_depths[state["waiting"]] = state["depth"]
            state["waiting"] += 1
        else:
            share = weight / state["root_weight"] if state["depth"] else 1.0  # format 1 had trees of no weight
            for k in range(at, end):
                output, value = vote_of(part.nodes[k], k == at, majority)
                expected[output] += share * value
            state["depth"] = waiting_depths[state["waiting"] - 1] if state["waiting"] else 0
            state["waiting"] = max(state["waiting"] - 1, 0)
        at = end
