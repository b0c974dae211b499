"""The first pass: the table's fingerprint, its weights and mean target, and a sample to draw shuffled values from."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from dask_frf.evaluation.scorer import DONORS, Judge, classes_of, stream_key, weights_of
from dask_frf.kernels.hashing import derive_range
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.binned_table import fingerprint
from dask_frf.runtime.tasks import reduction
from dask_frf.table.block import Block
from dask_frf.table.table import Table


class Census(NamedTuple):
    fingerprints: list[int]  # of the blocks
    class_weights: Array  # with a last entry for unknown classes, which is regression's only one
    target_sum: float  # weighted, and 0 for classes
    donors: Array  # [donor, feature]: of the rows that have a weight, those with the lowest hashes, in that order
    hashes: Array
    kept: list[BinnedChunk]  # the blocks, if they were to be kept for the next pass


def take_census(table: Table, bin_mapper: BinMapper, judge: Judge, n_donors: int, keep: bool) -> Census:
    shared = table.runner.share("encoding", bin_mapper)
    blocks = table.map("check-rows", _count, shared, judge=judge, n_donors=n_donors, keep=keep)
    whole = reduction("merge-checks", partial(_merge, n_donors=n_donors), blocks)
    census: Census = table.runner.compute([whole], "Checking the rows", blocks)[0]
    return census


def _count(block: Block, first: int, bin_mapper: BinMapper, judge: Judge, n_donors: int, keep: bool) -> Census:
    chunk = judge.binned(block, first, bin_mapper)
    weights = weights_of(chunk)
    hashes = derive_range(stream_key(judge.seed, DONORS), first, len(weights))
    weighted = np.flatnonzero(weights)
    chosen = weighted[_lowest(hashes[weighted], n_donors)]
    class_weights = np.bincount(classes_of(chunk), weights, bin_mapper.n_classes + 1)
    target_sum = float((weights * chunk.targets).sum()) if len(chunk.targets) else 0.0
    kept = [chunk] if keep else []
    return Census([fingerprint(chunk)], class_weights, target_sum, chunk.bins[chosen], hashes[chosen], kept)


def _merge(*parts: Census, n_donors: int) -> Census:
    fingerprints, class_weights, target_sums, donors, hashes, kept = zip(*parts, strict=True)
    chosen = _lowest(np.concatenate(hashes), n_donors)
    sample = np.concatenate(donors)[chosen], np.concatenate(hashes)[chosen]
    totals = np.sum(class_weights, axis=0), sum(target_sums)
    return Census(list(chain(*fingerprints)), *totals, *sample, list(chain(*kept)))


def _lowest(hashes: Array, most: int) -> Array:
    chosen = np.argpartition(hashes, most)[:most] if most < len(hashes) else np.arange(len(hashes))
    return chosen[np.argsort(hashes[chosen])]
