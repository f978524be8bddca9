"""A real Kubernetes API server and etcd. There is no node or container: support/kubelet.py runs the pods."""

import json
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest

from demo.sandbox import free_port

from .harness import HERE, Airflow

pytestmark = pytest.mark.skipif(
    not (shutil.which("kube-apiserver") and shutil.which("etcd")), reason="kube-apiserver and etcd are not installed"
)


def start_control_plane(airflow: Airflow, kubeconfig: Path):
    client, peer, api = (f"127.0.0.1:{free_port()}" for _ in range(3))
    urls = [f"--{kind}-urls=http://{client}" for kind in ("listen-client", "advertise-client")]
    urls += [f"--{kind}-urls=http://{peer}" for kind in ("listen-peer", "initial-advertise-peer")]
    airflow.start("etcd", ["etcd", *urls, f"--initial-cluster=default=http://{peer}"])
    token = secrets.token_hex(16)
    (airflow.home / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", airflow.home / "accounts.key"], check=True, capture_output=True)
    options = {
        "etcd-servers": f"http://{client}",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": api.split(":")[1],
        "endpoint-reconciler-type": "none",
        "cert-dir": "certificates",
        "token-auth-file": "tokens.csv",
        "service-account-key-file": "accounts.key",
        "service-account-signing-key-file": "accounts.key",
        "service-account-issuer": f"https://{api}",
        "disable-admission-plugins": "ServiceAccount",
    }
    airflow.start("kube-apiserver", ["kube-apiserver", *(f"--{name}={value}" for name, value in options.items())])
    cluster = {"server": f"https://{api}", "certificate-authority": str(airflow.home / "certificates/apiserver.crt")}
    config = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    kubeconfig.write_text(json.dumps(config))
    airflow.wait_for("Kubernetes", lambda: "all system priority classes are created" in airflow.log("kube-apiserver"))


def test_pods_are_created_in_our_order(tmp_path):
    kubeconfig, template = tmp_path / "kubeconfig", tmp_path / "pod.yaml"
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "task"}}
    template.write_text(json.dumps(pod | {"spec": {"containers": [{"name": "base", "image": "unused"}]}}))
    settings = {
        "kubernetes_executor.in_cluster": "False",
        "kubernetes_executor.config_file": str(kubeconfig),
        "kubernetes_executor.pod_template_file": str(template),
    }
    with Airflow(tmp_path, ["ordering"], {"one": 1}, settings=settings) as airflow:
        start_control_plane(airflow, kubeconfig)
        airflow.start("kubelet", ["python", str(HERE / "support" / "kubelet.py"), str(kubeconfig)])
        airflow.start_scheduler("airflow_etlsched.KubernetesExecutor")
        airflow.hold("one")
        airflow.enqueue("long")
        airflow.enqueue("short")
        airflow.open("one")
        airflow.finish("long", "short")
        assert [(line[0], line[-1]) for line in airflow.executions()] == [
            (dag_id, "pod") for dag_id in ("hold_one", "short", "long", "long")
        ]
        airflow.assert_never_fell_back()
