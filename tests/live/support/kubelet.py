"""Stands in for a node: runs each pod's command as a local process, and reports its phase to the API server."""

import subprocess
import sys
import time

from kubernetes import client, config

config.load_kube_config(sys.argv[1])
api, processes = client.CoreV1Api(), {}
while True:
    for pod in api.list_namespaced_pod("default").items:
        name, container = pod.metadata.name, pod.spec.containers[0]
        if name not in processes:
            arguments = [*(container.command or []), *container.args]
            processes[name] = subprocess.Popen(["env", "WORKER=pod", *arguments])
        phase = {None: "Running", 0: "Succeeded"}.get(processes[name].poll(), "Failed")
        if phase != pod.status.phase:
            api.patch_namespaced_pod_status(name, "default", {"status": {"phase": phase}})
    time.sleep(0.3)
