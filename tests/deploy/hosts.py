"""Hosts on one machine: each has its own network, name, processes and /tmp, and a link to our bridge."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

ROOT = Path(__file__).parents[2]
_NUMBERS = count(2)

# The code and its interpreter may themselves be under /tmp, so they are carried over into the new one.
_BOOT = """
set -e
hostname "$NAME"
mount -t tmpfs tmpfs /mnt
IFS=:
for kept in $KEPT; do
    mkdir -p "/mnt/${kept#/tmp/}"
    mount --bind "$kept" "/mnt/${kept#/tmp/}"
done
mount --rbind /mnt /tmp
mount -t tmpfs tmpfs /run
mkdir /run/sshd
echo booted
read -r linked
ip link set lo up
ip address add "$ADDRESS/24" dev eth0
ip link set eth0 up
exec "$@" >&2
"""


def ip(command):
    return subprocess.check_output(["ip", *command.split()], text=True)


def make_bridge():
    assert not ip("-oneline address"), "These tests need a network namespace of their own. Run `make test-cluster`."
    for command in "link set lo up", "link add hub type bridge", "address add 10.77.0.1/24 dev hub", "link set hub up":
        ip(command)
    # Else the bridge takes the address of one of its links, and changes it as hosts come and go.
    ip("link set hub address 02:00:00:00:00:01")


def new_address():
    return f"10.77.0.{next(_NUMBERS)}"


@contextmanager
def host(address, command, settings):
    """Run a command on a new host that can read the folder `settings`. Yield the id of a process in its network."""
    name = f"host{address.rpartition('.')[2]}"
    needed = {Path(path).resolve() for path in (ROOT, sys.prefix, sys.base_prefix, settings)}
    kept = ":".join(sorted(str(path) for path in needed if path.is_relative_to("/tmp")))
    unshare = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    with running(
        [*unshare, "sh", "-c", _BOOT, "sh", *command],
        {"NAME": name, "ADDRESS": address, "KEPT": kept},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"booted\n"
        ip(f"link add {name} type veth peer name eth0 netns {process.pid}")
        ip(f"link set {name} master hub up")
        process.stdin.write(b"linked\n")
        process.stdin.flush()
        yield process.pid


@contextmanager
def running(command, environment, **options):
    with subprocess.Popen(command, env=os.environ | environment, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(attempt, errors=OSError):
    """What `attempt` returns once a server has started."""
    deadline = time.monotonic() + 180
    while True:
        try:
            return attempt()
        except errors:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def wait_for_port(address, port):
    eventually(lambda: socket.create_connection((address, port), 5).close())


def listening(pid):
    """The addresses that TCP servers are bound to, in the network of a process."""
    sockets = subprocess.check_output(["nsenter", f"--target={pid}", "--net", "ss", "-Hltn"], text=True)
    return {line.split()[3].rpartition(":")[0] for line in sockets.splitlines()}
