"""Tell a folder that is in use from one whose process has died, with nothing shared but the storage."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from dask_frf.storage.folder import Folder

type LastBeats = dict[Folder, bytes | None]  # some folders, each with the last beat that was seen in it

_FILE = "alive"
_SECONDS_BETWEEN_BEATS = 2.0  # Google Cloud Storage allows about one write a second to an object.
_SECONDS_BETWEEN_CHECKS = _SECONDS_BETWEEN_BEATS / 4
_PATIENCE = 10.0  # the seconds without a beat after which a folder counts as abandoned


@contextlib.contextmanager
def beating(folder: Folder) -> Iterator[None]:
    """Keep rewriting a file in the folder for as long as the block lasts."""
    stopped = threading.Event()
    pid = os.getpid()

    def beat() -> None:
        folder.write(_FILE, str(time.time_ns()).encode())

    def keep_beating() -> None:
        while not stopped.wait(_SECONDS_BETWEEN_BEATS):
            # The work itself will report storage that stays out of reach.
            with contextlib.suppress(OSError):
                beat()

    beat()
    thread = threading.Thread(target=keep_beating, name="dask-frf heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        if os.getpid() == pid:  # A forked child must leave its parent's file.
            with contextlib.suppress(OSError):  # The next fit would only wait a little longer.
                (folder / _FILE).remove_file()


def abandoned(folders: list[Folder]) -> LastBeats:
    """Return the folders that nobody is working in. This watches for beats, since the hosts' clocks may differ."""
    unchanged = {folder: folder.read_if_there(_FILE) for folder in folders}
    deadline = time.monotonic() + _PATIENCE
    while any(unchanged.values()) and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_CHECKS)
        unchanged = still_silent(unchanged)
    return unchanged


def still_silent(folders: LastBeats) -> LastBeats:
    """Return those of the folders that have had no beat since."""
    return {folder: beat for folder, beat in folders.items() if folder.read_if_there(_FILE) == beat}
