"""Tell a folder that is in use from one whose process has died, with nothing shared but the storage."""

import contextlib
import threading
import time
from collections.abc import Iterator

from dask_frf.runtime.store import Folder

_FILE = "alive"
_SECONDS_BETWEEN_BEATS = 1.0
_PATIENCE = 10.0  # seconds without a beat; we watch for them ourselves, since hosts' clocks may differ


@contextlib.contextmanager
def beating(folder: Folder) -> Iterator[None]:
    stopped = threading.Event()

    def beat() -> None:
        with folder.writing(_FILE) as file:
            file.write(str(time.time_ns()).encode())

    def keep_beating() -> None:
        while not stopped.wait(_SECONDS_BETWEEN_BEATS):
            # The work itself will report storage that stays out of reach. Not all of S3's errors are OSErrors.
            with contextlib.suppress(Exception):
                beat()

    beat()
    thread = threading.Thread(target=keep_beating, name="dask-frf heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        (folder / _FILE).remove()


def abandoned(folders: list[Folder]) -> list[Folder]:
    """Those that nobody is working in."""
    last, deadline = {folder: _last_beat(folder) for folder in folders}, time.monotonic() + _PATIENCE
    while any(last.values()) and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_BEATS / 4)
        last = {folder: beat for folder, beat in last.items() if _last_beat(folder) == beat}
    return list(last)


def _last_beat(folder: Folder) -> bytes | None:
    try:
        return folder.read(_FILE)
    except FileNotFoundError:
        return None
