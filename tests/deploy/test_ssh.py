"""Each SSH recipe starts a cluster on three hosts that share only S3, and it grows the local forest."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from dask.utils import key_split
from distributed import Client, Security, WorkerPlugin

from dask_frf import RandomForestClassifier, load
from dask_frf.files import ReadOptions, read_table
from dask_frf.storage.folder import StoreError
from tests.deploy.hosts import ROOT, eventually, host, listening, new_address, running, wait_for_port
from tests.forests import assert_same_forest, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
RECIPES = ROOT / "deploy" / "ssh"
PHASES = ["histograms", "shuffle", "subtree", "out-of-bag"]
OTHER_PORT = 2222
X, Y, _ = mixed_table(3000)


def forest(**parameters):
    return RandomForestClassifier(4, oob_score=True, random_state=0, **parameters)


def make_key(path):
    """Return the public half."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


@pytest.fixture
def home(tmp_path):
    """With a key, which the hosts use as their own too."""
    (tmp_path / ".ssh").mkdir()
    make_key(tmp_path / ".ssh/id_ed25519")
    return tmp_path


@pytest.fixture
def hosts(home):
    """Three that run sshd, as {address: process id}."""
    key, addresses = home / ".ssh/id_ed25519", [new_address() for _ in range(3)]
    (home / ".ssh/known_hosts").write_text(f"{','.join(addresses)} {key.with_suffix('.pub').read_text()}")
    settings = [
        f"AuthorizedKeysFile {key}.pub",
        "AuthenticationMethods publickey",
        "StrictModes no",
        "Port 22",
        f"Port {OTHER_PORT}",
        f"SetEnv HOME=/tmp PYTHONPATH={ROOT} AWS_EC2_METADATA_DISABLED=true",
    ]
    (home / "sshd_config").write_text("\n".join(settings))
    sshd = [shutil.which("sshd"), "-D", "-e", "-f", home / "sshd_config", "-h", key]
    with ExitStack() as stack:
        started = {
            each: stack.enter_context(host(each, [*sshd, f"-oListenAddress={each}"], home)) for each in addresses
        }
        for address in addresses:
            wait_for_port(address, 22)
        yield started


def ssh_cluster(home, addresses):
    """With TLS, set up as the guide says."""
    subprocess.run([RECIPES.parent / "make-tls.sh", home / "tls"], check=True)
    certificate, key = str(home / "tls/cluster.crt"), str(home / "tls/cluster.key")
    security = Security(
        require_encryption=True, tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=key
    )
    command = [
        sys.executable,
        RECIPES / "ssh_cluster.py",
        *addresses,
        "--interface=eth0",
        "--threads=1",
        "--memory-limit=2GiB",
    ]
    return command, {"DASK_CONFIG": str(home / "tls")}, "tls", security


def dask_ssh(home, addresses):
    return [RECIPES / "dask-ssh.sh", *addresses, "--nthreads=1", "--memory-limit=2GiB"], {}, "tcp", None


class Cutter(WorkerPlugin):
    """Takes a host's link down as its worker starts a task of some phase, or of a later one if it is given none."""

    def __init__(self, address, phase):
        self.address, self.phases = address, PHASES[PHASES.index(phase) :]

    def setup(self, worker):
        self.is_here = worker.ip == self.address

    def transition(self, key, start, finish, **_):
        if self.is_here and finish == "executing" and key_split(key) in self.phases:
            subprocess.run(["ip", "link", "set", "eth0", "down"], check=True)


def worker_hosts(client):
    return {worker["host"] for worker in client.scheduler_info(n_workers=-1)["workers"].values()}


@pytest.mark.parametrize(("recipe", "cut_during"), [(ssh_cluster, "subtree"), (dask_ssh, "histograms")])
def test_three_hosts_grow_the_local_forest_even_if_a_link_is_cut(
    recipe, cut_during, home, hosts, storage, s3, url, planned
):
    local = forest().fit(X, Y)
    expected = local.predict_proba(X)
    for start in range(0, len(X), 750):
        s3.pipe_file(f"{url}/data/{start}.parquet", X.assign(y=Y)[start : start + 750].to_parquet())
    first, second, third = hosts
    command, environment, protocol, security = recipe(home, [first, *hosts])

    with running(command, environment | {"HOME": str(home)}), planned(chunk_rows=250, bucket_rows=600):
        wait_for_port(first, 8786)
        with Client(f"{protocol}://{first}:8786", security=security) as client:
            client.wait_for_workers(3, timeout=180)
            assert worker_hosts(client) == set(hosts)
            for address, pid in hosts.items():
                assert listening(pid) == {address, "127.0.0.1"}

            frame = read_table(f"{url}/data", ReadOptions(storage_options=storage))
            with pytest.raises(StoreError, match="cannot see"):
                forest().fit(frame, "y")  # the hosts do not share our temporary folder

            remote = forest(work_dir=f"{url}/work", storage_options=storage).fit(frame, "y")
            assert_same_forest(local, remote)
            assert remote.oob_score_ == local.oob_score_
            remote.save(f"{url}/model", storage)
            saved = load(f"{url}/model", storage_options=storage)
            np.testing.assert_array_equal(saved.predict_proba(frame[list(X)]).compute(), expected)

            client.register_plugin(Cutter(third, cut_during))
            disturbed = forest(work_dir=f"{url}/work", storage_options=storage).fit(frame, "y")
            assert worker_hosts(client) == {first, second}
            assert_same_forest(local, disturbed)
            assert disturbed.oob_score_ == local.oob_score_


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, RECIPES / "ssh_cluster.py", "0.0.0.0", "127.0.0.1", "--interface=lo"],
        [RECIPES / "remote-python.sh", "true"],
    ],
    ids=["SSHCluster", "dask ssh"],
)
def test_a_recipe_refuses_to_listen_everywhere(command):
    environment = os.environ | {"SSH_CONNECTION": "127.0.0.1 50000 0.0.0.0 22"}
    refused = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert refused.returncode and "0.0.0.0 is not a private" in refused.stderr


def run_recipe(home, *command):
    """Run a recipe with a Python on the hosts that only leaves a mark. Return its status, errors and those marks."""
    python = home / "python"
    python.write_text(f"#!/bin/sh\ntouch {home}/started-$(hostname)\n")
    python.chmod(0o755)
    if command[0] == "ssh_cluster.py":
        command = [sys.executable, RECIPES / command[0], *command[1:], "--interface=eth0", f"--python={python}"]
    else:
        command = [RECIPES / command[0], *command[1:]]
    environment = os.environ | {"HOME": str(home), "REMOTE_PYTHON": str(python)}
    done = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True, timeout=180)
    return done.returncode, done.stderr, list(home.glob("started-*"))


@pytest.mark.parametrize(
    "command",
    [
        "ssh_cluster.py {good} {unknown} {changed}",
        "dask-ssh.sh {unknown} {good} --nthreads 1 {changed}",
        "dask-ssh.sh {good} {changed} --hostfile hostfile --ssh-username root",
        "dask-ssh.sh --hostfile=hostfile --scheduler {changed}",
    ],
)
def test_nothing_starts_if_a_host_key_is_unknown_or_has_changed(command, home, hosts):
    good, unknown, changed = hosts
    keys = {good: (home / ".ssh/id_ed25519.pub").read_text(), changed: make_key(home / "old")}
    (home / ".ssh/known_hosts").write_text("".join(f"{address} {key}" for address, key in keys.items()))
    (home / "hostfile").write_text(f"{good}\r\n{unknown}\r\n")
    status, errors, started = run_recipe(home, *command.format(good=good, unknown=unknown, changed=changed).split())
    assert status and not started and "Traceback" not in errors
    assert [f"The key of {each} is not in" in errors for each in hosts] == [False, True, True]


def test_host_keys_are_checked_on_the_port_that_is_given_and_may_be_hashed(home, hosts):
    good, changed, _ = hosts
    known, key = home / ".ssh/known_hosts", (home / ".ssh/id_ed25519.pub").read_text()
    known.write_text(f"[{good}]:{OTHER_PORT} {key}{changed} {key}[{changed}]:{OTHER_PORT} {make_key(home / 'old')}")
    subprocess.run(["ssh-keygen", "-H", "-f", known], check=True)
    status, errors, started = run_recipe(home, "dask-ssh.sh", good, changed, f"--ssh-port={OTHER_PORT}")
    assert status and not started
    assert [f"The key of {each} " in errors for each in hosts] == [False, True, False]


def test_nothing_starts_without_known_hosts_or_if_a_host_does_not_answer(home, hosts):
    first, *_ = hosts
    (home / ".ssh/known_hosts").unlink()
    status, errors, started = run_recipe(home, "dask-ssh.sh", first, "10.77.0.1")  # ours, which has no sshd
    assert status and not started
    assert f"The key of {first} is not in" in errors and "The key of 10.77.0.1 could not be checked" in errors


def test_the_wrapper_that_keeps_the_scheduler_private_cannot_be_displaced(home):
    status, errors, _ = run_recipe(home, "dask-ssh.sh", "10.77.0.1", "--remote-python=python")
    assert status and "Set REMOTE_PYTHON instead" in errors


@pytest.mark.parametrize(
    ("recipe", "stop"), [(ssh_cluster, signal.SIGTERM), (ssh_cluster, signal.SIGHUP), (dask_ssh, signal.SIGTERM)]
)
def test_a_recipe_that_is_stopped_frees_its_hosts(recipe, stop, home, hosts):
    first, second, _ = hosts
    command, environment, protocol, security = recipe(home, [first, second])
    with running(["env", "--default-signal", *command], environment | {"HOME": str(home)}) as process:
        wait_for_port(first, 8786)
        with Client(f"{protocol}://{first}:8786", security=security) as client:
            client.wait_for_workers(1, timeout=180)
        process.send_signal(stop)
        process.wait(180)

    def check():
        for pid in hosts.values():
            assert "127.0.0.1" not in listening(pid)  # where each Dask process has its dashboard

    eventually(check, AssertionError)
