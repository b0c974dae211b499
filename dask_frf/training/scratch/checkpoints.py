"""Write a checkpoint for each finished tree, so that a fit that is run again can resume with those trees.

A checkpoint's name has a digest of all that decided the tree, down to the binned rows and our own code. A later fit
copies the trees into its own folder, so no two fits ever share a file.
"""

import hashlib
import io
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from dask_frf.kernels.jit.cache import source_code
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.storage.chunked_array import ChunkedArray
from dask_frf.storage.folder import DRAFT, DamageError, Folder
from dask_frf.storage.heartbeat import LastBeats, still_silent
from dask_frf.training.scratch.tree_store import GrownTree, Reservation, StoredNodes, TreePart, TreeStore, concat_parts

DONE = "done"  # the subfolder of the checkpoints
_INLINE = -1  # This stands for the address of a part that is in the checkpoint itself.


class Checkpoints(NamedTuple):
    """The checkpoints in one fit's scratch folder."""

    scratch: Folder
    store: str  # the name of the `TreeStore` that has the trees' stored parts
    digest: str

    def write(self, tree: int, grown: GrownTree) -> None:
        addresses = [part.nodes.address if isinstance(part, StoredNodes) else _INLINE for part in grown.parts]
        lengths = [part.length for part in grown.parts]
        inline = [part for part in grown.parts if isinstance(part, NodeArrays)]
        inline_arrays = NodeArrays.concatenate(inline) if inline else ()
        content = io.BytesIO()
        np.savez(content, self.store, addresses, lengths, grown.category_order, *inline_arrays)
        (self.scratch / DONE).write(f"{self.digest}-{tree}", content.getvalue())

    def read(self, tree: int) -> GrownTree:
        content = io.BytesIO((self.scratch / DONE).read(f"{self.digest}-{tree}"))
        store, addresses, lengths, category_order, *inline_arrays = np.load(content).values()
        arrays = [ChunkedArray.open(self.scratch / str(store) / name) for name in NodeArrays._fields]
        parts: list[TreePart] = []
        start = 0
        for address, length in zip(addresses.tolist(), lengths.tolist(), strict=True):
            if address == _INLINE:
                parts.append(NodeArrays(*inline_arrays).part(start, start + length))
                start += length
            else:
                parts.append(StoredNodes.at(arrays, address, length))
        return GrownTree(parts, category_order)

    def finished_trees(self) -> list[int]:
        names = (name.partition("-") for name in (self.scratch / DONE).names())
        return [int(tree) for digest, _, tree in names if digest == self.digest and tree.isdigit()]


def digest_of(*values: object) -> str:
    """Hash this package's source with some arrays and values. The values must have a faithful `repr`."""
    digest = hashlib.sha256(source_code("dask_frf"))
    for value in values:
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()[:32]


def resume_trees(
    previous_runs: LastBeats, trees: range, ours: Checkpoints, store: TreeStore, max_records: int, runner: Runner
) -> dict[int, GrownTree]:
    """Copy the finished trees of abandoned fits, and remove the folders that then have nothing more to give."""
    (ours.scratch / DONE).make()
    theirs = [ours._replace(scratch=folder) for folder in previous_runs]
    sources = {tree: each for each in theirs for tree in each.finished_trees() if tree in trees}
    tasks = [
        task("resume", _copy_tree, tree=tree, source=source, ours=ours, like=store.like, to=store.reserve(max_records))
        for tree, source in sources.items()
    ]
    copies = runner.compute(tasks, "Resuming") if tasks else []
    for folder in still_silent(previous_runs):  # A fit that was only suspended may have woken since.
        if _has_nothing_more(ours._replace(scratch=folder), trees):
            folder.remove()
    return {tree: grown for tree, grown in zip(sources, copies, strict=True) if grown}


def _has_nothing_more(theirs: Checkpoints, trees: range) -> bool:
    """Trees of other data, or beyond those that this fit wants, stay for a fit that may yet resume with them."""
    n_covered = sum(tree < trees.stop for tree in theirs.finished_trees())
    return n_covered == sum(not DRAFT.fullmatch(name) for name in (theirs.scratch / DONE).names())


def _copy_tree(
    tree: int, source: Checkpoints, ours: Checkpoints, like: NodeArrays, to: Reservation
) -> GrownTree | None:
    """Return the copy, or None if the tree is damaged or gone, and must be grown after all."""
    try:
        found = source.read(tree)
        if found.length > to.length:
            return None
        nodes, details = concat_parts(found.parts, like)
        page = to.arrays[0].page
        pages = (slice(start, start + page) for start in range(0, found.length, page))
        copy = to.put_runs(NodeArrays(nodes[rows], details[rows]) for rows in pages)
    except FileNotFoundError, DamageError, BadZipFile, EOFError, ValueError:
        return None
    grown = GrownTree([copy], found.category_order)
    ours.write(tree, grown)
    return grown
