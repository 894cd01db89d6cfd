"""`make check-manifests`: a real API server admits the manifests under the restricted policy."""

import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tools.testbed.servers import find_free_port, wait_until

pytestmark = pytest.mark.integration

MANIFESTS = Path(__file__).parents[2] / "deploy" / "kubernetes"
DIRECTORIES = [path.parent for path in sorted(MANIFESTS.glob("**/kustomization.yaml"))]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    client_url, peer_url = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
    port, key = find_free_port(), directory / "key.pem"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True)
    (directory / "tokens").write_text("token,admin,1,system:masters\n")
    etcd = [
        *("etcd", f"--data-dir={directory}/etcd", f"--listen-peer-urls={peer_url}"),
        *(f"--listen-client-urls={client_url}", f"--advertise-client-urls={client_url}"),
    ]
    api_server = [
        *("kube-apiserver", f"--etcd-servers={client_url}", f"--cert-dir={directory}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *(f"--token-auth-file={directory}/tokens", "--service-account-issuer=burnish"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount"),
    ]

    def run_kubectl(*arguments, **options):
        connection = [f"--server=https://127.0.0.1:{port}", "--token=token", "-n", "burnish"]
        connection += [f"--certificate-authority={directory}/apiserver.crt"]
        connection += [f"--cache-dir={directory}/cache", "--kubeconfig=/dev/null"]
        command = ["kubectl", *connection, *arguments]
        return subprocess.run(command, capture_output=True, text=True, **options)

    with ExitStack() as stack:
        log = stack.enter_context((directory / "log").open("w"))
        for command in etcd, api_server:
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=log)).kill)
        wait_until(lambda: not run_kubectl("create", "namespace", "burnish").returncode, 120)
        policy = "pod-security.kubernetes.io/enforce=restricted"
        run_kubectl("label", "namespace", "burnish", policy, check=True)
        yield run_kubectl


def create_pod(kubectl, specification):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": specification}
    return kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(pod))


@pytest.mark.parametrize(
    "directory", [path for path in DIRECTORIES if path.name != "worker"], ids=lambda path: path.name
)
def test_manifests_and_their_pods_are_admitted(kubectl, directory):
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "-o", "json"]
    process = kubectl("apply", "-k", directory, *options)
    assert process.returncode == 0, process.stderr
    items = json.loads(process.stdout)["items"]
    pods = [item["spec"]["template"]["spec"] for item in items if item["kind"] == "Deployment"]
    assert {create_pod(kubectl, pod).stderr for pod in pods} == {""}


def test_policy_rejects_an_unrestricted_pod(kubectl):
    process = create_pod(kubectl, {"containers": [{"name": "a", "image": "a"}]})
    assert "violates PodSecurity" in process.stderr
