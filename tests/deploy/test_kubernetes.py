"""The manifests meet a real API server and the Dask operator. No pod can run, so the tests stand in for the nodes."""

import os
import re
import subprocess
from collections import Counter

import dask.dataframe as dd
import numpy as np
import pytest
import yaml
from dask.utils import parse_bytes
from distributed import Client

from dask_frf import RandomForestClassifier, load
from tests.deploy.control_plane import control_plane
from tests.deploy.hosts import ROOT, eventually, host, new_address, running, wait_for_port
from tests.forests import assert_same_forest, mixed_table

MANIFESTS = ROOT / "deploy" / "kubernetes"
CLUSTER_KINDS = "daskclusters,daskworkergroups,daskautoscalers,deployments,replicasets,services,pods"
SECRET = [{"secretRef": {"name": "dask-frf-storage"}}]
SCHEDULER_IP = new_address()
X, Y, _ = mixed_table(300)


def manifest(name):
    return yaml.safe_load((MANIFESTS / f"{name}.yaml").read_text())


@pytest.fixture(scope="module")
def kubectl(network, tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes"), {"forest-scheduler.dask-frf": SCHEDULER_IP}) as kubectl:
        apply(kubectl, "namespace")
        eventually(lambda: kubectl.get("serviceaccount", "default"))
        yield kubectl


@pytest.fixture
def empty_namespace(kubectl):
    kubectl("delete", "daskjobs,daskclusters", "--all")
    wait_until(lambda: what_is_left(kubectl), [])


def apply(kubectl, name):
    """A misspelt field is an error, and so is a warning."""
    kubectl("apply", "--validate=strict", "--warnings-as-errors", f"--filename={MANIFESTS / name}.yaml")


def wait_until(read, expected):
    def check():
        assert read() == expected

    eventually(check, (AssertionError, OSError))


def what_is_left(kubectl):
    return kubectl("get", CLUSTER_KINDS, "--output=name").split()


def job_status(kubectl):
    return kubectl.get("daskjob", "train").get("status", {}).get("jobStatus")


def role_of(pod):
    return pod["metadata"]["labels"]["dask.org/component"]


def wait_for_pods(kubectl, counts):
    """Return one pod of each role, once there are so many of each."""
    wait_until(lambda: Counter(map(role_of, kubectl.get("pods")["items"])), counts)
    return {role_of(pod): pod for pod in kubectl.get("pods")["items"]}


def start_job(kubectl):
    pods = wait_for_pods(kubectl, {"scheduler": 1, "worker": 4, "job-runner": 1})
    wait_until(lambda: job_status(kubectl), "ClusterCreated")
    kubectl.set_status("train-runner", phase="Running")
    wait_until(lambda: job_status(kubectl), "Running")
    return pods


def end_container(kubectl, pod, exit_code):
    """Give a pod the phase that a node would: it stays `Running` if its policy is to restart the container."""
    policy = pod["spec"]["restartPolicy"]
    if policy == "Always" or (policy == "OnFailure" and exit_code):
        phase = "Running"
    else:
        phase = "Failed" if exit_code else "Succeeded"
    kubectl.set_status(pod["metadata"]["name"], phase=phase)


def process_of(pod, ip, credentials, scheduler_ip):
    """Return the command and the environment that a node would give a pod's container."""
    (container,) = pod["spec"]["containers"]
    # Every process knows our S3 server, so that one without the secret fails there and tries no other.
    variables = {"AWS_ENDPOINT_URL": credentials["AWS_ENDPOINT_URL"]}
    if container.get("envFrom") == SECRET:
        variables |= credentials
    for variable in container["env"]:
        if "valueFrom" in variable:
            assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP"
        value = variable.get("value", ip)
        variables[variable["name"]] = re.sub(r"\w+-scheduler\.dask-frf\.svc\.cluster\.local", scheduler_ip, value)
    command = [re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word) for word in container["args"]]
    return command, variables


def assert_is_a_private_cluster(kubectl, name, pods):
    wait_until(lambda: kubectl("get", "services", "--output=name").split(), [f"service/{name}-scheduler"])
    service = kubectl.get("service", f"{name}-scheduler")["spec"]
    assert service["type"] == "ClusterIP"
    selected = {role for role, pod in pods.items() if service["selector"].items() <= pod["metadata"]["labels"].items()}
    assert selected == {"scheduler"}
    containers = {role: pod["spec"]["containers"][0] for role, pod in pods.items()}
    served = {port["name"]: port["containerPort"] for port in containers["scheduler"]["ports"]}
    assert {port["port"]: served[port["targetPort"]] for port in service["ports"]} == {8786: 8786, 8787: 8787}
    for role, pod in pods.items():
        assert ("dask-frf-storage" in str(pod)) == (role != "scheduler")
        assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["tmp"]  # and so no token for the API
        assert containers[role]["resources"]["limits"]["memory"]
    (dask_limit,) = re.findall(r"--memory-limit=(\S+)", " ".join(containers["worker"]["args"]))
    assert parse_bytes(dask_limit) < parse_bytes(containers["worker"]["resources"]["limits"]["memory"])


def test_the_server_refuses_a_misspelt_field_and_a_pod_that_is_not_confined(kubectl):
    job = manifest("job")
    job["spec"]["job"]["spec"]["restartPolicyy"] = "Never"
    with pytest.raises(OSError, match=r"unknown field.*restartPolicyy"):
        kubectl("create", "--validate=strict", "--dry-run=server", "--filename=-", resource=job)
    with pytest.raises(OSError, match='violates PodSecurity "restricted'):
        kubectl("run", "unconfined", "--image=dask-frf:0.1.0", "--dry-run=server")


@pytest.mark.usefixtures("empty_namespace")
def test_a_job_frees_its_cluster_when_it_fails_and_when_its_next_run_succeeds(kubectl):
    apply(kubectl, "job")
    pods = start_job(kubectl)
    end_container(kubectl, pods["job-runner"], exit_code=1)
    wait_until(lambda: what_is_left(kubectl), ["pod/train-runner"])  # which keeps the log
    wait_until(lambda: job_status(kubectl), "Failed")

    kubectl("replace", "--force", "--cascade=foreground", f"--filename={MANIFESTS}/job.yaml")
    pods = start_job(kubectl)
    assert_is_a_private_cluster(kubectl, "train", pods)
    assert pods["job-runner"]["spec"]["activeDeadlineSeconds"]
    end_container(kubectl, pods["job-runner"], exit_code=0)
    wait_until(lambda: what_is_left(kubectl), ["pod/train-runner"])
    wait_until(lambda: job_status(kubectl), "Successful")


@pytest.mark.usefixtures("empty_namespace")
def test_the_jobs_command_waits_for_its_cluster_and_trains(kubectl, credentials, storage, s3, objects, tmp_path):
    apply(kubectl, "job")
    pods = wait_for_pods(kubectl, {"scheduler": 1, "worker": 4, "job-runner": 1})
    processes = {role: process_of(pod, "127.0.0.1", credentials, "127.0.0.1") for role, pod in pods.items()}
    command, variables = processes["job-runner"]
    assert "--wait-for-workers=4" in command
    command[command.index("--wait-for-workers=4")] = "--wait-for-workers=1"  # one worker stands in for the four
    s3.pipe_file("forests/train.parquet", X.assign(label=Y).to_parquet())

    with running(command, variables, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as job:
        assert any(line.startswith("Waiting") for line in job.stderr)
        with running(*processes["scheduler"]), running(*processes["worker"]):
            log = job.stderr.read()
            assert job.wait() == 0, log
    RandomForestClassifier(100, random_state=0).fit(X, Y).save(tmp_path)
    assert_same_forest(load(tmp_path), load("s3://forests/model", storage_options=storage))
    assert not objects("forests/work")


@pytest.mark.usefixtures("empty_namespace")
def test_a_standing_cluster_scales_serves_a_client_and_is_freed(
    kubectl, credentials, s3, url, planned, monkeypatch, tmp_path
):
    apply(kubectl, "cluster")
    pods = wait_for_pods(kubectl, {"scheduler": 1, "worker": 4})
    assert_is_a_private_cluster(kubectl, "forest", pods)
    command, variables = process_of(pods["scheduler"], SCHEDULER_IP, credentials, SCHEDULER_IP)
    scheduler = ["env", *(f"{name}={value}" for name, value in variables.items()), *command]
    worker = process_of(pods["worker"], "10.77.0.1", credentials, SCHEDULER_IP)

    with host(SCHEDULER_IP, scheduler, tmp_path), running(*worker):
        wait_for_port(SCHEDULER_IP, 8786)
        apply(kubectl, "autoscaler")
        kubectl("patch", "daskautoscaler", "forest", "--type=merge", '--patch={"spec": {"minimum": 5}}')
        ready = [{"type": each, "status": "True"} for each in ("Ready", "ContainersReady")]
        kubectl.set_status(pods["scheduler"]["metadata"]["name"], phase="Running", conditions=ready)
        wait_for_pods(kubectl, {"scheduler": 1, "worker": 5})

        for start in 0, 150:
            s3.pipe_file(f"{url}/data/{start}.parquet", X.assign(y=Y)[start : start + 150].to_parquet())
        local = RandomForestClassifier(3, random_state=0).fit(X, Y)
        expected = local.predict_proba(X)
        for name, value in credentials.items():
            monkeypatch.setenv(name, value)
        with Client(f"tcp://{SCHEDULER_IP}:8786") as client, planned():
            assert "AWS_SECRET_ACCESS_KEY" not in client.run_on_scheduler(lambda: dict(os.environ))
            frame = dd.read_parquet(f"{url}/data")
            remote = RandomForestClassifier(3, random_state=0, work_dir=f"{url}/work").fit(frame, "y")
            assert_same_forest(local, remote)
            remote.save(f"{url}/model")
            np.testing.assert_array_equal(load(f"{url}/model").predict_proba(frame[list(X)]).compute(), expected)

    kubectl("delete", f"--filename={MANIFESTS}/cluster.yaml")
    wait_until(lambda: what_is_left(kubectl), [])
