"""A Kubernetes control plane with the Dask operator. It has no nodes, so its pods are admitted but never run."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from tests.deploy.hosts import eventually, host, new_address, wait_for_port

TOKEN = "dummy-token-7a3d"
CONTROLLERS = "deployment,replicaset,garbagecollector,serviceaccount"


class Kubectl:
    """Runs kubectl against our API server, in the namespace of the manifests."""

    def __init__(self, folder):
        self.flags = [f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/cache", "--namespace=dask-frf"]

    def __call__(self, *words, resource=None):
        text = json.dumps(resource) if resource else ""
        done = subprocess.run(["kubectl", *self.flags, *words], input=text, capture_output=True, text=True)
        if done.returncode:
            raise OSError(done.stderr)
        return done.stdout

    def get(self, kinds, *words):
        return json.loads(self("get", kinds, *words, "--output=json"))

    def set_status(self, pod, **status):
        """Report on a pod as its node would."""
        self("patch", "pod", pod, "--subresource=status", "--type=merge", f"--patch={json.dumps({'status': status})}")


def _write_credentials(folder, address):
    """One key serves for TLS and for signing, and one administrator's token for every client."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=kubernetes -keyout api.key -out api.crt"
    subprocess.run([*request.split(), "-addext", f"subjectAltName=IP:{address}"], cwd=folder, check=True)
    (folder / "tokens.csv").write_text(f"{TOKEN},tests,tests,system:masters\n")
    server = {"server": f"https://{address}:6443", "certificate-authority": f"{folder}/api.crt"}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "tests", "cluster": server}],
        "users": [{"name": "tests", "user": {"token": TOKEN}}],
        "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
        "current-context": "tests",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))


def _etcd(address):
    url = f"http://{address}:2379"
    return ["etcd", "--data-dir=/tmp/etcd", f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]


def _api_server(address, etcd_address, folder):
    return [
        "kube-apiserver",
        f"--bind-address={address}",
        f"--advertise-address={address}",
        f"--etcd-servers=http://{etcd_address}:2379",
        f"--tls-cert-file={folder}/api.crt",
        f"--tls-private-key-file={folder}/api.key",
        f"--token-auth-file={folder}/tokens.csv",
        f"--service-account-key-file={folder}/api.key",
        f"--service-account-signing-key-file={folder}/api.key",
        f"--service-account-issuer=https://{address}:6443",
        "--service-cluster-ip-range=10.78.0.0/24",
        "--authorization-mode=RBAC",
    ]


def _controllers(folder):
    flags = [f"--kubeconfig={folder}/kubeconfig", f"--controllers={CONTROLLERS}"]
    return ["kube-controller-manager", *flags, "--leader-elect=false", "--secure-port=0"]


def _operator(venv, folder):
    """No DNS runs here, so the operator's /etc/hosts is ours."""
    with_hosts = ["sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', folder / "hosts"]
    kopf = [venv / "bin/kopf", "run", "--module=dask_kubernetes.operator.controller", "--all-namespaces"]
    return [*with_hosts, "env", f"KUBECONFIG={folder}/kubeconfig", *kopf]


@contextmanager
def control_plane(folder, services):
    """Yield a `Kubectl`. `services` gives the operator the address of each service's name."""
    venv = Path(os.environ["OPERATOR_VENV"])
    (definitions,) = venv.glob("lib/*/site-packages/dask_kubernetes/operator/deployment/helm/*/crds")
    etcd_address, api_address = new_address(), new_address()
    _write_credentials(folder, api_address)
    names = services | {"localhost": "127.0.0.1"}
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))
    kubectl = Kubectl(folder)
    with ExitStack() as stack:
        stack.enter_context(host(etcd_address, _etcd(etcd_address), folder))
        wait_for_port(etcd_address, 2379)
        stack.enter_context(host(api_address, _api_server(api_address, etcd_address, folder), folder))
        wait_for_port(api_address, 6443)
        eventually(lambda: kubectl("get", "--raw=/readyz"))
        # The definitions come first, because the garbage collector looks for new kinds only twice a minute.
        kubectl("create", f"--filename={definitions}")
        eventually(lambda: kubectl.get("daskjobs,daskclusters,daskworkergroups,daskautoscalers"))
        stack.enter_context(host(new_address(), _controllers(folder), folder))
        stack.enter_context(host(new_address(), _operator(venv, folder), folder))
        yield kubectl
