"""Cut back a tree that does not fit in memory, one section at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.pruning import DROPPED
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.training.pruning.prune_subtree import PruneParams, Trimmed, prune_subtree, trim
from dask_frf.training.pruning.segments import Sections
from dask_frf.training.pruning.split_budget import split_quotas
from dask_frf.training.scratch.tree_store import concatenated


def cut_sections(sections: Sections, pruning: PruneParams, tree_params: TreeParams) -> Iterator[NodeArrays]:
    """The cut tree's records, in runs.

    Each subtree is cut twice, so that none has to be held: first to learn what it means for the top,
    and then, if the top still leads to it, for its records.
    """
    quotas = np.diff(sections.bounds) if pruning.max_splits is None else split_quotas(sections, pruning.max_splits)
    cut_section = partial(_cut_section, sections, quotas, pruning, tree_params)
    top, lengths, profits = _summarise(sections, cut_section, tree_params)
    top = _cut_top(sections, top, quotas, profits, pruning, tree_params)
    for section in sections.numbers:
        if section in sections.splits or section not in top:
            lengths[section] = len(top[section].nodes) if section in top else 0

    bounds = np.cumsum([0, *lengths])
    for section, records in top.items():
        if section not in sections.splits:
            yield cut_section(section).records
        else:
            yield sections.linked(section, bounds) if section + 1 in top else records


def _cut_section(
    sections: Sections, quotas: Array, pruning: PruneParams, tree_params: TreeParams, section: int
) -> Trimmed:
    bag_weight = int(sections.splits[0].fields().details["weight"][0])
    return prune_subtree(
        sections.read(section), pruning._replace(max_splits=int(quotas[section])), tree_params, bag_weight
    )


def _summarise(
    sections: Sections, cut_section: Callable[[int], Trimmed], tree_params: TreeParams
) -> tuple[dict[int, NodeArrays], Array, Array]:
    """The top with one leaf for each subtree, and the length and profit of those subtrees once cut."""
    top, lengths, profits = {}, np.ones(len(sections.ends), np.int64), np.zeros(len(sections.ends))
    for section in sections.numbers:
        if section in sections.splits:
            top[section] = sections.splits[section]
        else:
            records, profits[section], _ = cut_section(section)
            lengths[section] = len(records.nodes)
            top[section] = prune_subtree(records, PruneParams(max_splits=0), tree_params).records.copy()
    return top, lengths, profits


def _cut_top(
    sections: Sections,
    top: dict[int, NodeArrays],
    quotas: Array,
    profits: Array,
    pruning: PruneParams,
    tree_params: TreeParams,
) -> dict[int, NodeArrays]:
    """What is left of each section of the top, for those that are not dropped."""
    bounds, splits = np.cumsum([0, *(len(records.nodes) for records in top.values())]), list(sections.splits)
    tree = concatenated((top | {split: sections.linked(split, bounds) for split in splits}).values())
    keep, leaf_profits = np.zeros(bounds[-1], bool), np.zeros(bounds[-1])
    keep[bounds[splits]], leaf_profits[bounds[:-1]] = quotas[splits] > 0, profits
    tree, _, moved = trim(tree, keep, leaf_profits, pruning, tree_params)
    left = np.flatnonzero(moved[bounds[:-1]] != DROPPED)
    places = pairwise([*moved[bounds[left]], len(tree.nodes)])
    return {
        section: NodeArrays(tree.nodes[start:stop], tree.details[start:stop])
        for section, (start, stop) in zip(left.tolist(), places, strict=True)
    }
