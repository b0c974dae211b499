"""The saved model: JSON and Zarr, with no pickle. `docs/model-format.md` describes it.

Each save writes its arrays to a new subfolder and then swaps in the manifest that names it. So a
save that fails leaves the old model whole, on object stores too, where folders cannot be renamed.
"""

import hashlib
import json
import re
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dask_frf.kernels.records import NODE, Array, Words, fields
from dask_frf.kernels.soundness import is_sound
from dask_frf.model.forest import Forest
from dask_frf.model.format import VERSION, arrays_of, facts_of, forest_of
from dask_frf.model.pages import open_array, read_arrays, stored_in, write_arrays
from dask_frf.runtime.paged import Rows, Spliced
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.store import Folder

FORMAT = "dask-frf model"
MANIFEST = "model.json"
_OURS = re.compile(r"arrays-[0-9a-f]{32}|model\.json\.[0-9a-f]{32}\.partial")


class ModelError(ValueError):
    """A saved model cannot be read."""


def save_forest(forest: Forest, estimator: dict[str, Any], folder: Folder, runner: Runner) -> Forest:
    """Write a model. Return the forest, reading from the new files if it read from those that they replace."""
    existed = folder.fs.exists(folder.path)
    outdated = check_replaceable(folder)
    subfolder = f"arrays-{uuid.uuid4().hex}"
    try:
        (folder / subfolder).make()
        arrays = write_arrays(arrays_of(forest), folder / subfolder, runner)
        content = {"folder": subfolder, "arrays": arrays, "forest": facts_of(forest), "estimator": estimator}
        manifest = json.dumps({"format": FORMAT, "version": VERSION, "sha256": _digest(content), "content": content})
        with folder.writing(MANIFEST) as file:
            file.write(manifest.encode())
    except BaseException:
        (folder / subfolder if existed else folder).remove()
        raise
    if stored_in(forest.trees.nodes) & {folder / name / "nodes" for name in outdated}:
        nodes, details = (open_array(folder / subfolder / name, arrays[name]) for name in Words._fields)
        forest = replace(forest, trees=forest.trees._replace(nodes=nodes), details=details)
    for name in outdated:
        (folder / name).remove()
    return forest


def check_replaceable(folder: Folder) -> list[str]:
    """Refuse a path that holds anything but a model. Return what earlier saves left there."""
    if not folder.fs.exists(folder.path):
        return []
    if folder.fs.isdir(folder.path):
        names = folder.names()
        ours = [name for name in names if _OURS.fullmatch(name)]
        if len(ours) == len(names) or (ours and MANIFEST in names):
            return ours
    raise FileExistsError(f"{folder.path} exists and is not a dask-frf model. Choose another path, or remove it.")


def load_forest(folder: Folder, runner: Runner, fits: Callable[[int], bool]) -> tuple[Forest, dict[str, Any]]:
    """Read and check a whole model. Its trees stay on disk unless their number of bytes `fits`."""
    if not folder.fs.exists((folder / MANIFEST).path):
        raise FileNotFoundError(f"{folder.path} is not a saved model: it has no {MANIFEST}. Check the path.")
    try:
        content = _read_manifest(folder)
        forest = _checked_forest(folder / content["folder"], content, runner, fits)
    except ModelError:
        raise
    except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
        cause = error.__cause__ or error
        raise ModelError(
            f"The model at {folder.path} is damaged ({cause}). Copy it again from its source, or train it again."
        ) from error
    return forest, content["estimator"]


def _checked_forest(folder: Folder, content: dict[str, Any], runner: Runner, fits: Callable[[int], bool]) -> Forest:
    """The small arrays come first, since the nodes are checked against them."""
    entries = content["arrays"]
    small = {name: open_array(folder / name, entry) for name, entry in entries.items()}
    large = {name: small.pop(name) for name in Words._fields}
    of_small = _room_for(small)
    read_arrays(small, entries, runner, of_small, {})
    of_large = _room_for(large) if fits(sum(rows.nbytes for rows in large.values())) else {}
    forest = forest_of(content["forest"], {**of_small, **large, **of_large})
    _check_shapes(forest)
    trees = forest.trees
    check = partial(_check_links, trees.bounds, trees.encoding.schema.n_features, trees.n_outputs)
    read_arrays(large, entries, runner, of_large, {"nodes": check})
    return forest


def _room_for(arrays: dict[str, Spliced]) -> dict[str, Array]:
    return {name: np.empty(rows.shape, rows.dtype) for name, rows in arrays.items()}


def _read_manifest(folder: Folder) -> dict[str, Any]:
    manifest = json.loads(folder.read(MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ModelError(f"{folder.path} is not a dask-frf model. Check the path.")
    if manifest["version"] > VERSION:
        raise ModelError(
            f"The model at {folder.path} has format version {manifest['version']}, and this release reads up to "
            f"{VERSION}. Upgrade dask-frf."
        )
    if _digest(manifest["content"]) != manifest["sha256"] or not _OURS.fullmatch(manifest["content"]["folder"]):
        raise ValueError(f"{MANIFEST} has been altered")
    return dict(manifest["content"])


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _check_shapes(forest: Forest) -> None:
    """Kernels check no bounds, so a model with correct checksums must still be checked before they walk it."""
    trees, encoding = forest.trees, forest.encoding

    def divides(bounds: Array, rows: Rows, least: int) -> bool:
        steps_ok = bounds.dtype == np.int64 and len(bounds) > 1 and np.diff(bounds).min() >= least
        return bool(steps_ok and bounds[0] == 0 and bounds[-1] == len(rows))

    consistent = (
        divides(trees.bounds, trees.nodes, 1)
        and divides(encoding.cut_bounds, encoding.cuts, 0)
        and all(
            (rows.dtype, rows.shape) == (like.dtype, (len(trees.nodes), *like.shape[1:]))
            for rows, like in zip((trees.nodes, forest.details), Words.empty(0, forest.rules), strict=True)
        )
        and trees.ranks.shape[1] in (0, encoding.level_bounds[-1])
        and min(encoding.levels, default=0) >= 0
        and encoding.last_bins.max() < 2**16
        and forest.rules.n_classes == encoding.n_classes
        and len(forest.draws.sampling.rates) in (1, trees.n_outputs)
        and len(forest.draws.sampling.factors) in (0, 1, trees.n_outputs)
    )
    if not consistent:
        raise ValueError("its arrays do not fit together")


def _check_links(bounds: Array, n_features: int, n_outputs: int, nodes: Array, first: int) -> None:
    if not is_sound(
        fields(nodes, NODE), first, bounds[np.searchsorted(bounds, first, "right") :], n_features, n_outputs
    ):
        raise ValueError("a tree points outside itself")
