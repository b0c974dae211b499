"""Sort each tree's in-bag rows into buckets, one for each branch, through files in the scratch folder.

A deal task writes one object for each tree. It holds a run for each bucket: the rows' bins, their
labels or targets, their counts, for regression their numbers, and a checksum. A branch reads its run of
every object.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import copy_rows
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.binned_table import BinnedTable
from dask_frf.runtime.progress import Phase
from dask_frf.runtime.tasks import spans, task
from dask_frf.storage.checksums import fill_checked, write_checked
from dask_frf.storage.folder import Folder, StoreError
from dask_frf.training.context import FitContext
from dask_frf.training.growing.trunk_nodes import Route, RowPartitioner, Trunk
from dask_frf.training.spec import ForestSpec

_RUNS_AT_ONCE = 32  # an object store serves these together
_PIECE_BYTES = 1 << 18


class Bucket(NamedTuple):
    """Where one node's rows are."""

    folder: Folder
    tree: int
    runs: Array  # [deal task, (offset, rows)]

    def read(self, table: BinnedTable, n_features: int, with_numbers: bool) -> tuple[BinnedChunk, Array, Array]:
        """The rows, in the table's order and with the tree's own features, their weights in its bag, and numbers."""
        size = int(self.runs[:, 1].sum())
        bins, outcomes = np.empty((size, n_features), table.bins.dtype), np.empty(size, table.y.dtype)
        counts, numbers = np.empty(size, np.float32), np.empty(size if with_numbers else 0, np.uint32)
        parts, reads, filled = (bins, outcomes, counts, numbers), [], 0
        for number, (start, length) in enumerate(self.runs.tolist()):
            if length:
                into = [part[filled : filled + length] for part in parts]
                reads.append(partial(fill_checked, self.folder, _name(self.tree, number), start, into))
                filled += length
        try:
            self.folder.overlap(reads, _RUNS_AT_ONCE)
        except ValueError as error:
            remedy = "Check that disk, or choose another work_dir."
            raise StoreError(f"The scratch folder {self.folder.path} is damaged: {error}. {remedy}") from error
        return table.chunk(range(0))._replace(bins=bins, y=outcomes), counts, numbers


def deal(context: FitContext, trunks: list[Trunk], folder: Folder, phase: Phase) -> dict[tuple[int, int], Bucket]:
    """Return each bucket, by its tree and its place in the trunk."""
    places = {trunk.setup.tree: found for trunk in trunks if (found := trunk.places("bucket"))}
    if not places:
        return {}
    folder.make()
    routes = context.runner.share(
        "trunks", [trunk.route(places[trunk.setup.tree]) for trunk in trunks if trunk.setup.tree in places]
    )
    tasks = [
        task("deal", _deal_rows, *context.shared, routes, rows=rows, folder=folder, number=number)
        for number, rows in enumerate(spans(range(context.shape.n_rows), context.plan.shuffle_rows))
    ]
    buckets = {}
    for tree, runs in zip(places, zip(*context.runner.compute(tasks, phase), strict=True), strict=True):
        for place, of_bucket in zip(places[tree], np.stack(runs, axis=1), strict=True):
            buckets[tree, place] = Bucket(folder, tree, of_bucket)
    return buckets


def _name(tree: int, number: int) -> str:
    return f"{tree}-{number}"


def _deal_rows(
    table: BinnedTable, spec: ForestSpec, routes: list[Route], rows: range, folder: Folder, number: int
) -> list[Array]:
    chunk, partitioner, all_runs = table.chunk(rows), RowPartitioner(spec, len(rows)), []
    spare = np.empty(max(min(_PIECE_BYTES, chunk.bins.nbytes), chunk.bins[0].nbytes, 8), np.uint8)
    for route in routes:
        tree, runs = route.setup.tree, np.zeros((len(route.places), 2), np.int64)
        bins = chunk.bins if spec.feature_subsets is None else chunk.bins.take(spec.feature_subsets[tree], axis=1)
        with folder.writing(_name(tree, number)) as file:
            for slot, here in enumerate(partitioner.sort(route, chunk)[1]):
                runs[slot] = file.tell(), len(here)
                write_checked(
                    file, _pieces(chunk._replace(bins=bins), here, spare, spec.tree_params.target.samples_leaves)
                )
        all_runs.append(runs)
    return all_runs


def _pieces(chunk: BinnedChunk, rows: Array, spare: Array, with_numbers: bool) -> Iterator[Array]:
    """A run, in pieces that are small enough to stay in the cache until they are written."""
    for part in chunk.bins, chunk.y[:, None]:
        for some in spans(range(len(rows)), len(spare) // part[0].nbytes):
            piece = np.ndarray((len(some), part.shape[1]), part.dtype, spare)
            copy_rows(part, rows[some.start : some.stop], piece)
            yield piece
    yield rows["weight"].copy()
    if with_numbers:  # for the leaves' lottery
        yield rows["index"] + np.uint32(chunk.first % 2**32)
