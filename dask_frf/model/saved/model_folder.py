"""Write and read a saved model, which is JSON and Zarr with no pickle. `docs/model-format.md` describes it."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import LAST_BIN, Array
from dask_frf.kernels.nodes import NODE, are_valid
from dask_frf.model.forest import Forest
from dask_frf.model.node_arrays import NodeArrays, fields
from dask_frf.model.saved.arrays import open_array, read_arrays, stored_in, write_arrays
from dask_frf.model.saved.format import NODE_ARRAYS, arrays_of, facts_from_json, facts_of, facts_to_json, forest_of
from dask_frf.runtime.runner import Runner
from dask_frf.storage.chunked_array import ConcatArray, Rows
from dask_frf.storage.folder import DamageError, Folder
from dask_frf.storage.replace import GENERATION, Generations
from dask_frf.storage.scratch import workers_without_access
from dask_frf.versioning.saved_state import VERSION

FORMAT = "dask-frf model"
MANIFEST = "model.json"
# Any other OSError is a failure to reach the model, and says nothing of its state.
_SIGNS_OF_DAMAGE = (DamageError, FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, IndexError)


class ModelError(ValueError):
    """A saved model cannot be read."""


def save_forest(
    forest: Forest, estimator: dict[str, Any], folder: Folder, runner: Runner, adopt: Callable[[Forest], None]
) -> None:
    """Write a model. If the forest reads the files that it replaces, `adopt` first gets one that reads the new ones."""
    folder = _without_links(folder, runner)
    check_replaceable(folder)
    in_use = _generations_read_by(forest, folder)
    with _generations(folder).replacing(in_use) as draft:
        arrays = write_arrays(arrays_of(forest), draft.folder, runner)
        if in_use:
            nodes, details = (open_array(draft.folder / name, arrays[name]) for name in NODE_ARRAYS)
            forest = replace(forest, trees=forest.trees._replace(nodes=nodes), details=details)
        facts = facts_to_json(facts_of(forest))
        content = {"folder": draft.folder.name, "arrays": arrays, "forest": facts, "estimator": estimator}
        manifest = {"format": FORMAT, "version": VERSION, "sha256": _digest(content), "content": content}
        draft.commit(json.dumps(manifest).encode())
        if in_use:
            adopt(forest)


def check_replaceable(folder: Folder) -> None:
    """Refuse a path that holds anything but a model, or what saves that failed have left."""
    names = folder.names()
    ours = list(filter(_generations(folder).owns, names))
    if MANIFEST in names:
        # A listing is not taken at one moment, and can miss the arrays of a model that is being replaced.
        is_free = bool(ours) or _generations(folder).named() is not None
    else:
        is_free = all((folder / name).is_only_marked() for name in set(names) - {*ours, ".DS_Store"})
    if not is_free or folder.kind() not in (None, "directory"):
        raise FileExistsError(f"{folder.path} exists and is not a dask-frf model. Choose another path, or remove it.")


def check_writable(folder: Folder) -> None:
    _generations(folder).check_writable()


def load_forest(folder: Folder, runner: Runner, fits: Callable[[int], bool]) -> tuple[Forest, dict[str, Any]]:
    """Read and check a whole model. Its trees stay on disk unless their number of bytes `fits`."""
    folder = _without_links(folder, runner)
    manifest = _generations(folder).current()
    while manifest is not None:
        try:
            content = _content_of(manifest, folder)
            return _checked_forest(folder / content["folder"], content, runner, fits), content["estimator"]
        except ModelError:
            raise
        except _SIGNS_OF_DAMAGE as error:
            tried, manifest = manifest, _generations(folder).current()
            if manifest == tried:  # Otherwise a save has replaced the model while we read it.
                raise ModelError(
                    f"The model at {folder.path} is damaged ({error.__cause__ or error}). "
                    "Copy it again from its source, or train it again."
                ) from error
    raise FileNotFoundError(f"{folder.path} is not a saved model: it has no {MANIFEST}. Check the path.")


def _generations(folder: Folder) -> Generations:
    return Generations(folder, MANIFEST, ("content", "folder"))


def _without_links(folder: Folder, runner: Runner) -> Folder:
    """Resolve links, which may later point elsewhere. One stays only if it is the workers' way to the folder."""
    real = folder.resolved()
    is_linked = real.path != folder.path and folder.kind() is not None
    return folder if is_linked and workers_without_access(runner, real) else real


def _generations_read_by(forest: Forest, folder: Folder) -> set[str]:
    """Name the subfolders of `folder` that hold the forest's trees, however the path to them was spelled."""
    sources = {array.parent for array in stored_in(forest.trees.nodes) | stored_in(forest.details)}
    names = folder.names() if sources else []
    return {source.name for source in sources if source.name in names and _may_be_same(source, folder / source.name)}


def _may_be_same(one: Folder, other: Folder) -> bool:
    """Only local folders can be told from their copies. A bucket has many URLs, and may be mounted too."""
    return os.path.samefile(one.path, other.path) if one.is_local and other.is_local else True


def _checked_forest(folder: Folder, content: dict[str, Any], runner: Runner, fits: Callable[[int], bool]) -> Forest:
    """Read the small arrays first, since the nodes are checked against them."""
    entries = content["arrays"]
    small = {name: open_array(folder / name, entry) for name, entry in entries.items()}
    large = {name: small.pop(name) for name in NODE_ARRAYS}
    small_in_memory = _allocate(small)
    read_arrays(small, entries, runner, small_in_memory, {})
    large_in_memory = _allocate(large) if fits(sum(rows.nbytes for rows in large.values())) else {}
    forest = forest_of(facts_from_json(content["forest"]), {**small_in_memory, **large, **large_in_memory})
    _check_shapes(forest)
    trees = forest.trees
    check = partial(_check_links, trees.bounds, trees.bin_mapper.schema.n_features, trees.vote_width)
    read_arrays(large, entries, runner, large_in_memory, {"nodes": check})
    return forest


def _allocate(arrays: dict[str, ConcatArray]) -> dict[str, Array]:
    return {name: np.empty(rows.shape, rows.dtype) for name, rows in arrays.items()}


def _content_of(text: bytes, folder: Folder) -> dict[str, Any]:
    manifest = json.loads(text)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ModelError(f"{folder.path} is not a dask-frf model. Check the path.")
    if manifest["version"] > VERSION:
        raise ModelError(
            f"The model at {folder.path} has format version {manifest['version']}, and this release reads up to "
            f"{VERSION}. Upgrade dask-frf."
        )
    if _digest(manifest["content"]) != manifest["sha256"] or not GENERATION.fullmatch(manifest["content"]["folder"]):
        raise ValueError(f"{MANIFEST} has been altered")
    return dict(manifest["content"])


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _check_shapes(forest: Forest) -> None:
    """Kernels check no bounds, so a model with correct checksums must still be checked before they read it."""
    trees, bin_mapper = forest.trees, forest.bin_mapper

    def divides(bounds: Array, rows: Rows, least: int) -> bool:
        steps_ok = bounds.dtype == np.int64 and len(bounds) > 1 and np.diff(bounds).min() >= least
        return bool(steps_ok and bounds[0] == 0 and bounds[-1] == len(rows))

    def is_like(rows: Rows, like: Array) -> bool:
        return rows.dtype == like.dtype and rows.shape == (len(trees.nodes), *like.shape[1:])

    like = NodeArrays.empty(0, forest.tree_params.target)
    consistent = (
        divides(trees.bounds, trees.nodes, 1)
        and divides(bin_mapper.edge_bounds, bin_mapper.edges, 0)
        and is_like(trees.nodes, like.nodes)
        and is_like(forest.details, like.details)
        and trees.category_order.shape[1] in (0, bin_mapper.category_bounds[-1])
        and min(bin_mapper.category_names, default=0) >= 0
        and bin_mapper.last_bins.max() <= LAST_BIN
        and forest.tree_params.target.n_statistics == forest.target.compiled(0).n_statistics
        and len(forest.sampler.sampling.rates) in (1, trees.vote_width)
        and len(forest.sampler.sampling.factors) in (0, 1, trees.vote_width)
    )
    if not consistent:
        raise ValueError("its arrays do not fit together")


def _check_links(bounds: Array, n_features: int, vote_width: int, nodes: Array, first: int) -> None:
    tree_ends = bounds[np.searchsorted(bounds, first, "right") :]
    if not are_valid(fields(nodes, NODE), first, tree_ends, n_features, vote_width):
        raise ValueError("a tree points outside itself")
