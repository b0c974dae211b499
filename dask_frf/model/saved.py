"""The saved model: JSON and Zarr, with no pickle. `docs/model-format.md` describes it.

Each save writes its arrays to a new subfolder and then swaps in the manifest that names it. So a
save that fails leaves the old model whole, on object stores too, where folders cannot be renamed.
"""

import hashlib
import json
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
from zarr.codecs import BloscCodec

from dask_frf.kernels.records import NODE, Array, Rules, Words, fields
from dask_frf.kernels.sampling import Sampling
from dask_frf.kernels.walk import is_sound
from dask_frf.model.draws import Draws
from dask_frf.model.encoding import Encoding
from dask_frf.model.forest import Forest, Trees
from dask_frf.runtime.paged import Paged, Rows, Spliced, Stored
from dask_frf.runtime.store import Folder
from dask_frf.table.schema import Schema

FORMAT, VERSION = "dask-frf model", 1
MANIFEST = "model.json"
_OURS = re.compile(r"arrays-[0-9a-f]{32}|model\.json\.[0-9a-f]{32}\.partial")
_PAGE_BYTES = 1 << 20
_WRITERS = 3  # threads, each holding a few copies of a page


class ModelError(ValueError):
    """A saved model cannot be read."""


def save_forest(forest: Forest, estimator: dict[str, Any], folder: Folder) -> Forest:
    """Write a model. Return the forest, reading from the new files if it read from those that they replace."""
    existed = folder.fs.exists(folder.path)
    outdated = check_replaceable(folder)
    subfolder = f"arrays-{uuid.uuid4().hex}"
    try:
        (folder / subfolder).make()
        arrays = {name: _write_array(folder / subfolder / name, rows) for name, rows in _arrays_of(forest).items()}
        content = {"folder": subfolder, "arrays": arrays, "forest": _facts_of(forest), "estimator": estimator}
        manifest = json.dumps({"format": FORMAT, "version": VERSION, "sha256": _digest(content), "content": content})
        with folder.writing(MANIFEST) as file:
            file.write(manifest.encode())
    except BaseException:
        (folder / subfolder if existed else folder).remove()
        raise
    if any(_reads_from(forest, folder / name) for name in outdated):
        nodes, details = (_open_array(folder / subfolder / name, arrays[name]) for name in ("nodes", "details"))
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


def load_forest(folder: Folder, room: int) -> tuple[Forest, dict[str, Any]]:
    """Read and check a whole model. Its trees stay on disk if they take more than `room` bytes."""
    if not folder.fs.exists((folder / MANIFEST).path):
        raise FileNotFoundError(f"{folder.path} is not a saved model: it has no {MANIFEST}. Check the path.")
    try:
        content = _read_manifest(folder)
        arrays: dict[str, Any] = {
            name: _open_array(folder / content["folder"] / name, entry) for name, entry in content["arrays"].items()
        }
        large = ("nodes", "details") if arrays["nodes"].nbytes + arrays["details"].nbytes > room else ()
        for name, entry in content["arrays"].items():
            arrays[name] = arrays[name] if name in large else arrays[name][:]
            if _entry(arrays[name], entry["page"], _page_checksums(arrays[name], entry["page"])) != entry:
                raise ValueError(f"its array {name!r} has been altered")
        forest = _forest_of(content["forest"], arrays)
        _check_bounds(forest)
    except ModelError:
        raise
    except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
        cause = error.__cause__ or error
        raise ModelError(
            f"The model at {folder.path} is damaged ({cause}). Copy it again from its source, or train it again."
        ) from error
    return forest, content["estimator"]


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


def _page_of(rows: Rows) -> int:
    return max(min(len(rows), _PAGE_BYTES * len(rows) // max(rows.nbytes, 1)), 1)


def _page_checksums(rows: Rows, page: int) -> Iterator[int]:
    return (zlib.crc32(rows[start : start + page].data) for start in range(0, len(rows), page))


def _entry(rows: Rows, page: int, checksums: Iterable[int]) -> dict[str, Any]:
    """An array's line in the manifest. Zarr's own checksums would not notice two chunks that changed places."""
    crc32 = zlib.crc32(np.fromiter(checksums, "<u4").data)
    return {"dtype": rows.dtype.str, "shape": list(rows.shape), "page": page, "crc32": crc32}


def _write_array(folder: Folder, rows: Rows) -> dict[str, Any]:
    page = _page_of(rows)
    codec = BloscCodec(cname="zstd", clevel=1, shuffle="shuffle", typesize=max(rows.nbytes // max(len(rows), 1), 1))
    array = Paged.create(folder, rows.shape, rows.dtype, page, codec)

    def write_page(start: int) -> int:
        values = rows[start : start + page]
        array.write(start, values)
        return zlib.crc32(values.data)

    with ThreadPoolExecutor(_WRITERS) as pool:
        return _entry(rows, page, pool.map(write_page, range(0, len(rows), page)))


def _open_array(folder: Folder, entry: dict[str, Any]) -> Spliced:
    array = Paged.open(folder)
    like = np.empty((0, *array.metadata["shape"][1:]), array.metadata["data_type"])
    return Spliced([Stored(array, 0, entry["shape"][0])], like)


def _reads_from(forest: Forest, folder: Folder) -> bool:
    parts = forest.trees.nodes.parts if isinstance(forest.trees.nodes, Spliced) else []
    return any(isinstance(part, Stored) and part.array.folder == folder / "nodes" for part in parts)


def _arrays_of(forest: Forest) -> dict[str, Rows]:
    return {
        "nodes": forest.trees.nodes,
        "details": forest.details,
        "tree_bounds": forest.trees.bounds,
        "ranks": forest.trees.ranks.reshape(-1),
        "cuts": forest.encoding.cuts,
        "cut_bounds": forest.encoding.cut_bounds,
    }


def _facts_of(forest: Forest) -> dict[str, Any]:
    encoding, sampling = forest.encoding, forest.draws.sampling
    return {
        "feature_names": encoding.schema.names,
        "levels": [[column, names] for column, names in encoding.levels.items()],
        "kinds": [[column, sorted(kinds)] for column, kinds in encoding.kinds.items()],
        "classes": None if encoding.classes is None else array_to_json(encoding.classes),
        "majority": forest.trees.majority,
        "seed": forest.draws.seed,
        "bootstrap": sampling.bootstrap,
        "rates": sampling.rates.tolist(),
        "factors": sampling.factors.tolist(),
        "features_per_tree": forest.draws.features_per_tree,
        "rules": forest.rules._asdict(),
        "n_rows": forest.n_rows,
        "fingerprint": forest.fingerprint,
        "extras": forest.extras,
        "target": forest.target,
    }


def _forest_of(facts: dict[str, Any], arrays: dict[str, Any]) -> Forest:
    levels, names = dict(facts["levels"]), facts["feature_names"]
    schema = Schema(len(arrays["cut_bounds"]) - 1, names and tuple(names), tuple(sorted(levels)))
    classes = facts["classes"] and array_from_json(facts["classes"])
    kinds = {column: frozenset(held) for column, held in facts["kinds"]}
    encoding = Encoding(schema, arrays["cuts"], arrays["cut_bounds"], levels, classes, kinds)
    bounds = arrays["tree_bounds"]
    trees = Trees(encoding, arrays["nodes"], bounds, arrays["ranks"].reshape(len(bounds) - 1, -1), facts["majority"])
    sampling = Sampling(facts["bootstrap"], *(np.array(facts[name], np.float64) for name in ("rates", "factors")))
    draws = Draws(facts["seed"], sampling, facts["features_per_tree"])
    return Forest(
        trees,
        arrays["details"],
        draws,
        Rules(**facts["rules"]),
        *itemgetter("n_rows", "fingerprint", "extras", "target")(facts),
    )


def array_to_json(values: Array) -> dict[str, Any]:
    plain = values.astype({"M": np.int64, "m": np.int64, "S": str}.get(values.dtype.kind, values.dtype))
    return {"dtype": values.dtype.str, "values": plain.tolist()}


def array_from_json(entry: dict[str, Any]) -> Array:
    return np.array(entry["values"], entry["dtype"])


def _check_bounds(forest: Forest) -> None:
    """Kernels check no bounds, so a model with correct checksums must still be checked before they walk it."""
    trees, encoding = forest.trees, forest.encoding

    def divides(bounds: Array, rows: Rows, least: int) -> bool:
        steps_ok = bounds.dtype == np.int64 and len(bounds) > 1 and np.diff(bounds).min() >= least
        return bool(steps_ok and bounds[0] == 0 and bounds[-1] == len(rows))

    def fits(rows: Rows, like: Array) -> bool:
        return (rows.dtype, rows.shape) == (like.dtype, (len(trees.nodes), like.shape[1]))

    consistent = (
        divides(trees.bounds, trees.nodes, 1)
        and divides(encoding.cut_bounds, encoding.cuts, 0)
        and all(map(fits, (trees.nodes, forest.details), Words.empty(0, forest.rules)))
        and trees.ranks.shape[1] in (0, encoding.level_bounds[-1])
        and min(encoding.levels, default=0) >= 0
        and encoding.last_bins.max() < 2**16
        and forest.rules.n_classes == encoding.n_classes
        and len(forest.draws.sampling.rates) in (1, trees.n_outputs)
        and len(forest.draws.sampling.factors) in (0, 1, trees.n_outputs)
    )
    if not consistent:
        raise ValueError("its arrays do not fit together")
    page = _page_of(trees.nodes)
    for start in range(0, len(trees.nodes), page):
        nodes = fields(trees.nodes[start : start + page + 1], NODE)
        ends = trees.bounds[np.searchsorted(trees.bounds, start, "right") :]
        if not is_sound(nodes, start, ends, encoding.schema.n_features, trees.n_outputs):
            raise ValueError("a tree points outside itself")
