"""Check records that come from a file, since a walk trusts them."""

from dask_frf.kernels.jit.compiler import int64, kernel
from dask_frf.kernels.layouts import Array


@kernel
def is_sound(nodes: Array, first: int, tree_ends: Array, n_features: int, vote_width: int) -> bool:
    """Whether every record keeps a walk in bounds. `tree_ends` starts with that of `nodes[0]`.

    Windows must overlap by one record, because a leaf's records are checked in pairs.
    """
    tree, sound = 0, True
    for i in range(len(nodes)):
        tree += first + i == tree_ends[tree]
        link, room = int64(nodes[i]["link"]), tree_ends[tree] - first - i
        split_is_sound = (nodes[i]["feature"] < n_features) & (link < room)
        leaf_is_sound = (-link >> 1 < vote_width) & (link & 1 < room)
        if link & 1 and i + 1 < len(nodes):
            leaf_is_sound &= nodes[i + 1]["link"] <= 0
        sound &= split_is_sound if link > 0 else leaf_is_sound
    return sound
