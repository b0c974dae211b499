"""Sort each tree's in-bag rows into buckets, one for each subtree, through files in the scratch folder.

A shuffle task writes one file for each tree. It holds a *run* for each bucket: the rows' bins, their y, their counts,
their numbers if leaves keep a sample, and a checksum. A subtree reads its run of every task's file.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dask_frf.kernels.growing.gather import copy_rows
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.model.binned_table import BinnedTable
from dask_frf.runtime.phase import Phase
from dask_frf.runtime.tasks import spans, task
from dask_frf.storage.checksums import fill_checked, write_checked
from dask_frf.storage.folder import Folder, StoreError
from dask_frf.training.context import FitContext
from dask_frf.training.growing.trunk_nodes import Route, RowPartitioner, State, Trunk
from dask_frf.training.spec import ForestSpec

_RUNS_AT_ONCE = 32  # An object store serves so many reads together.
_BUFFER_BYTES = 1 << 18  # So many stay in the cache until they are written.


class BucketRows(NamedTuple):
    chunk: BinnedChunk  # in the table's order, and with only the tree's own features
    counts: Array  # in the tree's bag
    numbers: Array  # in the table, or empty


class Bucket(NamedTuple):
    """Where the rows of one subtree are."""

    folder: Folder
    tree: int
    runs: Array  # [shuffle task, (offset in bytes, number of rows)]

    def read(self, table: BinnedTable, n_features: int, with_numbers: bool) -> BucketRows:
        n_rows = int(self.runs[:, 1].sum())
        bins = np.empty((n_rows, n_features), table.bins.dtype)
        y = np.empty(n_rows, table.y.dtype)
        counts = np.empty(n_rows, np.float32)
        numbers = np.empty(n_rows if with_numbers else 0, np.uint32)

        reads, filled = [], 0
        for task_number, (offset, length) in enumerate(self.runs.tolist()):
            if length:
                into = [array[filled : filled + length] for array in (bins, y, counts, numbers)]
                reads.append(partial(fill_checked, self.folder, _file_name(self.tree, task_number), offset, into))
                filled += length
        try:
            self.folder.overlap(reads, _RUNS_AT_ONCE)
        except ValueError as error:
            remedy = "Check that disk, or choose another work_dir."
            raise StoreError(f"The scratch folder {self.folder.path} is damaged: {error}. {remedy}") from error
        return BucketRows(table.chunk(range(0))._replace(bins=bins, y=y), counts, numbers)


Buckets = dict[tuple[int, int], Bucket]  # by tree, and by position in its trunk


def shuffle(context: FitContext, trunks: list[Trunk], folder: Folder, phase: Phase) -> Buckets:
    routes = [trunk.route(positions) for trunk in trunks if (positions := trunk.positions(State.BUCKET))]
    if not routes:
        return {}
    folder.make()
    shared_routes = context.runner.share("trunks", routes)
    tasks = [
        task("shuffle", _write_runs, *context.shared, shared_routes, rows=rows, folder=folder, task_number=number)
        for number, rows in enumerate(spans(range(context.shape.n_rows), context.plan.shuffle_rows))
    ]
    by_task = context.runner.compute(tasks, phase)

    buckets = {}
    for k, route in enumerate(routes):
        by_bucket = np.stack([by_tree[k] for by_tree in by_task], axis=1)
        for position, runs in zip(route.positions, by_bucket, strict=True):
            buckets[route.setup.tree, position] = Bucket(folder, route.setup.tree, runs)
    return buckets


def _file_name(tree: int, task_number: int) -> str:
    return f"{tree}-{task_number}"


def _write_runs(
    table: BinnedTable, spec: ForestSpec, routes: list[Route], rows: range, folder: Folder, task_number: int
) -> list[Array]:
    """Write each tree's file, and return its runs as `[bucket, (offset in bytes, number of rows)]`."""
    chunk = table.chunk(rows)
    partitioner = RowPartitioner(spec, len(rows))
    one_row = max(chunk.bins[0].nbytes, chunk.y.itemsize)
    buffer = np.empty(max(min(_BUFFER_BYTES, chunk.bins.nbytes), one_row), np.uint8)
    by_tree = []
    for route in routes:
        tree = route.setup.tree
        bins = chunk.bins if spec.feature_subsets is None else chunk.bins.take(spec.feature_subsets[tree], axis=1)
        runs = np.zeros((len(route.positions), 2), np.int64)
        with folder.writing(_file_name(tree, task_number)) as file:
            _, rows_by_bucket = partitioner.partition(route, chunk)
            for k, bucket_rows in enumerate(rows_by_bucket):
                runs[k] = file.tell(), len(bucket_rows)
                write_checked(file, _run_pieces(chunk._replace(bins=bins), bucket_rows, buffer, spec))
        by_tree.append(runs)
    return by_tree


def _run_pieces(chunk: BinnedChunk, rows: Array, buffer: Array, spec: ForestSpec) -> Iterator[Array]:
    """Yield the contents of a run. Each piece must be written before the next is asked for."""
    for array in chunk.bins, chunk.y[:, None]:
        for some in spans(range(len(rows)), len(buffer) // array[0].nbytes):
            piece = np.ndarray((len(some), array.shape[1]), array.dtype, buffer)
            copy_rows(array, rows[some.start : some.stop], piece)
            yield piece
    yield rows["weight"].copy()
    if spec.tree_params.target.samples_leaves:
        yield rows["index"] + np.uint32(chunk.first % 2**32)
