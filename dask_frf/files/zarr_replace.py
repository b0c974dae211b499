"""Put a converted table in the place of an earlier one.

The manifest names arrays in a generation, as a model's does, and those are what we read. Other programs look for a
column at the top of the group, so each is given an *alias* there: a link or, where there are no links, a copy.
"""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from dask_frf.files.zarr_table import ARRAY_ROLES, KEY
from dask_frf.files.zarr_writer import write_arrays
from dask_frf.runtime.paged import METADATA
from dask_frf.runtime.replace import GENERATION, Generations
from dask_frf.runtime.store import Folder

_REQUESTS_AT_ONCE = 16


def write_zarr(parts: Iterable[pd.DataFrame], meta: pd.DataFrame, root: Folder) -> int:
    """Write a converted table, and return its number of rows."""
    _replaceable_arrays(root)
    with _generations(root).replacing() as draft:
        manifest = write_arrays(iter(parts), meta, root.fs, draft.folder.path)
        for block in manifest["blocks"]:
            block |= {role: f"{draft.folder.name}/{block[role]}" for role in ARRAY_ROLES if block.get(role)}
        # The folder is checked again, since writing may have taken hours.
        manifest |= {"folder": draft.folder.name, "replaces": _replaceable_arrays(root)}
        draft.commit(json.dumps({"zarr_format": 3, "node_type": "group", "attributes": {KEY: manifest}}).encode())
        _update_aliases(root, set(manifest["replaces"]))
    return int(manifest["rows"])


def _generations(root: Folder) -> Generations:
    return Generations(root, METADATA, ("attributes", KEY, "folder"))


def _manifest(root: Folder) -> dict[str, Any]:
    """Read the manifest that is in force. It is empty if this is not a converted table."""
    try:
        return dict(json.loads(_generations(root).current() or "{}").get("attributes", {}).get(KEY, {}))
    except ValueError as error:
        raise ValueError(f"{(root / METADATA).path} is damaged: {error}") from error


def _arrays(manifest: dict[str, Any]) -> dict[str, str]:
    """Map each array's own name to its path in the group."""
    paths = (block[role] for block in manifest.get("blocks", ()) for role in ARRAY_ROLES if block.get(role))
    return {path.rpartition("/")[2]: path for path in paths}


def _replaceable_arrays(root: Folder) -> list[str]:
    """List the arrays at the top of the group, and refuse a path that holds anything but a table."""
    names = {name for name in root.names() if not _generations(root).owns(name)} - {".DS_Store"}
    manifest = _manifest(root)
    if (names and not manifest) or root.kind() not in (None, "directory"):
        raise ValueError(f"{root.path} exists and is not a converted table. Remove it, or choose another output.")
    names.discard(METADATA)
    unknown = names - {*_arrays(manifest), *manifest.get("replaces", ())}
    # Another writer's aliases may come and go while we look.
    if others := [name for name in sorted(unknown) if not _is_our_link(root / name) and (root / name).kind()]:
        raise ValueError(f"{root.path} holds {others[0]!r}, which is not part of the table. Choose another output.")
    return sorted(names)


def _is_our_link(entry: Folder) -> bool:
    try:
        return entry.is_local and bool(GENERATION.match(os.readlink(entry.path)))
    except OSError:
        return False


def _update_aliases(root: Folder, outdated: set[str]) -> None:
    """Make the aliases match the manifest, and start again if another writer has changed it meanwhile."""
    done, manifest = None, _manifest(root)
    while manifest != done:
        arrays = _arrays(manifest)
        aliases = {name: path for name, path in arrays.items() if not (name[0] == "_" or GENERATION.fullmatch(name))}
        outdated |= set(aliases)
        try:
            (_link_arrays if root.is_local else _copy_arrays)(root, aliases, outdated.intersection(root.names()))
        except OSError:
            if _manifest(root) == manifest:
                raise
        done, manifest = manifest, _manifest(root)


def _link_arrays(root: Folder, aliases: dict[str, str], outdated: set[str]) -> None:
    """Only ever rename an alias. To reach into one might be to reach through another writer's link."""
    with _generations(root).replacing() as spare:  # It is never committed, so it goes with all that is moved into it.
        for name in outdated:
            with suppress(FileNotFoundError):
                os.rename((root / name).path, (spare.folder / f"{name}.old").path)
        for name, path in aliases.items():
            alias = (spare.folder / name).path
            try:
                os.symlink(path, alias, target_is_directory=True)
            except OSError:  # Not every disk has links.
                shutil.copytree((root / path).path, alias)
            os.replace(alias, (root / name).path)


def _copy_arrays(root: Folder, aliases: dict[str, str], outdated: set[str]) -> None:
    """Zarr reads a missing chunk as zeros, so an array's metadata is the first to go and the last to come."""
    chunks, metadata = [], []
    for name, path in aliases.items():
        for file in (root / path).files():
            copy = partial(_copy, file, root / f"{name}{file.path.removeprefix((root / path).path)}")
            (metadata if file.name == METADATA else chunks).append(copy)
    root.overlap([(root / name / METADATA).remove_file for name in outdated], _REQUESTS_AT_ONCE)
    root.overlap([(root / name).remove for name in outdated], _REQUESTS_AT_ONCE)
    root.overlap(chunks, _REQUESTS_AT_ONCE)
    root.overlap(metadata, _REQUESTS_AT_ONCE)


def _copy(source: Folder, target: Folder) -> None:
    target.parent.make()
    source.copy_to(target)
