"""Each SSH recipe starts a cluster on three hosts that share only S3, and it grows the local forest."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from dask.utils import key_split
from distributed import Client, Security, WorkerPlugin

from dask_frf import RandomForestClassifier, load
from dask_frf.files import ReadOptions, read_table
from dask_frf.runtime.store import StoreError
from tests.deploy.hosts import ROOT, host, listening, new_address, running, wait_for_port
from tests.forests import assert_same_forest, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
RECIPES = ROOT / "deploy" / "ssh"
PHASES = ["histograms", "deal", "branch", "out-of-bag"]
X, Y, _ = mixed_table(3000)


def forest(**parameters):
    return RandomForestClassifier(4, oob_score=True, random_state=0, **parameters)


@pytest.fixture
def home(tmp_path):
    """With a key, which the hosts use as their own too."""
    (tmp_path / ".ssh").mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / ".ssh/id_ed25519"], check=True)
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


@pytest.mark.parametrize(("recipe", "cut_during"), [(ssh_cluster, "branch"), (dask_ssh, "histograms")])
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
