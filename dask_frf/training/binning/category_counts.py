"""Count the categories in the survey's sample, and choose those that get a bin.

The sample holds a hash of each category. It holds their text too only while that is small, since a column of IDs or
of long notes would outgrow any budget. If the text of a chosen category was let go, one more pass finds it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.model.categories import NAME_BYTES
from dask_frf.runtime.budget import BudgetError
from dask_frf.runtime.tasks import reduction
from dask_frf.table.block import Block, hashes_of
from dask_frf.table.mistyped import Numerals
from dask_frf.table.table import Table

_FEW = 254  # with more categories than this, one that the sample has only once is rare
_EXAMPLES, _EXAMPLE_LETTERS = 50, 100
_HELD_COPIES = 4  # of the chosen names, while the parts of a pass are merged

Names = dict[int, str]  # by hash


class Counts(NamedTuple):
    """The categories of one column in some of the sample's rows."""

    hashes: Array  # distinct and sorted
    rows: Array
    lengths: Array  # of their names
    names: Names  # all, some or none of them
    numerals: Numerals
    examples: Names  # the starts of the few with the lowest hashes, which are as good as random

    @classmethod
    def of(cls, names: list[str], hashes: Array, rows: Array, room: int) -> "Counts":
        lengths, order = np.fromiter(map(len, names), np.int64, len(names)), np.argsort(hashes)
        kept = dict(zip(hashes.tolist(), names, strict=True)) if _bytes(lengths) <= room else {}
        examples = {int(hashes[k]): names[k][:_EXAMPLE_LETTERS] for k in order[:_EXAMPLES]}
        return cls(hashes[order], rows[order], lengths[order], kept, Numerals.of(names, rows), examples)

    @classmethod
    def merged(cls, parts: Sequence["Counts"], room: int) -> "Counts":
        hashes, rows, lengths, names, numerals, examples = zip(*parts, strict=True)
        distinct, firsts, places = np.unique(np.concatenate(hashes), return_index=True, return_inverse=True)
        total = np.bincount(places, np.concatenate(rows)).astype(np.int64)
        own_lengths = np.concatenate(lengths)[firsts]
        kept = _union(*names) if _bytes(own_lengths) <= room else {}
        lowest = dict(sorted(_union(*examples).items())[:_EXAMPLES])
        return cls(distinct, total, own_lengths, kept, Numerals.merged(numerals), lowest)

    @property
    def text_bytes(self) -> int:
        """The size of the rows' text once it is read: each row has a copy, and each category one more."""
        return int(self.lengths @ self.rows) + _bytes(self.lengths)

    def commonest(self, limit: int) -> Array:
        """Return the positions of the categories that get a bin, in order."""
        ranked = np.argsort(-self.rows, kind="stable")[:limit]
        return np.sort(ranked if len(self.rows) <= _FEW else ranked[self.rows[ranked] > 1])


def chosen_names(table: Table, counts: dict[int, Counts], limit: int, budget: int) -> dict[int, list[str]]:
    """Return the sorted names of each column's commonest categories."""
    chosen = {column: each.commonest(limit) for column, each in counts.items()}
    needed = _HELD_COPIES * sum(_bytes(counts[column].lengths[places]) for column, places in chosen.items())
    wanted = {column: counts[column].hashes[places] for column, places in chosen.items()}
    lacking = {column: hashes for column, hashes in wanted.items() if len(hashes) and not counts[column].names}
    names = _union(*(each.names for each in counts.values()))
    if lacking:
        if needed > budget:
            raise BudgetError.needing(needed, budget, "the text of the categories", "drop the columns of long text")
        blocks = table.map("find-categories", _names_in, table.runner.share("categories", lacking))
        names |= table.runner.compute([reduction("merge-categories", _union, blocks)], "Finding categories", blocks)[0]
    # A name can be absent only if the data has changed since the survey.
    return {
        column: sorted(names[each] for each in hashes.tolist() if each in names) for column, hashes in wanted.items()
    }


def _names_in(block: Block, first: int, wanted: dict[int, Array]) -> Names:
    found: Names = {}
    for column, hashes in wanted.items():
        names = block.category_names[column]
        own = hashes_of(names)
        found |= {int(own[k]): names[k] for k in np.flatnonzero(np.isin(own, hashes))}
    return found


def _union(*parts: Names) -> Names:
    return {key: name for part in parts for key, name in part.items()}


def _bytes(lengths: Array) -> int:
    return int(lengths.sum()) + NAME_BYTES * len(lengths)
