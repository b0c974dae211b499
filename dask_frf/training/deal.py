"""Sort each tree's in-bag rows into buckets, one for each branch, through files in the scratch folder.

A deal task writes one object for each tree. It holds a run for each bucket: the rows' bins, their
labels or targets, their counts, for regression their numbers, and a checksum. A branch reads its run of
every object.
"""

from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from dask_frf.kernels.records import Array, Binned
from dask_frf.model.binned import BinnedTable, spans
from dask_frf.runtime.store import Folder, StoreError
from dask_frf.runtime.tasks import batches, task
from dask_frf.training.limbs import Route, Sorter, Trunk
from dask_frf.training.recipe import Recipe
from dask_frf.training.stage import Stage

_CHECKSUM_BYTES = 4
_RUNS_AT_ONCE = 32  # an object store serves these together


class Bucket(NamedTuple):
    """Where one node's rows are."""

    folder: Folder
    tree: int
    runs: Array  # [deal task, (offset, rows)]

    def read(self, table: BinnedTable, n_features: int) -> tuple[Binned, Array, Array]:
        """The rows, in the table's order and with the tree's own features, their weights in its bag, and numbers."""
        size = int(self.runs[:, 1].sum())
        bins, outcomes = np.empty((size, n_features), table.bins.dtype), np.empty(size, _outcomes(table).dtype)
        counts, numbers = np.empty(size, np.float32), np.empty(size if len(table.targets) else 0, np.uint32)
        parts = bins, outcomes, counts, numbers
        row_bytes = sum(part[:1].nbytes for part in parts)
        filled = 0
        for some in batches(np.flatnonzero(self.runs[:, 1]).tolist(), _RUNS_AT_ONCE):
            paths = [(self.folder / _name(self.tree, number)).path for number in some]
            starts, lengths = self.runs[some].T
            ends = starts + lengths * row_bytes + _CHECKSUM_BYTES
            runs = self.folder.fs.cat_ranges(paths, starts.tolist(), ends.tolist(), on_error="raise")
            for path, run, length in zip(paths, runs, lengths, strict=True):
                _unpack(run, [part[filled : filled + length] for part in parts], path)
                filled += length
        empty = table.chunk(range(0))._replace(bins=bins)
        chunk = empty._replace(labels=outcomes) if len(table.labels) else empty._replace(targets=outcomes)
        return chunk, counts, numbers


def deal(stage: Stage, trunks: list[Trunk], folder: Folder, phase: str) -> dict[tuple[int, int], Bucket]:
    """Return each bucket, by its tree and its place in the trunk."""
    places = {trunk.sapling.tree: found for trunk in trunks if (found := trunk.places("bucket"))}
    if not places:
        return {}
    folder.make()
    routes = stage.runner.share(
        "trunks", [trunk.route(places[trunk.sapling.tree]) for trunk in trunks if trunk.sapling.tree in places]
    )
    tasks = [
        task("deal", _deal_rows, *stage.shared, routes, rows=rows, folder=folder, number=number)
        for number, rows in enumerate(spans(range(stage.job.n_rows), stage.plan.deal_rows))
    ]
    buckets = {}
    for tree, runs in zip(places, zip(*stage.runner.compute(tasks, phase), strict=True), strict=True):
        for place, of_bucket in zip(places[tree], np.stack(runs, axis=1), strict=True):
            buckets[tree, place] = Bucket(folder, tree, of_bucket)
    return buckets


def _name(tree: int, number: int) -> str:
    return f"{tree}-{number}"


def _outcomes(rows: Binned | BinnedTable) -> Any:
    return rows.labels if len(rows.labels) else rows.targets


def _deal_rows(
    table: BinnedTable, recipe: Recipe, routes: list[Route], rows: range, folder: Folder, number: int
) -> list[Array]:
    chunk, sorter, all_runs = table.chunk(rows), Sorter(recipe, len(rows)), []
    for route in routes:
        tree, runs = route.sapling.tree, np.zeros((len(route.places), 2), np.int64)
        bins = chunk.bins if recipe.dealt is None else chunk.bins.take(recipe.dealt[tree], axis=1)
        with folder.writing(_name(tree, number)) as file:
            for slot, here in enumerate(sorter.sort(route, chunk)[1]):
                runs[slot] = file.tell(), len(here)
                picked, checksum = here["index"].astype(np.intp), 0
                numbers = (chunk.first + picked[: len(chunk.targets)]).astype(np.uint32)  # for the leaves' lottery
                for part in bins.take(picked, axis=0), _outcomes(chunk).take(picked), here["weight"].copy(), numbers:
                    file.write(_as_bytes(part))
                    checksum = google_crc32c.extend(checksum, _as_bytes(part))
                file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))
        all_runs.append(runs)
    return all_runs


def _as_bytes(part: Array) -> Array:
    return part.reshape(-1).view(np.uint8)


def _unpack(run: bytes, parts: list[Array], path: str) -> None:
    body = np.frombuffer(run, np.uint8)[:-_CHECKSUM_BYTES]
    whole = len(body) == sum(part.nbytes for part in parts)
    if not whole or google_crc32c.value(body) != int.from_bytes(run[-_CHECKSUM_BYTES:], "little"):
        raise StoreError(f"The scratch file {path} is damaged. Check that disk, or choose another work_dir.")
    for part in parts:
        _as_bytes(part)[:], body = body[: part.nbytes], body[part.nbytes :]
