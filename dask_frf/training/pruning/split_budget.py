"""How many splits best-first growth takes from each section of a tree, without holding them all.

Call the least gain on the way to a split, its own included, its *level*. Best-first growth takes
higher levels first, so the level of its last split settles nearly everything. Subtrees that tie at
that level are taken from the left, and at most one of them only in part.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.training.pruning.prune_subtree import best_first
from dask_frf.training.pruning.segments import Sections

_DIGIT_BITS = 16
_DIGITS = 1 << _DIGIT_BITS


def split_quotas(sections: Sections, max_splits: int) -> Array:
    quotas, among, wanted = np.zeros(len(sections.ends), np.int64), sections.numbers, max_splits
    while wanted and among:
        levels = partial(_levels, sections, among, wanted)
        last, tied = _nth_highest(levels, wanted), np.zeros_like(quotas)
        for section, found in zip(among, levels(), strict=True):
            quotas[section], tied[section] = np.count_nonzero(found > last), np.count_nonzero(found == last)
        wanted -= int(quotas[among].sum())
        among, wanted = _settle_ties(sections, among, tied, wanted, quotas)
    return quotas


def _levels(sections: Sections, among: range, most: int) -> Iterator[Array]:
    """The levels of each section's first splits, within the subtrees that `among` covers.

    They come as the gains' bits, which sort as the gains do because none is negative.
    """
    ceilings: dict[int, float] = {}
    for section in among:
        tree = sections.read(section).fields()
        gains = tree.details["gain"][[0] if section in sections.splits else best_first(tree, most)]
        levels = np.minimum.accumulate(np.minimum(gains, ceilings.pop(section, np.inf)))
        if section in sections.splits:
            ceilings |= dict.fromkeys(sections.children(section), levels[0])
        yield levels.view(np.uint32)


def _nth_highest(levels: Callable[[], Iterator[Array]], n: int) -> int:
    """Found in one pass for each digit. It is 0 if there are fewer than n."""
    found = 0
    for shift in _DIGIT_BITS, 0:
        counts = np.zeros(_DIGITS, np.int64)
        for some in levels():
            leading = some >> shift
            np.add.at(counts, leading[leading >> _DIGIT_BITS == found] % _DIGITS, 1)
        digit = max(int(np.count_nonzero(np.cumsum(counts[::-1]) >= n)) - 1, 0)
        n -= int(counts[digit + 1 :].sum())
        found = found << _DIGIT_BITS | digit
    return found


def _settle_ties(sections: Sections, among: range, tied: Array, wanted: int, quotas: Array) -> tuple[range, int]:
    """Add tied splits to the quotas. Return the sections that are still in question, and the splits left for them."""
    section = among.start
    while wanted and section < among.stop:
        end = int(sections.ends[section]) if tied[section] else section + 1
        if section in sections.splits and tied[section:end].sum() > wanted:
            quotas[section] = 1  # it set the level, and the gains below it decide among themselves
            return range(section + 1, end), wanted - 1
        taken = np.minimum(tied[section:end], wanted)
        quotas[section:end] += taken
        section, wanted = end, wanted - int(taken.sum())
    return range(0), 0
