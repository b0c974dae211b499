"""Write a converted table, safely in the place of an earlier one.

The manifest names arrays in a generation, as a model's does, and those are what we read. Other programs look for a
column at the top of the group, so each is given an *alias* there: a link or, where there are no links, a copy.
"""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import pandas as pd

from dask_frf.files.zarr.manifest import ARRAY_KEY, ARRAY_ROLES, MANIFEST_KEY, Manifest, table_generations
from dask_frf.files.zarr.write_arrays import write_arrays
from dask_frf.storage.chunked_array import METADATA
from dask_frf.storage.errors import accessing
from dask_frf.storage.folder import Folder
from dask_frf.storage.replace import GENERATION

# While a writer changes aliases, this file in its generation lists them, so that none is taken for a user's array.
_PENDING_ALIASES = "aliases.json"
_REQUESTS_AT_ONCE = 16


def write_zarr(parts: Iterable[pd.DataFrame], meta: pd.DataFrame, root: Folder) -> int:
    """Write a converted table, and return its number of rows."""
    _check_replaceable(root)
    with table_generations(root).replacing() as draft:
        with accessing(root.path):
            manifest = write_arrays(iter(parts), meta, root.fs, draft.folder.path)
        manifest["folder"] = draft.folder.name
        for group in manifest["blocks"]:
            group |= {role: f"{draft.folder.name}/{group[role]}" for role in ARRAY_ROLES if group.get(role)}
        _check_replaceable(root)  # Writing may have taken hours.
        draft.folder.write(_PENDING_ALIASES, json.dumps(sorted(_our_arrays(root))).encode())
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": {MANIFEST_KEY: manifest}}
        try:
            draft.commit(json.dumps(metadata).encode())
            _update_aliases(root, draft.folder)
        except BaseException:
            with suppress(OSError):  # The first error is the one to report.
                # Other programs should find the new table too.
                if table_generations(root).named() == draft.folder.name:
                    _update_aliases(root, draft.folder)
            raise
    return int(manifest["rows"])


def _parse_manifest(metadata: bytes | None) -> Manifest:
    """Take the manifest from a group's metadata. It is empty if that is not a converted table's."""
    with suppress(ValueError, KeyError, TypeError):
        return dict(json.loads(metadata or b"")["attributes"][MANIFEST_KEY])
    return {}


def _array_paths(manifest: Manifest) -> dict[str, str]:
    """Map each array's own name to its path in the group."""
    paths = (group[role] for group in manifest.get("blocks", ()) for role in ARRAY_ROLES if group.get(role))
    return {path.rpartition("/")[2]: path for path in paths}


def _our_arrays(root: Folder) -> set[str]:
    """Name the arrays that we have put at the top of the group, or are about to."""
    names = set(_array_paths(_parse_manifest(root.read_if_there(METADATA))))
    for generation in filter(GENERATION.fullmatch, root.names()):
        names.update(json.loads((root / generation).read_if_there(_PENDING_ALIASES) or "[]"))
        names.update(_array_paths(_parse_manifest((root / generation).read_if_there(METADATA))))
    return names


def _aliases(root: Folder) -> set[str]:
    """Name the entries at the top of the group that are ours."""
    entries = _entries(root)
    ours = entries & _our_arrays(root)
    return ours | {name for name in entries - ours - {METADATA} if _is_marked_as_alias(root / name)}


def _is_marked_as_alias(entry: Folder) -> bool:
    """Recognise an alias whose generation another writer has removed, with the files that named it."""
    if entry.is_local:
        with suppress(OSError):  # It is not a link.
            return bool(GENERATION.fullmatch(os.readlink(entry.path).partition("/")[0]))
    with suppress(ValueError, KeyError, TypeError):
        return bool(json.loads(entry.read_if_there(METADATA) or b"")["attributes"][ARRAY_KEY] == entry.name)
    return False


def _entries(root: Folder) -> set[str]:
    return {name for name in root.names() if not table_generations(root).owns(name)} - {".DS_Store"}


def _check_replaceable(root: Folder) -> None:
    """Refuse a path that holds anything but a table, or what writes that failed have left."""
    has_entries = not all((root / name).is_only_marked() for name in _entries(root))
    holds_other_data = has_entries and not _parse_manifest(root.read_if_there(METADATA))
    if holds_other_data or root.kind() not in (None, "directory"):
        raise ValueError(f"{root.path} exists and is not a converted table. Remove it, or choose another output.")
    if others := _foreign_entries(root):
        raise ValueError(f"{root.path} holds {min(others)!r}, which is not part of the table. Choose another output.")


def _foreign_entries(root: Folder) -> set[str]:
    """Name what the user has put in the group.

    The files that name our arrays are read one by one, and another writer can move a name from one to the next
    meanwhile. So an entry is the user's only if the group did not change while we looked.
    """
    while True:
        before = _snapshot(root)
        unknown = _entries(root) - _aliases(root) - {METADATA}
        others = {name for name in unknown if not (root / name).is_only_marked()}
        if not others or _snapshot(root) == before:
            listing, _ = before
            return others & listing


def _snapshot(root: Folder) -> tuple[set[str], list[bytes | None]]:
    """Return the group's entries, and the files that say which of them are ours."""
    names = root.names()
    contents = [
        (root / generation).read_if_there(file)
        for generation in filter(GENERATION.fullmatch, names)
        for file in (_PENDING_ALIASES, METADATA)
    ]
    return set(names), [*contents, root.read_if_there(METADATA)]


def _update_aliases(root: Folder, generation: Folder) -> None:
    """Make the aliases match the manifest, and start again if another writer has changed it meanwhile."""
    applied = None
    while (metadata := table_generations(root).current()) != applied:
        paths = _array_paths(_parse_manifest(metadata))
        aliases = {name: path for name, path in paths.items() if name[0] != "_" and not GENERATION.fullmatch(name)}
        outdated = _aliases(root)
        generation.write(_PENDING_ALIASES, json.dumps([*outdated, *aliases]).encode())
        try:
            if root.is_local:
                _link_arrays(root, aliases, outdated, generation / ".spare")
            else:
                _copy_arrays(root, aliases, outdated)
        except OSError:
            if table_generations(root).current() == metadata:
                raise
        applied = metadata
    with suppress(OSError):  # A first write needs no right to delete.
        (generation / _PENDING_ALIASES).remove_file()


def _link_arrays(root: Folder, aliases: dict[str, str], outdated: set[str], spare: Folder) -> None:
    """Replace the aliases on a local disk, by renaming alone. A path into one might lead through another's link."""
    spare.make()
    try:
        for name in outdated:
            with suppress(FileNotFoundError):
                os.rename((root / name).path, (spare / f"{name}.old").path)
        for name, path in aliases.items():
            try:
                os.symlink(path, (spare / name).path, target_is_directory=True)
            except OSError:  # Not every disk has links.
                shutil.copytree((root / path).path, (spare / name).path)
            os.replace((spare / name).path, (root / name).path)
    finally:
        spare.remove()


def _copy_arrays(root: Folder, aliases: dict[str, str], outdated: set[str]) -> None:
    """Replace the aliases by copies. Zarr reads a missing chunk as zeros, so metadata goes first and comes last."""
    root.overlap([(root / name / METADATA).remove_file for name in outdated], _REQUESTS_AT_ONCE)
    root.overlap([(root / name).remove for name in outdated], _REQUESTS_AT_ONCE)
    chunks: list[partial[None]] = []
    metadata: list[partial[None]] = []
    for name, path in aliases.items():
        for file in (root / path).files():
            copy = partial(_copy, file, root / f"{name}{file.path.removeprefix((root / path).path)}")
            if file.name == METADATA:
                metadata.append(copy)
            else:
                chunks.append(copy)
    root.overlap(chunks, _REQUESTS_AT_ONCE)
    root.overlap(metadata, _REQUESTS_AT_ONCE)


def _copy(source: Folder, target: Folder) -> None:
    target.parent.make()
    source.copy_to(target)
