"""The parameters of a forest in the form that the kernels read."""

from typing import NamedTuple

from dask_frf.kernels.targets.compiled_target import CompiledTarget


class TreeParams(NamedTuple):
    """What a node needs to know to split or to stop. Weights and gains are in fixed point."""

    target: CompiledTarget
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_leaf_share: float = 0.0  # of the bag's weight
    min_gain: float = 0.0  # for each unit of the bag's weight
    has_redundancy: bool = False  # whether the features' redundancy terms count
