"""Name each write after its process, so that a later one can tell whether it has ended."""

import functools
import hashlib
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

WRITER_ID = "[0-9a-f]{32}"  # 12 digits for the machine, 8 for the process, and 12 at random

_under_way: set[str] = set()


@contextmanager
def new_writer() -> Iterator[str]:
    """Yield the ID of a write that lasts as long as the block."""
    writer = f"{_machine()}{os.getpid():08x}{secrets.token_hex(6)}"
    try:
        _under_way.add(writer)
        yield writer
    finally:
        _under_way.discard(writer)


def is_in_this_process(writer: str) -> bool:
    """A forked child inherits its parent's writes, and must not clean up after them."""
    return writer.startswith(_machine()) and _pid(writer) == os.getpid()


def has_ended(writer: str) -> bool:
    """Say whether a write has certainly ended, which only the machine that ran it can know."""
    if is_in_this_process(writer):
        return writer not in _under_way
    return writer.startswith(_machine()) and not psutil.pid_exists(_pid(writer))


def _pid(writer: str) -> int:
    return int(writer[12:20], 16)


@functools.cache
def _machine() -> str:
    """Identify the processes that see the same process IDs. Containers can share a host name and not those."""
    namespace = os.path.basename(os.path.realpath("/proc/self/ns/pid"))
    return hashlib.sha256(repr((socket.gethostname(), psutil.boot_time(), namespace)).encode()).hexdigest()[:12]
