"""A private network with an S3 server on it."""

import json
import os
import shutil
import sys
import uuid

import pytest
import s3fs

from tests.deploy.hosts import eventually, host, make_bridge, new_address, wait_for_port

KEY, SECRET, PORT = "dummy-key-5f1c", "dummy-secret-9e2b", 8333


@pytest.fixture(scope="session", autouse=True)
def network():
    """With none of the user's own credentials or proxies."""
    make_bridge()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "FSSPEC_", "KUBE", "SSH_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
        yield


def _seaweedfs(address, settings):
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (settings / "s3.json").write_text(json.dumps({"identities": [identity]}))
    return [
        *("weed", "server", "-dir=/tmp", f"-ip={address}", f"-ip.bind={address}", "-master.telemetry=false"),
        *(
            "-master.volumeSizeLimitMB=64",
            "-volume.max=200",
            "-s3",
            f"-s3.port={PORT}",
            f"-s3.config={settings}/s3.json",
        ),
    ]


@pytest.fixture(scope="session")
def storage(network, tmp_path_factory):
    """The `storage_options` of a server with one bucket, `forests`."""
    address, settings = new_address(), tmp_path_factory.mktemp("s3")
    moto = [sys.executable, "-m", "moto.server", "--host", address, "--port", str(PORT)]
    options = {"key": KEY, "secret": SECRET, "endpoint_url": f"http://{address}:{PORT}"}
    with host(address, _seaweedfs(address, settings) if shutil.which("weed") else moto, settings):
        wait_for_port(address, PORT)
        fs = s3fs.S3FileSystem(**options, skip_instance_cache=True)
        eventually(lambda: fs.makedirs("forests", exist_ok=True))
        eventually(lambda: fs.pipe_file("forests/ready", b"yes" * 1000))
        yield options


@pytest.fixture
def s3(storage):
    """Another user of the server, who remembers nothing."""
    return s3fs.S3FileSystem(**storage, use_listings_cache=False)


@pytest.fixture
def objects(s3):
    """`objects(url)` lists those under it. Some servers also list empty folders for a while."""
    return lambda url: [path for path, entry in s3.find(url, detail=True).items() if entry["type"] == "file"]


@pytest.fixture
def url():
    return f"s3://forests/{uuid.uuid4().hex}"


@pytest.fixture
def credentials(storage):
    """The same options, as a process's environment."""
    names = {"key": "AWS_ACCESS_KEY_ID", "secret": "AWS_SECRET_ACCESS_KEY", "endpoint_url": "AWS_ENDPOINT_URL"}
    return {names[option]: value for option, value in storage.items()}
