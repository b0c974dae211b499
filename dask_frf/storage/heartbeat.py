"""Tell a folder that is in use from one whose process has died, with nothing shared but the storage."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from dask_frf.storage.folder import Folder

_FILE = "alive"
_SECONDS_BETWEEN_BEATS = 2.0  # Google Cloud Storage allows about one write a second to an object.
_PATIENCE = 10.0  # seconds without a beat; we watch for them ourselves, since hosts' clocks may differ


@contextlib.contextmanager
def beating(folder: Folder) -> Iterator[None]:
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
        if os.getpid() == pid:  # and not a forked child
            with contextlib.suppress(OSError):  # The next fit would only wait a little longer.
                (folder / _FILE).remove_file()


def abandoned(folders: list[Folder]) -> list[Folder]:
    """Those that nobody is working in."""
    last, deadline = {folder: folder.read_if_there(_FILE) for folder in folders}, time.monotonic() + _PATIENCE
    while any(last.values()) and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_BEATS / 4)
        last = {folder: beat for folder, beat in last.items() if folder.read_if_there(_FILE) == beat}
    return list(last)
