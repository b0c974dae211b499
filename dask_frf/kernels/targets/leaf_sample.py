"""Draw one target for each regression leaf, by weight, for quantiles.

Each row of a bag gets a ticket, an exponential number over its weight, and the lowest in a leaf wins.
A minimum can be taken in any order, so chunks, branches and merged leaves all find the same winner.
Tickets go by row and not by target, as rows that share a target must each have their own chance.
"""

import math
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.hashing import TICKETS, derive
from dask_frf.kernels.jit.compiler import inlined, int64, uint64
from dask_frf.kernels.layouts import REGRESSION_DETAIL, Array, Key, Nodes, Record

Entry = tuple[int, int]  # a ticket above 32 bits that break ties, and the bits of the row's target
NO_ENTRY = (2**63 - 1, 0)


class LeafSampler(NamedTuple):
    """Who some rows are. A row's number in the table counts modulo 2 ** 32."""

    root_key: Key  # of the tree
    first: int = 0  # the number of the first of consecutive rows
    numbers: Array = np.empty(0, np.uint32)  # of rows that are not consecutive


@inlined
def _bits(value: float) -> int:
    return int64(np.float64(value).view(np.int64))


@inlined
def _ticket(time: float) -> int:
    """Two bytes, so that a saved leaf grows little. A tie is about as fair as the bits that it lacks."""
    return int64(np.float32(time).view(np.int32)) >> 16


@inlined
def _entry(ticket: int, target: int) -> Entry:
    return ticket << 32 | int64(derive(target, ticket) >> uint64(32)), target


@inlined
def better(entry: Entry, other: Entry) -> Entry:
    return other if other < entry else entry


@inlined
def draw(rows: Array, targets: Array, leaf_sampler: LeafSampler, best: Entry) -> Entry:
    """The winner among some rows and the `best` so far."""
    key = derive(leaf_sampler.root_key, TICKETS)
    for i in range(len(rows)):
        index, weight = rows[i]["index"], rows[i]["weight"]
        number = leaf_sampler.numbers[index] if len(leaf_sampler.numbers) else np.uint32(leaf_sampler.first + index)
        chance = int64(derive(key, int64(number)) >> uint64(11)) / 2**53
        if _ticket(chance / weight) <= best[0] >> 32:  # a lower bound, which spares most rows the logarithm
            time = max(-math.log(1 - chance), chance) / weight
            best = better(best, _entry(_ticket(time), _bits(targets[index])))
    return best


@inlined
def regression_detail(tree: Nodes, at: int) -> Record:
    """The view lets a kernel compile for a classifier too, where this never runs."""
    return tree.details.view(REGRESSION_DETAIL)[uint64(at)]


@inlined
def read_entry(tree: Nodes, leaf: int) -> Entry:
    detail = regression_detail(tree, leaf)
    return _entry(int64(detail["ticket"]), detail["drawn"] ^ _bits(tree.nodes[leaf]["value"]))


@inlined
def write_entry(winner: Entry, tree: Nodes, leaf: int) -> None:
    """The leaf must have its value already."""
    detail = regression_detail(tree, leaf)
    detail["ticket"], detail["drawn"] = winner[0] >> 32, winner[1] ^ _bits(tree.nodes[leaf]["value"])
