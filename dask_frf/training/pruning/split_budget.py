"""Find how many splits best-first growth takes from each segment of a tree, without holding them all.

Call the least gain on the way to a split, its own included, its *path gain*. Best-first growth takes higher path gains
first, so that of its last split settles nearly everything. Subtrees that tie with it are taken from the left, and at
most one of them only in part.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.training.pruning.prune_subtree import best_first_splits
from dask_frf.training.pruning.segments import Segments

_DIGIT_BITS = 16
_DIGITS = 1 << _DIGIT_BITS


def split_budgets(segments: Segments, max_splits: int) -> Array:
    """Return the number of splits that each segment keeps."""
    budgets = np.zeros(len(segments.ends), np.int64)
    undecided, n_wanted = segments.numbers, max_splits
    while n_wanted and undecided:
        path_gains = partial(_path_gains, segments, undecided, n_wanted)
        last = _nth_highest(path_gains, n_wanted)
        n_tied = np.zeros_like(budgets)
        for segment, gains in zip(undecided, path_gains(), strict=True):
            budgets[segment] = np.count_nonzero(gains > last)
            n_tied[segment] = np.count_nonzero(gains == last)
        n_wanted -= int(budgets[undecided].sum())
        undecided, n_wanted = _settle_ties(segments, undecided, n_tied, n_wanted, budgets)
    return budgets


def _path_gains(segments: Segments, among: range, max_splits: int) -> Iterator[Array]:
    """Yield the path gains of each segment's first splits, within the subtrees that `among` covers.

    They come as the bits of float32 numbers, which sort as the numbers do because none is negative.
    """
    inherited: dict[int, float] = {}
    for segment in among:
        tree = segments.read(segment).fields()
        is_top = segment in segments.top_splits
        gains = tree.details["gain"][[0] if is_top else best_first_splits(tree, max_splits)]
        path_gains = np.minimum.accumulate(np.minimum(gains, inherited.pop(segment, np.inf)))
        if is_top:
            inherited |= dict.fromkeys(segments.children(segment), path_gains[0])
        yield path_gains.view(np.uint32)


def _nth_highest(read_values: Callable[[], Iterator[Array]], n: int) -> int:
    """Return the n-th highest of some uint32, or 0 if there are fewer, by radix selection in two passes."""
    prefix = 0
    for shift in _DIGIT_BITS, 0:
        counts = np.zeros(_DIGITS, np.int64)
        for values in read_values():
            leading = values >> shift  # the digits found so far, and the next one
            has_prefix = leading >> _DIGIT_BITS == prefix
            np.add.at(counts, leading[has_prefix] % _DIGITS, 1)
        n_at_least = np.cumsum(counts[::-1])
        digit = max(int(np.count_nonzero(n_at_least >= n)) - 1, 0)
        n -= int(counts[digit + 1 :].sum())
        prefix = prefix << _DIGIT_BITS | digit
    return prefix


def _settle_ties(segments: Segments, among: range, n_tied: Array, n_wanted: int, budgets: Array) -> tuple[range, int]:
    """Add tied splits to the budgets. Return the segments that are still undecided, and the splits left for them."""
    segment = among.start
    while n_wanted and segment < among.stop:
        end = int(segments.ends[segment]) if n_tied[segment] else segment + 1
        if segment in segments.top_splits and n_tied[segment:end].sum() > n_wanted:
            budgets[segment] = 1  # Its gain made the tie, and the gains below it decide among themselves.
            return range(segment + 1, end), n_wanted - 1
        taken = np.minimum(n_tied[segment:end], n_wanted)
        budgets[segment:end] += taken
        n_wanted -= int(taken.sum())
        segment = end
    return range(0), 0
