"""Count the categories in the table's sample, and choose those that get a bin.

The sample holds a hash of each category. It holds their text too only while that is small, since a column of IDs or
of long notes would outgrow any budget. If the text of a chosen category was dropped, one more pass finds it.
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

_FEW_CATEGORIES = 254  # Among more, one that the sample has only once is rare.
_N_EXAMPLES, _EXAMPLE_LETTERS = 50, 100
_NAME_COPIES = 4  # So many are held while the parts of a pass are merged.

Names = dict[int, str]  # by hash


class CategoryCounts(NamedTuple):
    """The categories of one column in some of the sample's rows."""

    hashes: Array  # [category], sorted
    rows: Array  # [category]
    lengths: Array  # [category], of their names
    names: Names  # all, some or none of them
    numerals: Numerals
    examples: Names  # the starts of the few with the lowest hashes, which are as good as random

    @classmethod
    def of(cls, names: list[str], hashes: Array, rows: Array, name_bytes: int) -> CategoryCounts:
        """The names are kept only if they take at most `name_bytes`."""
        lengths = np.fromiter(map(len, names), np.int64, len(names))
        order = np.argsort(hashes)
        return cls(
            hashes=hashes[order],
            rows=rows[order],
            lengths=lengths[order],
            names=dict(zip(hashes.tolist(), names, strict=True)) if _size_of_names(lengths) <= name_bytes else {},
            numerals=Numerals.of(names, rows),
            examples={int(hashes[k]): names[k][:_EXAMPLE_LETTERS] for k in order[:_N_EXAMPLES]},
        )

    @classmethod
    def merged(cls, parts: Sequence[CategoryCounts], name_bytes: int) -> CategoryCounts:
        all_hashes = np.concatenate([part.hashes for part in parts])
        hashes, firsts, positions = np.unique(all_hashes, return_index=True, return_inverse=True)
        lengths = np.concatenate([part.lengths for part in parts])[firsts]
        examples = _union(*(part.examples for part in parts))
        return cls(
            hashes=hashes,
            rows=np.bincount(positions, np.concatenate([part.rows for part in parts])).astype(np.int64),
            lengths=lengths,
            names=_union(*(part.names for part in parts)) if _size_of_names(lengths) <= name_bytes else {},
            numerals=Numerals.merged([part.numerals for part in parts]),
            examples=dict(sorted(examples.items())[:_N_EXAMPLES]),
        )

    @property
    def text_bytes(self) -> int:
        """The size of the rows' text once it is read: each row has a copy, and each category one more."""
        return int(self.lengths @ self.rows) + _size_of_names(self.lengths)

    def commonest(self, limit: int) -> Array:
        """Return the positions of the categories that get a bin, in order."""
        chosen = np.argsort(-self.rows, kind="stable")[:limit]
        if len(self.rows) > _FEW_CATEGORIES:
            chosen = chosen[self.rows[chosen] > 1]
        return np.sort(chosen)


def commonest_names(table: Table, counts: dict[int, CategoryCounts], limit: int, budget: int) -> dict[int, list[str]]:
    """Return the sorted names of each column's commonest categories."""
    chosen = {column: each.commonest(limit) for column, each in counts.items()}
    wanted = {column: counts[column].hashes[positions] for column, positions in chosen.items()}
    names = _union(*(each.names for each in counts.values()))
    if lacking := {column: hashes for column, hashes in wanted.items() if len(hashes) and not counts[column].names}:
        needed = _NAME_COPIES * sum(_size_of_names(counts[column].lengths[chosen[column]]) for column in chosen)
        if needed > budget:
            raise BudgetError.needing(needed, budget, "the text of the categories", "drop the columns of long text")
        blocks = table.map("find-categories", _find_names, table.runner.share("categories", lacking))
        names |= table.runner.compute([reduction("merge-categories", _union, blocks)], "Finding categories", blocks)[0]
    # A name can be absent only if the data has changed since the first pass.
    return {
        column: sorted(names[each] for each in hashes.tolist() if each in names) for column, hashes in wanted.items()
    }


def _find_names(block: Block, first: int, wanted: dict[int, Array]) -> Names:
    found: Names = {}
    for column, wanted_hashes in wanted.items():
        names = block.category_names[column]
        hashes = hashes_of(names)
        found |= {int(hashes[k]): names[k] for k in np.flatnonzero(np.isin(hashes, wanted_hashes))}
    return found


def _union(*parts: Names) -> Names:
    return {key: name for part in parts for key, name in part.items()}


def _size_of_names(lengths: Array) -> int:
    return int(lengths.sum()) + NAME_BYTES * len(lengths)
