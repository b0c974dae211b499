#!/usr/bin/env bash
# Install what these tests need, and run them in namespaces of their own: run.sh PYTHON [arguments of pytest]
# Nothing in there has a route out, and the kernel ends every process and link in there when pytest ends.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$1
shift
tools=$PWD/build/test-cluster
export PATH=$tools/kubernetes/bin:$tools/seaweedfs/bin:$PATH:/usr/sbin

fail() {
    echo "$1" >&2
    exit 1
}

[ "$(id -u)" = 0 ] || fail "These tests make network namespaces, which takes root."

if ! hash sshd ssh-keygen ip openssl git 2>/dev/null; then
    packages=(openssh-server openssh-client iproute2 openssl git)
    # Under systemd, installing the server would also start it on every interface.
    if [ -d /run/systemd/system ] || ! hash apt-get 2>/dev/null; then fail "Install ${packages[*]} first."; fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${packages[@]}"
fi

mkdir -p "$tools"
if ! hash weed 2>/dev/null; then
    { hash micromamba 2>/dev/null && micromamba create --quiet --yes -p "$tools/seaweedfs" -c conda-forge seaweedfs=4.18; } ||
        echo "SeaweedFS is not installed, so moto serves S3."
fi

kubernetes=(etcd kube-apiserver kube-controller-manager kubectl)
if ! hash "${kubernetes[@]}" 2>/dev/null; then
    hash micromamba 2>/dev/null || fail "Install ${kubernetes[*]} first, or micromamba, which then fetches them."
    micromamba create --quiet --yes -p "$tools/kubernetes" -c conda-forge \
        etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3 || fail "Could not install ${kubernetes[*]}."
fi

# The operator has an environment of its own, as it has an image of its own in a real cluster.
export OPERATOR_VENV=$tools/operator
operator=(dask-kubernetes==2026.3.0 kopf==1.45.2)
if [ "$(cat "$OPERATOR_VENV/installed" 2>/dev/null)" != "${operator[*]}" ]; then
    "$python" -m venv --clear "$OPERATOR_VENV"
    "$OPERATOR_VENV/bin/pip" install --quiet "${operator[@]}" || fail "Could not install the Dask operator."
    echo "${operator[*]}" >"$OPERATOR_VENV/installed"
fi

# A shell stays as the first process, to reap orphans.
exec unshare --net --pid --mount-proc --kill-child \
    sh -c '"$@"; exit' sh "$python" -m pytest --timeout 600 tests/deploy "$@"
