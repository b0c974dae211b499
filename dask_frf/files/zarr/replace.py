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

from dask_frf.files.zarr.converted_table import ARRAY_KEY, ARRAY_ROLES, KEY, generations
from dask_frf.files.zarr.write import write_arrays
from dask_frf.storage.chunked_array import METADATA
from dask_frf.storage.errors import accessing
from dask_frf.storage.folder import Folder
from dask_frf.storage.replace import GENERATION

# While a writer changes aliases, this file in its generation lists them, so that none is taken for a user's array.
_CHANGING = "aliases.json"
_REQUESTS_AT_ONCE = 16


def write_zarr(parts: Iterable[pd.DataFrame], meta: pd.DataFrame, root: Folder) -> int:
    """Write a converted table, and return its number of rows."""
    _check_replaceable(root)
    with generations(root).replacing() as draft:
        with accessing(root.path):
            manifest = write_arrays(iter(parts), meta, root.fs, draft.folder.path)
        manifest["folder"] = draft.folder.name
        for block in manifest["blocks"]:
            block |= {role: f"{draft.folder.name}/{block[role]}" for role in ARRAY_ROLES if block.get(role)}
        _check_replaceable(root)  # Again, since writing may have taken hours.
        draft.folder.write(_CHANGING, json.dumps(sorted(_our_arrays(root))).encode())
        group = {"zarr_format": 3, "node_type": "group", "attributes": {KEY: manifest}}
        try:
            draft.commit(json.dumps(group).encode())
            _update_aliases(root, draft.folder)
        except BaseException:
            with suppress(OSError):  # The first error is the one to report.
                if generations(root).named() == draft.folder.name:  # Other programs should find the new table too.
                    _update_aliases(root, draft.folder)
            raise
    return int(manifest["rows"])


def _manifest(group: bytes | None) -> dict[str, Any]:
    """Take the manifest from a group's metadata. It is empty if that is not a converted table's."""
    with suppress(ValueError, KeyError, TypeError):
        return dict(json.loads(group or b"")["attributes"][KEY])
    return {}


def _arrays(manifest: dict[str, Any]) -> dict[str, str]:
    """Map each array's own name to its path in the group."""
    paths = (block[role] for block in manifest.get("blocks", ()) for role in ARRAY_ROLES if block.get(role))
    return {path.rpartition("/")[2]: path for path in paths}


def _our_arrays(root: Folder) -> set[str]:
    """Name the arrays that we have put at the top of the group, or are about to."""
    names = set(_arrays(_manifest(root.read_if_there(METADATA))))
    for generation in filter(GENERATION.fullmatch, root.names()):
        names.update(json.loads((root / generation).read_if_there(_CHANGING) or "[]"))
        names.update(_arrays(_manifest((root / generation).read_if_there(METADATA))))
    return names


def _aliases(root: Folder) -> set[str]:
    """Name the entries at the top of the group that are ours."""
    entries = _entries(root)
    ours = entries & _our_arrays(root)
    return ours | {name for name in entries - ours - {METADATA} if _is_marked_as_alias(root / name)}


def _is_marked_as_alias(entry: Folder) -> bool:
    """Recognise an alias whose generation another writer has removed, with the records that named it."""
    if entry.is_local:
        with suppress(OSError):  # It is not a link.
            return bool(GENERATION.fullmatch(os.readlink(entry.path).partition("/")[0]))
    with suppress(ValueError, KeyError, TypeError):
        return bool(json.loads(entry.read_if_there(METADATA) or b"")["attributes"][ARRAY_KEY] == entry.name)
    return False


def _entries(root: Folder) -> set[str]:
    return {name for name in root.names() if not generations(root).owns(name)} - {".DS_Store"}


def _check_replaceable(root: Folder) -> None:
    """Refuse a path that holds anything but a table, or what writes that failed have left."""
    is_taken = not all((root / name).is_only_marked() for name in _entries(root))
    if (is_taken and not _manifest(root.read_if_there(METADATA))) or root.kind() not in (None, "directory"):
        raise ValueError(f"{root.path} exists and is not a converted table. Remove it, or choose another output.")
    if others := _foreign_entries(root):
        raise ValueError(f"{root.path} holds {min(others)!r}, which is not part of the table. Choose another output.")


def _foreign_entries(root: Folder) -> set[str]:
    """Name what the user has put in the group.

    The files that name our arrays are read one by one, and another writer can move a name from one to the next
    meanwhile. So an entry is the user's only if the group did not change while we looked.
    """
    while True:
        before = _listing_and_records(root)
        unknown = _entries(root) - _aliases(root) - {METADATA}
        others = {name for name in unknown if not (root / name).is_only_marked()}
        if not others or _listing_and_records(root) == before:
            return others & before[0]


def _listing_and_records(root: Folder) -> tuple[set[str], list[bytes | None]]:
    """Return the group's entries, and the files that say which of them are ours."""
    names = root.names()
    records = [
        (root / generation).read_if_there(record)
        for generation in filter(GENERATION.fullmatch, names)
        for record in (_CHANGING, METADATA)
    ]
    return set(names), [*records, root.read_if_there(METADATA)]


def _update_aliases(root: Folder, generation: Folder) -> None:
    """Make the aliases match the manifest, and start again if another writer has changed it meanwhile."""
    done, group = None, generations(root).current()
    while group != done:
        arrays = _arrays(_manifest(group))
        aliases = {name: path for name, path in arrays.items() if name[0] != "_" and not GENERATION.fullmatch(name)}
        outdated = _aliases(root)
        generation.write(_CHANGING, json.dumps([*outdated, *aliases]).encode())
        try:
            if root.is_local:
                _link_arrays(root, aliases, outdated, generation / ".spare")
            else:
                _copy_arrays(root, aliases, outdated)
        except OSError:
            if generations(root).current() == group:
                raise
        done, group = group, generations(root).current()
    with suppress(OSError):  # A first write needs no right to delete.
        (generation / _CHANGING).remove_file()


def _link_arrays(root: Folder, aliases: dict[str, str], outdated: set[str], spare: Folder) -> None:
    """Only ever rename an alias. To reach into one might be to reach through another writer's link."""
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
    """Zarr reads a missing chunk as zeros, so an array's metadata is the first to go and the last to come."""
    root.overlap([(root / name / METADATA).remove_file for name in outdated], _REQUESTS_AT_ONCE)
    root.overlap([(root / name).remove for name in outdated], _REQUESTS_AT_ONCE)
    chunks: list[partial[None]] = []
    metadata: list[partial[None]] = []
    for name, path in aliases.items():
        for file in (root / path).files():
            copy = partial(_copy, file, root / f"{name}{file.path.removeprefix((root / path).path)}")
            (metadata if file.name == METADATA else chunks).append(copy)
    root.overlap(chunks, _REQUESTS_AT_ONCE)
    root.overlap(metadata, _REQUESTS_AT_ONCE)


def _copy(source: Folder, target: Folder) -> None:
    target.parent.make()
    source.copy_to(target)
