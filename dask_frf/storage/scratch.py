"""Make a temporary folder, and check that a cluster's workers can reach it or any other."""

import atexit
import os
import re
import shutil
import tempfile
import uuid
import weakref
from functools import partial
from typing import Any

from dask.utils import format_bytes

from dask_frf.runtime.runner import Runner
from dask_frf.storage.folder import Folder, StoreError


def workers_without_access(runner: Runner, *places: Folder) -> dict[str, str]:
    """Find the workers that cannot see all of some files or folders. Return the reasons by their addresses."""
    reasons = runner.everywhere(partial(_access_problem, places))
    return {address: reason for address, reason in reasons.items() if reason}


def _access_problem(places: tuple[Folder, ...]) -> str | None:
    try:
        return None if all(place.kind() for place in places) else "it is not there"
    except OSError as error:
        return str(error)


class Scratch:
    """A new folder, which is removed once nothing in the process that made it refers to this object."""

    NAME = re.compile(r"dask-frf-[0-9a-f]{32}")

    def __init__(self, parent: Folder | None, private: bool = False) -> None:
        """Make it in `parent`, or else in the temporary folder. A `private` one must be local."""
        self.folder = (parent or Folder.at(tempfile.gettempdir())) / f"dask-frf-{uuid.uuid4().hex}"
        if parent and not private:
            self.folder.make()
        else:  # Every user of the machine can look into a temporary folder.
            os.mkdir(self.folder.path, 0o700)
        self.pid = os.getpid()
        self.remove = weakref.finalize(self, _remove_scratch, self.folder, self.pid)
        # Exit hooks run last to first, and that of the finalizers may come after fsspec has stopped its thread.
        atexit.register(self.remove)

    def __reduce__(self) -> Any:
        return type(None), ()  # A task gets None, since a copy must not own the folder.

    def disown(self) -> None:
        """Let the folder outlive this object."""
        self.remove.detach()

    def check_free_space(self, needed: int) -> None:
        """Refuse a local disk that has fewer than so many bytes free."""
        if not self.folder.is_local:
            return
        free = shutil.disk_usage(self.folder.path).free
        if free < needed:
            raise StoreError(
                f"This fit needs at least {format_bytes(needed)} of scratch space, and the disk of "
                f"{self.folder.path} has {format_bytes(free)} free. Set work_dir to a larger one."
            )

    def check_workers_reach(self, runner: Runner) -> None:
        """Refuse a folder that some worker cannot see."""
        self.folder.write("reachable", b"yes")
        if reasons := workers_without_access(runner, self.folder / "reachable"):
            raise StoreError(
                f"This fit needs scratch space, and {', '.join(reasons)} cannot see {self.folder.path} "
                f"({min(reasons.values())}). Set work_dir to a folder or URL that this process and all workers share."
            )


def _remove_scratch(folder: Folder, pid: int) -> None:
    if os.getpid() == pid:  # A forked child runs its parent's finalizers too.
        folder.remove()
