#!/bin/sh
# Start a cluster with `dask ssh`, and keep it until Ctrl-C:
#   deploy/ssh/dask-ssh.sh SCHEDULER_HOST WORKER_HOST... [flags of dask ssh]
# REMOTE_PYTHON and REMOTE_WRAPPER say where Python and remote-python.sh are on the hosts, if not where they are here.
set -eu

scheduler=${1:?Give the host of the scheduler, and then those of the workers.}
shift
python=${REMOTE_PYTHON:-$(command -v python)}
wrapper=${REMOTE_WRAPPER:-$(cd "$(dirname "$0")" && pwd)/remote-python.sh}

exec dask ssh --scheduler "$scheduler" --remote-python "$wrapper $python" "$@"
