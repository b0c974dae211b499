"""No Kubernetes runs here. The manifests meet the operator's schemas, and their commands run as plain processes."""

import os
import re
import subprocess
import tarfile

import jsonschema
import pytest
import yaml
from dask.utils import parse_bytes

from dask_frf import RandomForestClassifier, load
from tests.deploy.hosts import ROOT, running, wait_for_port
from tests.forests import assert_same_forest, mixed_table

CRDS = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds"


def manifest(name):
    return yaml.safe_load((ROOT / "deploy" / "kubernetes" / f"{name}.yaml").read_text())


def closed(schema):
    """Kubernetes drops the fields that a schema does not name, so a misspelt one must be an error."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    is_closed = schema.get("type") == "object" and "properties" in schema
    return schema | {"additionalProperties": False} if is_closed else schema


def validate(resource):
    with tarfile.open(os.environ["OPERATOR_SDIST"]) as sdist:
        (member,) = (name for name in sdist.getnames() if name.endswith(f"{CRDS}/{resource['kind'].lower()}.yaml"))
        definition = yaml.safe_load(sdist.extractfile(member))["spec"]
    versions = {f"{definition['group']}/{each['name']}": each for each in definition["versions"]}
    schema = versions[resource["apiVersion"]]["schema"]["openAPIV3Schema"]
    jsonschema.Draft4Validator(closed(schema["properties"]["spec"])).validate(resource["spec"])


@pytest.mark.parametrize("name", ["cluster", "autoscaler", "job"])
def test_a_manifest_meets_the_operators_schema(name):
    resource = manifest(name)
    validate(resource)
    resource["spec"]["replicass"] = 1
    with pytest.raises(jsonschema.ValidationError, match="replicass"):
        validate(resource)


def test_pods_are_confined_and_services_are_private():
    cluster, job = manifest("cluster"), manifest("job")
    assert manifest("autoscaler")["spec"]["cluster"] == cluster["metadata"]["name"]
    for owner, spec in (cluster, cluster["spec"]), (job, job["spec"]["cluster"]["spec"]):
        service = spec["scheduler"]["service"]
        assert service["type"] == "ClusterIP"
        assert service["selector"]["dask.org/cluster-name"] == owner["metadata"]["name"]
        for pod in spec["scheduler"]["spec"], spec["worker"]["spec"], job["spec"]["job"]["spec"]:
            assert pod["securityContext"]["runAsNonRoot"]
            assert pod["containers"][0]["resources"]["limits"]["memory"]
        (worker,) = spec["worker"]["spec"]["containers"]
        (dask_limit,) = re.findall(r"--memory-limit=(\S+)", " ".join(worker["args"]))
        assert parse_bytes(dask_limit) < parse_bytes(worker["resources"]["limits"]["memory"])


def test_the_jobs_commands_run_as_written(credentials, storage, s3, objects, tmp_path):
    X, y, _ = mixed_table(300)
    s3.pipe_file("forests/train.parquet", X.assign(label=y).to_parquet())
    from_the_operator = {"DASK_SCHEDULER_ADDRESS": "tcp://127.0.0.1:8786", "DASK_WORKER_NAME": "train-worker"}
    variables = credentials | from_the_operator | {"POD_IP": "127.0.0.1"}

    def command(role):
        (container,) = role["spec"]["containers"]
        return [re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word) for word in container["args"]]

    job = manifest("job")["spec"]
    scheduler, worker = (command(job["cluster"]["spec"][role]) for role in ("scheduler", "worker"))
    with running(scheduler, variables), running(worker, variables):
        wait_for_port("127.0.0.1", 8786)
        subprocess.run(command(job["job"]), env=os.environ | variables, cwd=tmp_path, check=True)
    RandomForestClassifier(100, random_state=0).fit(X, y).save(tmp_path)
    assert_same_forest(load(tmp_path), load("s3://forests/model", storage_options=storage))
    assert not objects("forests/work")
