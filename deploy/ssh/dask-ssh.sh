#!/bin/sh
# Check the hosts' keys, start a cluster with `dask ssh`, and keep it until Ctrl-C:
#   deploy/ssh/dask-ssh.sh SCHEDULER_HOST WORKER_HOST... [flags of dask ssh]
# REMOTE_PYTHON and REMOTE_WRAPPER say where Python and remote-python.sh are on the hosts, if not where they are here.
set -eu

case ${1:?Give the host of the scheduler, and then those of the workers.} in
--help) exec dask ssh --help ;;
-*) ;; # as with --hostfile alone: `dask ssh` then puts the scheduler on the first host
*) set -- --scheduler "$@" ;;
esac
here=$(cd "$(dirname "$0")" && pwd)
python=${REMOTE_PYTHON:-$(command -v python3)}
wrapper=${REMOTE_WRAPPER:-$here/remote-python.sh}

python3 "$here/host_keys.py" "$@"
exec dask ssh --remote-python "$wrapper $python" "$@"
