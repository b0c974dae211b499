"""Find what TreeSHAP must know of a forest beforehand: its expected vote, which is the baseline, and its depth."""

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.layouts import Array, Record
from dask_frf.kernels.nodes import Nodes, is_split, leaf_component, node_end

# How far the pass over the records has come.
BASELINE_STATE = np.dtype(
    [
        ("depth", "i8"),  # of the next node
        ("n_pending", "i8"),  # right children that are still to come
        ("max_depth", "i8"),
        ("root_weight", "i8"),  # of the current tree
    ]
)


@inlined
def node_weight_and_end(records: Nodes, at: int) -> tuple[int, int]:
    """Return the training weight of the node that starts at `at`, and the position after its last record."""
    end = node_end(records.nodes, at)
    weight = 0
    for record in range(at, end):
        weight += records.details[record]["weight"]
    return weight, end


@inlined
def leaf_vote(record: Record, is_first: bool, majority: bool) -> tuple[int, float]:
    """Return the component and value of a leaf's record. Under `majority` voting, the first has the whole vote."""
    return uint64(leaf_component(record)), np.float64(is_first) if majority else record["value"]


@kernel
def add_to_baseline(records: Nodes, majority: bool, states: Array, pending_depths: Array, baseline: Array) -> None:
    """Read the forest's next whole nodes, and add each leaf's vote to `baseline[component]` by its share of the weight.

    `states` holds one BASELINE_STATE, and `pending_depths` is the stack of the pending right children's depths.
    """
    state = states[0]
    at = 0
    while at < len(records.nodes):
        weight, end = node_weight_and_end(records, at)
        if state["depth"] == 0:
            state["root_weight"] = weight
        if is_split(records.nodes[at]):
            state["depth"] += 1
            state["max_depth"] = max(state["max_depth"], state["depth"])
            pending_depths[state["n_pending"]] = state["depth"]
            state["n_pending"] += 1
        else:
            share = weight / state["root_weight"] if state["depth"] else 1.0  # Format 1 can have trees of no weight.
            for k in range(at, end):
                component, value = leaf_vote(records.nodes[k], k == at, majority)
                baseline[component] += share * value
            if state["n_pending"]:
                state["n_pending"] -= 1
                state["depth"] = pending_depths[state["n_pending"]]
            else:
                state["depth"] = 0
        at = end
