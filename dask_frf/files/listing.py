"""List the files of a folder or a glob. What cannot be listed is an error, and is never left out."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePath

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import glob_translate

# The markers and checksums that Spark and others put beside their data, and the keys that stand for folders on S3.
_HIDDEN = re.compile(r"/(\.|_[^/=]*(/|$))|/$|_\$folder\$$")
_OBJECT_STORES = ("s3", "gs", "abfs")


def list_files(fs: AbstractFileSystem, root: str, pattern: str | None = None) -> list[str]:
    """List the files below `root`, or those that `pattern` matches or holds. Hidden entries may be among them."""
    return _list_local(root, pattern) if isinstance(fs, LocalFileSystem) else _list_remote(fs, root, pattern)


def is_hidden(path: str, root: str) -> bool:
    return bool(_HIDDEN.search(path.removeprefix(root)))


def glob_root(pattern: str) -> str:
    """Return the deepest folder of a glob that has no wildcard."""
    return re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]


def dangling_link_error(link: str) -> FileNotFoundError:
    return FileNotFoundError(f"{link} is a link to {os.readlink(link)}, which does not exist. Mend or delete it.")


def without_linked_duplicates(paths: list[str], root: str) -> list[str]:
    """Leave out the local files that a link such as `latest` reaches, if they are also listed in their own folder."""
    folders = {os.path.dirname(path) for path in paths}
    real_root = os.path.realpath(root or "/").rstrip("/")
    by_direct_path = {real_root + folder.removeprefix(root): folder for folder in folders}
    kept = {folder for folder in folders if by_direct_path.get(os.path.realpath(folder), folder) == folder}
    return [path for path in paths if os.path.dirname(path) in kept]


def _list_remote(fs: AbstractFileSystem, root: str, pattern: str | None) -> list[str]:
    # Object stores list a whole prefix at once, and take no such option.
    strictly = {} if any(protocol in fs.protocol for protocol in _OBJECT_STORES) else {"on_error": "raise"}
    matches = {root: {"type": "directory"}} if pattern is None else fs.glob(pattern, detail=True, **strictly)
    paths: list[str] = []
    for path, entry in matches.items():
        paths += [path] if entry["type"] == "file" else fs.find(path, **strictly)
    folders = {path.rpartition("/")[0] for path in paths}  # Some tools mark a folder by an empty key of its name.
    return [path for path in paths if path not in folders]


def _list_local(root: str, pattern: str | None) -> list[str]:
    if pattern is None:
        return list(_descend(root, root, []))
    if not os.path.isdir(root or "/"):
        return []
    regex = re.compile(glob_translate(pattern))
    steps = pattern.removeprefix(f"{root}/").split("/")
    return [
        path
        for path in _descend(root, root, steps)
        if regex.match(path) or any(regex.match(str(parent)) for parent in PurePath(path).parents)
    ]


def _descend(folder: str, root: str, steps: list[str], ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """Go down the local folders that the remaining `steps` of a glob allow. Unlike fsspec, this follows links."""
    real_folder = os.path.realpath(folder or "/")
    if real_folder in ancestors:  # A link has led in a circle.
        return
    takes_any_name = not steps or "**" in steps[0]
    for name in os.listdir(real_folder):
        path = f"{folder}/{name}"
        if not (takes_any_name or fnmatchcase(name, steps[0])):
            continue
        if not is_hidden(path, root) and _is_folder(path):
            yield from _descend(path, root, steps if takes_any_name else steps[1:], (*ancestors, real_folder))
        else:
            yield path


def _is_folder(path: str) -> bool:
    try:
        os.stat(path)  # `isdir` would hide a refusal.
    except FileNotFoundError:
        if os.path.islink(path):
            raise dangling_link_error(path) from None
        raise
    return os.path.isdir(path)
