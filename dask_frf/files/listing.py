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


def entries(fs: AbstractFileSystem, root: str, pattern: str | None = None) -> list[str]:
    """The files below `root`, or those that `pattern` matches or holds. Hidden files and folders may be among them."""
    if isinstance(fs, LocalFileSystem):
        if pattern is None:
            return list(_walk(root, root, []))
        if not os.path.isdir(root or "/"):
            return []
        steps = pattern.removeprefix(f"{root}/").split("/")
        matches = re.compile(glob_translate(pattern)).match
        seen = _walk(root, root, steps)
        return [path for path in seen if matches(path) or any(matches(str(up)) for up in PurePath(path).parents)]
    # Object stores list a whole prefix at once, and take no such option.
    strictly = {} if any(protocol in fs.protocol for protocol in _OBJECT_STORES) else {"on_error": "raise"}
    found = {root: {"type": "directory"}} if pattern is None else fs.glob(pattern, detail=True, **strictly)
    paths: list[str] = []
    for path, entry in found.items():
        paths += [path] if entry["type"] == "file" else fs.find(path, **strictly)
    folders = {path.rpartition("/")[0] for path in paths}  # Some tools mark a folder by an empty key of its name.
    return [path for path in paths if path not in folders]


def is_hidden(path: str, root: str) -> bool:
    return bool(_HIDDEN.search(path.removeprefix(root)))


def fixed_folder(pattern: str) -> str:
    """The deepest folder of a glob that has no wildcard."""
    return re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]


def _walk(folder: str, root: str, steps: list[str], above: tuple[str, ...] = ()) -> Iterator[str]:
    """Go down the local folders that the remaining `steps` of a glob allow. Unlike fsspec, this follows links."""
    real = os.path.realpath(folder or "/")
    if real in above:
        return
    is_free = not steps or "**" in steps[0]
    for name in os.listdir(real):
        path = f"{folder}/{name}"
        if not (is_free or fnmatchcase(name, steps[0])):
            continue
        if is_hidden(path, root):
            yield path
        elif _is_folder(path):
            yield from _walk(path, root, steps if is_free else steps[1:], (*above, real))
        else:
            yield path


def _is_folder(path: str) -> bool:
    try:
        os.stat(path)  # `isdir` would hide a refusal.
    except FileNotFoundError:
        if os.path.islink(path):
            raise dangling(path) from None
        raise
    return os.path.isdir(path)


def dangling(link: str) -> FileNotFoundError:
    return FileNotFoundError(f"{link} is a link to {os.readlink(link)}, which does not exist. Mend or delete it.")


def without_aliases(paths: list[str], root: str) -> list[str]:
    """Leave out the local files that a link such as `latest` reaches, if they are also listed in their own folder."""
    folders = {os.path.dirname(path) for path in paths}
    real_root = os.path.realpath(root or "/").rstrip("/")
    direct = {real_root + folder.removeprefix(root): folder for folder in folders}
    own = {folder for folder in folders if direct.get(os.path.realpath(folder), folder) == folder}
    return [path for path in paths if os.path.dirname(path) in own]
