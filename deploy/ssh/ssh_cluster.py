"""Start a cluster with Dask's SSHCluster, and keep it until Ctrl-C.

    python deploy/ssh/ssh_cluster.py SCHEDULER_HOST WORKER_HOST... --interface eth0

Keys and known hosts come from ~/.ssh. This process's Dask configuration, TLS included, goes to every host.
"""

import ipaddress
import signal
import socket
from contextlib import suppress

import click
import dask
from distributed import SSHCluster
from host_keys import check_host_keys

LOOPBACK = "127.0.0.1"


def check_private(host: str) -> None:
    address = ipaddress.ip_address(socket.gethostbyname(host))
    if address.is_global or address.is_unspecified:
        raise click.UsageError(
            f"{host} is not a private address, and a scheduler runs the code of anyone who reaches it. "
            "Name each host by its private address, or set up TLS as in docs/deploy.md."
        )


def treat_stops_as_interrupts() -> None:
    """Have `kill` and a closed terminal act as Ctrl-C does. Else the processes on the hosts would outlive this one."""
    for stop in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, signal.default_int_handler)


@click.command()
@click.argument("scheduler")
@click.argument("workers", nargs=-1, required=True)
@click.option("--interface", required=True, help="Of the private network, on the workers. Dask would listen on all.")
@click.option("--python", help="On the hosts. [default: the same path as here]")
@click.option("--threads", type=int, help="For each worker. [default: its host's cores]")
@click.option("--memory-limit", default="auto", help="For each worker, such as 16GiB. [default: its host's memory]")
def main(
    scheduler: str, workers: tuple[str, ...], interface: str, python: str | None, threads: int | None, memory_limit: str
) -> None:
    """Run a scheduler on SCHEDULER, and a worker on each of WORKERS."""
    if not dask.config.get("distributed.comm.require-encryption"):
        for host in scheduler, *workers:
            check_private(host)
    check_host_keys([scheduler, *workers])
    treat_stops_as_interrupts()
    cluster = SSHCluster(
        [scheduler, *workers],
        remote_python=python,
        scheduler_options={"host": scheduler, "port": 8786, "dashboard_address": f"{LOOPBACK}:8787"},
        worker_options={
            "interface": interface,
            "nthreads": threads,
            "memory_limit": memory_limit,
            "dashboard_address": f"{LOOPBACK}:0",
        },
    )
    with cluster, suppress(KeyboardInterrupt):
        click.echo(f"Scheduler: {cluster.scheduler_address}")
        signal.pause()


if __name__ == "__main__":
    main()
