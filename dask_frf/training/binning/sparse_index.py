"""Index the entries of a very sparse table. Its trees are long chains of large nodes, which are mostly zeros."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array, SparseIndex
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.table.block import Block, is_sparse

_DENSEST = 1 / 32  # so that the index fits in what a plan leaves spare


class Pattern(NamedTuple):
    """Of one block."""

    matrix: Any  # each entry's bin
    zero_bins: Array


def pattern_of(block: Block, bins: Array, bin_mapper: BinMapper) -> Pattern | None:
    values = block.values
    if not is_sparse(values) or values.nnz > _DENSEST * values.shape[0] * values.shape[1]:
        return None
    zeros = Block(np.zeros((1, values.shape[1]), values.dtype), {})
    own = bins[values.tocoo(copy=False).coords].astype(np.uint16)
    matrix = type(values)((own, values.indices, values.indptr), values.shape)
    return Pattern(matrix, bin_mapper.bins(zeros)[0].astype(np.uint16))


def entries_of(patterns: Sequence[Pattern | None]) -> SparseIndex:
    found = [each for each in patterns if each]
    if len(found) < len(patterns):
        return SparseIndex()
    from scipy.sparse import vstack

    by_column = vstack([each.matrix for each in found]).tocsc()
    starts, rows = by_column.indptr.astype(np.int64), by_column.indices.astype(np.uint32)
    return SparseIndex(starts, rows, by_column.data, found[0].zero_bins)
