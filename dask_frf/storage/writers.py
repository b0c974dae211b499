"""Name each write after its process, so that a later one can tell whether it has ended."""

import functools
import hashlib
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

# The ID of a write is hexadecimal. Its digits name the machine, then the process, and the rest are random.
WRITER_ID = "[0-9a-f]{32}"
_MACHINE_DIGITS = 12
_PID_DIGITS = 8
_RANDOM_BYTES = 6

_under_way: set[str] = set()


@contextmanager
def new_writer() -> Iterator[str]:
    """Yield the ID of a write that lasts as long as the block."""
    writer = f"{_machine()}{os.getpid():0{_PID_DIGITS}x}{secrets.token_hex(_RANDOM_BYTES)}"
    try:
        _under_way.add(writer)
        yield writer
    finally:
        _under_way.discard(writer)


def is_in_this_process(writer: str) -> bool:
    """Say whether this process began a write. A forked child must not clean up after those of its parent."""
    return writer.startswith(_machine()) and _pid(writer) == os.getpid()


def has_ended(writer: str) -> bool:
    """Say whether a write has certainly ended, which only the machine that ran it can know."""
    if is_in_this_process(writer):
        return writer not in _under_way
    return writer.startswith(_machine()) and not psutil.pid_exists(_pid(writer))


def _pid(writer: str) -> int:
    return int(writer[_MACHINE_DIGITS : _MACHINE_DIGITS + _PID_DIGITS], 16)


@functools.cache
def _machine() -> str:
    """Identify the processes that see the same process IDs. Containers can share a host name and not those."""
    namespace = os.path.basename(os.path.realpath("/proc/self/ns/pid"))
    identity = repr((socket.gethostname(), psutil.boot_time(), namespace))
    return hashlib.sha256(identity.encode()).hexdigest()[:_MACHINE_DIGITS]
