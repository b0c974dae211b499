"""Check the keys of a cluster's hosts against ~/.ssh/known_hosts, before anything starts on any of them.

As a command, it takes the arguments of `dask ssh`, which by itself accepts any key.
"""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import asyncssh
import click
from distributed.cli import dask_ssh

CONNECT_SECONDS = 30


def check_host_keys(hosts: Iterable[str], **options: Any) -> None:
    """Raise an error that names each host which fails the check. The options are those of `asyncssh.connect`."""

    async def find_problems() -> list[str | None]:
        return await asyncio.gather(*(find_problem(host, options) for host in dict.fromkeys(hosts)))

    if problems := [problem for problem in asyncio.run(find_problems()) if problem]:
        raise click.ClickException("\n".join(["Nothing was started.", *problems]))


async def find_problem(host: str, options: dict[str, Any]) -> str | None:
    try:
        async with asyncssh.connect(host, connect_timeout=CONNECT_SECONDS, **options):
            return None
    except asyncssh.PermissionDenied:
        return None  # The key passed, since it is checked before the login. The recipe may log in by other means.
    except asyncssh.HostKeyNotVerifiable:
        return (
            f"The key of {host} is not in ~/.ssh/known_hosts, or has changed. "
            "Log in to it once with ssh, and compare the fingerprint with the host's own."
        )
    except (OSError, ValueError, asyncssh.Error) as error:
        return f"The key of {host} could not be checked against ~/.ssh/known_hosts: {str(error) or 'no answer'}."


@click.command(params=dask_ssh.main.params)
def main(scheduler: str | None, hostnames: tuple[str, ...], hostfile: str | None, **flags: Any) -> None:
    if flags["remote_python"]:
        raise click.UsageError("With --remote-python the scheduler would listen everywhere. Set REMOTE_PYTHON instead.")
    hosts = [scheduler, *hostnames] if scheduler else list(hostnames)
    if hostfile:
        hosts += Path(hostfile).read_text().split()
    # `dask ssh` does not read ~/.ssh/config, so a name must not lead us to another host than it will reach.
    check_host_keys(hosts, port=flags["ssh_port"], username=flags["ssh_username"] or (), config=None)


if __name__ == "__main__":
    main(prog_name="dask-ssh.sh")
