"""Index the entries of a very sparse table. Its trees are long chains of large nodes, which are mostly zeros."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array, SparseIndex
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.table.block import Block, is_sparse

if TYPE_CHECKING:
    from scipy.sparse import sparray

_MAX_DENSITY = 1 / 32  # Up to this, the index fits in what a plan leaves spare.


class SparseBins(NamedTuple):
    """One block's part in a `SparseIndex`."""

    entries: "sparray"  # [row, column]: the bin of each stored value
    zero_bins: Array  # [column]


def sparse_bins_of(block: Block, bins: Array, bin_mapper: BinMapper) -> SparseBins | None:
    """Return the bins of a block's stored values, or None if it is too dense to index."""
    values = block.values
    if not is_sparse(values) or values.nnz > _MAX_DENSITY * values.shape[0] * values.shape[1]:
        return None
    entry_bins = bins[values.tocoo(copy=False).coords].astype(np.uint16)
    entries = type(values)((entry_bins, values.indices, values.indptr), values.shape)
    zeros = Block(np.zeros((1, values.shape[1]), values.dtype), {})
    return SparseBins(entries, bin_mapper.bins(zeros)[0].astype(np.uint16))


def join_sparse_bins(blocks: Sequence[SparseBins | None]) -> SparseIndex:
    """Return the table's index, which is empty unless every block was sparse enough."""
    sparse = [each for each in blocks if each]
    if len(sparse) < len(blocks):
        return SparseIndex()
    from scipy.sparse import vstack

    by_column = vstack([each.entries for each in sparse]).tocsc()
    return SparseIndex(
        starts=by_column.indptr.astype(np.int64),
        rows=by_column.indices.astype(np.uint32),
        bins=by_column.data,
        zero_bins=sparse[0].zero_bins,
    )
