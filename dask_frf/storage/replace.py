"""Replace a file, a model or a table so that the old one or the new one is always there, whole.

A file is swapped in by `Folder.writing`. An object store cannot rename a folder, so each write of one goes to a
subfolder of its own, a *generation*, and then swaps in one file, the manifest that names it. No lock is needed:

1. The writer fills its generation, whose serial number is above all that it sees.
2. It writes the manifest. From then on it does not remove the generation, since a request that was interrupted or
   seemed to fail may take effect all the same.
3. It marks the generation as *committed*, by putting a copy of the manifest in it, and takes that mark from those
   that were committed before it began.
4. It removes the generations whose writers have finished or been stopped, except the one that the manifest names and
   the highest committed one.

A request that was sent twice can still land after a later save, and name a generation that has gone or lost its mark.
A reader then takes the highest committed generation, which nobody removes.
"""

import json
import os
import re
import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from dask_frf.storage.folder import DRAFT, STEM_LENGTH, Folder, StoreError
from dask_frf.storage.writers import WRITER_ID, has_ended, is_in_this_process, new_writer

GENERATION = re.compile(rf"arrays-(?:(?P<serial>\d+)-)?(?P<writer>{WRITER_ID})")  # The first release had no serials.

_UNFINISHED = "unfinished.txt"
_LONGEST_REQUEST = 3600  # seconds for which the request of a writer that has ended may yet take effect
_LONGEST_PAUSE = 24 * 3600  # seconds without a write, after which any writer is taken to have ended


@contextmanager
def replacing_file(path: Folder) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path`, or of what it links to, once it is complete."""
    path = path.resolved()
    if path.kind() not in (None, "file"):
        raise ValueError(f"{path.path} is a folder or a device, and not a file. Choose another output.")
    path.parent.make()
    with suppress(OSError):  # One may be allowed to write to a folder and not to list it.
        _remove_abandoned_drafts(path.parent, path.name)
    with path.parent.writing(path.name, durable=True) as file:
        yield file


class _TrialEnded(Exception):
    """This is raised to discard a write that was only a trial."""


@dataclass
class Draft:
    """A generation that is being written."""

    folder: Folder
    manifest_name: str
    superseded: list[Folder]  # the generations that were committed before this one began
    may_be_named: bool = False  # whether we have begun to write the manifest

    def commit(self, manifest: bytes) -> None:
        """Make this the current generation. The manifest must name it."""
        if self.folder.read_if_there(_UNFINISHED) is None:
            raise StoreError(f"{self.folder.path} was removed while it was being written. Write it again.")
        self.folder.sync()
        self.may_be_named = True
        self.folder.parent.write(self.manifest_name, manifest, durable=True)
        self.folder.write(self.manifest_name, manifest)
        with suppress(OSError):  # One may be allowed to write and not to delete.
            for generation in self.superseded:
                (generation / self.manifest_name).remove_file()


@dataclass(frozen=True)
class Generations:
    """A folder with a JSON manifest, in which `keys` lead to the name of the current generation."""

    root: Folder
    manifest_name: str
    keys: tuple[str, ...]

    def owns(self, name: str) -> bool:
        """Say whether an entry of the folder is a generation or a draft of the manifest."""
        return bool(GENERATION.fullmatch(name) or _writer_of_draft(name, self.manifest_name))

    def current(self) -> bytes | None:
        """Read the manifest that is in force, if there is one."""
        manifest = self.root.read_if_there(self.manifest_name)
        named = self._named_by(manifest)
        with suppress(PermissionError):  # To a reader who may not list a bucket, S3 refuses what is not there.
            if named and _serial(named) and not self._is_committed(named):
                return self._latest_manifest_after(named) or manifest
        return manifest

    def _latest_manifest_after(self, generation: str) -> bytes | None:
        """Return the manifest of the highest committed generation, if that is above the given one."""
        later = [name for name in self._names() if _sort_key(name) > _sort_key(generation)]
        for name in reversed(later):
            if manifest := (self.root / name).read_if_there(self.manifest_name):
                return manifest
        return None

    def named(self) -> str | None:
        """Return the generation that the folder's own manifest names."""
        return self._named_by(self.root.read_if_there(self.manifest_name))

    @contextmanager
    def replacing(self, in_use: Collection[str] = ()) -> Iterator[Draft]:
        """Yield a new generation to fill and commit. Those that are `in_use` stay until the block has succeeded."""
        is_new = self.root.is_local and self.root.kind() is None
        with suppress(OSError):  # This only frees space early, and is tried again at the end.
            self._remove_unused(in_use)
        earlier = self._names()
        serial = 1 + max(map(_serial, earlier), default=0)
        superseded = [self.root / name for name in earlier if self._is_committed(name)]
        with new_writer() as writer:
            draft = Draft(self.root / f"arrays-{serial}-{writer}", self.manifest_name, superseded)
            try:
                draft.folder.make()
                draft.folder.write(_UNFINISHED, b"This folder is being written, or its writer was stopped.\n")
                yield draft
            except BaseException:
                if is_in_this_process(writer):
                    with suppress(OSError):  # The first error is the one to report.
                        self._discard(draft)
                        if is_new:
                            os.rmdir(self.root.path)  # This fails if another writer has put anything there.
                raise
        try:
            (draft.folder / _UNFINISHED).remove_file()
            self._remove_unused()
        except OSError as error:
            warnings.warn(f"{self.root.path} is written, but old files remain in it: {error}", stacklevel=1)

    def check_writable(self) -> None:
        """Begin a generation and give it up, so that storage which would refuse a write says so now."""
        with suppress(_TrialEnded), self.replacing():
            raise _TrialEnded

    def _discard(self, draft: Draft) -> None:
        """Remove a failed write, unless the manifest names it or yet may. A local rename cannot land late."""
        name = draft.folder.name
        if draft.may_be_named and (not self.root.is_local or self._is_committed(name) or self.named() == name):
            return
        draft.folder.remove()

    def _remove_unused(self, in_use: Collection[str] = ()) -> None:
        """Remove the generations that nobody is writing, and that no reader would take."""
        _remove_abandoned_drafts(self.root, self.manifest_name)
        names = self._names()
        ended = {name for name in names if name not in in_use and _has_writer_ended(self.root / name)}
        if not ended:
            return
        # The marks and the manifest are read last, when none of those writers can change them any more.
        committed = [name for name in names if not _serial(name) or self._is_committed(name)]
        # Generations without a serial have no order, so they all stay until there is one with a serial.
        kept = committed[-1:] if any(map(_serial, committed)) else committed
        for name in ended - {*kept, self.named()}:
            # These go first, so that neither a reader nor a writer that was only paused takes the rest for whole.
            (self.root / name / self.manifest_name).remove_file()
            (self.root / name / _UNFINISHED).remove_file()
            (self.root / name).remove()

    def _names(self) -> list[str]:
        """List the generations, from the lowest to the highest."""
        return sorted(filter(GENERATION.fullmatch, self.root.names()), key=_sort_key)

    def _is_committed(self, name: str) -> bool:
        return (self.root / name / self.manifest_name).kind() is not None

    def _named_by(self, manifest: bytes | None) -> str | None:
        with suppress(ValueError, KeyError, TypeError):  # The reader of the manifest says what is wrong with it.
            value = json.loads(manifest or b"")
            for key in self.keys:
                value = value[key]
            if GENERATION.fullmatch(value):
                return str(value)
        return None


def _serial(generation: str) -> int:
    """Return a generation's serial number, or 0 if it has none."""
    match = GENERATION.fullmatch(generation)
    return int(match["serial"]) if match and match["serial"] else 0


def _sort_key(generation: str) -> tuple[int, str]:
    return _serial(generation), generation


def _writer_of_draft(entry: str, name: str) -> str | None:
    """Return the writer's ID if `entry` is a draft of the file `name`."""
    match = DRAFT.fullmatch(entry)
    return match["writer"] if match and match["stem"] == name[:STEM_LENGTH] else None


def _remove_abandoned_drafts(folder: Folder, name: str) -> None:
    for entry in folder.names():
        if (writer := _writer_of_draft(entry, name)) and _is_abandoned(folder / entry, writer):
            (folder / entry).remove_file()


def _has_writer_ended(generation: Folder) -> bool:
    """Say whether a generation's writer has finished or has been stopped."""
    has_begun = any(not DRAFT.fullmatch(name) for name in generation.names())  # Its first file is `_UNFINISHED`.
    has_finished = has_begun and (generation / _UNFINISHED).kind() is None
    return has_finished or _is_abandoned(generation, generation.name.rpartition("-")[2])


def _is_abandoned(place: Folder, writer: str) -> bool:
    """Say whether nothing more can come of a write, neither from its process nor from a request under way."""
    if has_ended(writer):
        return place.is_local or _is_idle(place, _LONGEST_REQUEST)
    return _is_idle(place, _LONGEST_PAUSE)


def _is_idle(place: Folder, seconds: float) -> bool:
    """Say whether no file here has been written for so many seconds."""
    files = place.files()  # A folder with none has only just been made.
    try:
        return bool(files) and all(time.time() - place.fs.modified(file.path).timestamp() > seconds for file in files)
    except FileNotFoundError, NotImplementedError:
        return False
