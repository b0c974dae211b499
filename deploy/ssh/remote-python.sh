#!/bin/sh
# Stands in for Python on each host. Left alone, `dask ssh` has the scheduler listen on every interface.
# This binds it to the address that the SSH connection came in by, and the dashboards to loopback.
set -eu

address=$(echo "$SSH_CONNECTION" | cut -d ' ' -f 3)
case $address in
10.* | 127.* | 192.168.* | 172.1[6-9].* | 172.2[0-9].* | 172.3[01].*) ;;
*)
    echo "$address is not a private IPv4 address. Name each host by one, or use ssh_cluster.py with TLS." >&2
    exit 1
    ;;
esac

case $* in
*distributed.cli.dask_scheduler*) exec "$@" --host "$address" --dashboard-address 127.0.0.1:8787 ;;
*) exec "$@" --host "$address" --dashboard-address 127.0.0.1:0 ;;
esac
