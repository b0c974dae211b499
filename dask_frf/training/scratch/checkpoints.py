"""Records of finished trees, so that a fit that is run again need not grow them again.

A record's name has a digest of all that shaped the tree, down to the binned rows and our own code.
A later fit copies the trees into its own folder, so no two fits ever share a file.
"""

import hashlib
import io
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from dask_frf.kernels.jit.compiler import source_code
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.storage.chunked_array import ChunkedArray, ConcatArray, Stored
from dask_frf.storage.folder import DamageError, Folder
from dask_frf.training.scratch.tree_store import Grown, Part, Reservation, TreeStore

DONE = "done"
_IN_THE_RECORD = -1  # in place of a part's address


class Checkpoints(NamedTuple):
    scratch: Folder
    store: str  # the subfolder with the trees' stored parts
    digest: str

    def write(self, tree: int, grown: Grown) -> None:
        stored = [isinstance(part.nodes, Stored) for part in grown.parts]
        places = [(getattr(part.nodes, "address", _IN_THE_RECORD), part.length) for part in grown.parts]
        held: list[Any] = [part for part, elsewhere in zip(grown.parts, stored, strict=True) if not elsewhere]
        record = io.BytesIO()
        np.savez(
            record, self.store, np.array(places), grown.category_order, *map(np.concatenate, zip(*held, strict=True))
        )
        (self.scratch / DONE).write(f"{self.digest}-{tree}", record.getvalue())

    def finished(self) -> list[int]:
        names = (name.partition("-") for name in (self.scratch / DONE).names())
        return [int(tree) for digest, _, tree in names if digest == self.digest and tree.isdigit()]

    def read(self, tree: int) -> Grown:
        store, places, category_order, *held = np.load(
            io.BytesIO((self.scratch / DONE).read(f"{self.digest}-{tree}"))
        ).values()
        arrays, parts = [ChunkedArray.open(self.scratch / str(store) / name) for name in NodeArrays._fields], []
        for address, length in places.tolist():
            if address == _IN_THE_RECORD:
                parts.append(Part(*(words[:length] for words in held)))
                held = [words[length:] for words in held]
            else:
                parts.append(Part(*(Stored(array, address, length) for array in arrays)))
        return Grown(parts, category_order)


def digest_of(*shaping: Any) -> str:
    """Of arrays and of values with a faithful `repr`, and of this package's source."""
    digest = hashlib.sha256(source_code("dask_frf"))
    for value in shaping:
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()[:32]


def take_over(
    previous_runs: list[Folder], trees: range, ours: Checkpoints, store: TreeStore, most_records: int, runner: Runner
) -> dict[int, Grown]:
    """Copy the finished trees of abandoned fits, and then remove what those have left."""
    (ours.scratch / DONE).make()
    theirs = {ours._replace(scratch=folder): (folder / DONE).names() for folder in previous_runs}
    sources = {tree: each for each in theirs for tree in each.finished() if tree in trees}
    tasks = [
        task("resume", _copy, tree=tree, source=source, ours=ours, like=store.like, slot=store.slot(most_records))
        for tree, source in sources.items()
    ]
    copies = runner.compute(tasks, "Resuming") if tasks else []
    for each, records in theirs.items():
        if each.finished() or not records:  # else they are of other data, and someone may yet want them
            each.scratch.remove()
    return {tree: grown for tree, grown in zip(sources, copies, strict=True) if grown}


def _copy(tree: int, source: Checkpoints, ours: Checkpoints, like: NodeArrays, slot: Reservation) -> Grown | None:
    """None if the tree is damaged or gone, and must be grown after all."""
    try:
        found = source.read(tree)
        columns = list(map(ConcatArray, zip(*found.parts, strict=True), like))
        page, length = slot.arrays[0].page, len(columns[0])
        if length > slot.length:
            return None
        runs = (NodeArrays(*(column[start : start + page] for column in columns)) for start in range(0, length, page))
        grown = Grown([slot.put_runs(runs)], found.category_order)
    except (FileNotFoundError, DamageError, BadZipFile, EOFError, ValueError):
        return None
    ours.write(tree, grown)
    return grown
