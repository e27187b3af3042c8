"""Runs the keeper that a module has installed as a local process: its own zip file, under its own ServiceAccount."""

import base64
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.stand_in_ray.network import PORT_FILE
from tests.support.stand_in_ray.pod_exec import IMAGE
from tests.support.waiting import eventually

#: Like a Ray image, the keeper's Python is to offer urllib3 and nothing else of the project's dependencies.
_BARE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["yaml", "kubernetes", "websocket", "ansible"]))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


class RunningKeeper:
    def __init__(self, kube, folder, host):
        self.process = None
        self._kube = kube
        self._folder = folder
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.socket(family) as probe, socket.socket(family) as other:
            probe.bind((host.strip("[]"), 0))
            other.bind((host.strip("[]"), 0))
            self.address, self.api_port = f"{host}:{probe.getsockname()[1]}", other.getsockname()[1]

    def page(self, path):
        try:
            with urllib.request.urlopen(f"http://{self.address}{path}", timeout=5) as response:
                return response.read().decode()
        except OSError:
            return None

    def metric(self, name):
        lines = [line for line in self.page("/metrics").splitlines() if line.startswith(f"rayops_keeper_{name}")]
        return sum(int(line.rpartition(" ")[2]) for line in lines)

    def resident_megabytes(self):
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)], timeout=30)) * 1024 / 1e6

    def peak_megabytes(self):
        """Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def rotate_token(self, bound_to=None):
        """A token bound to an object stops working when that object is deleted."""
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": bound_to}} if bound_to else {}
        path = f"{self._kube.path('serviceaccounts')}/rayops-keeper/token"
        (self._folder / "next").write_text(self._kube.request("POST", path, {"spec": spec})["status"]["token"])
        (self._folder / "next").replace(self._folder / "token")


@contextmanager
def running_keeper(server, kube, folder: Path, python=sys.executable, host="127.0.0.1"):
    program = folder / "keeper.zip"
    program.write_bytes(base64.b64decode(kube.get("configmaps", "rayops-keeper")["binaryData"]["keeper.zip"]))
    shutil.copy(server.ca_file, folder / "ca.crt")
    (folder / "namespace").write_text(kube.namespace)
    keeper, url = RunningKeeper(kube, folder, host), urlsplit(server.url)
    keeper.rotate_token()
    container = kube.get("deployments", "rayops-keeper")["spec"]["template"]["spec"]["containers"][0]
    environment = {variable["name"]: variable["value"] for variable in container["env"]}
    environment |= {"KUBERNETES_SERVICE_HOST": url.hostname, "KUBERNETES_SERVICE_PORT": str(url.port)}
    environment |= {"PYTHONPATH": str(IMAGE), "STAND_IN_PORT_FILE": str(server.folder / PORT_FILE)}
    argv = [python, "-c", _BARE, program, "--credentials", folder, "--listen", keeper.address]
    certificate = kube.get("secrets", "rayops-keeper-api")
    # The first release's keeper, which has no such Secret, knows neither option.
    argv += ["--tls", folder / "tls", "--api-port", str(keeper.api_port)] if certificate else []
    for name, content in certificate["data"].items() if certificate else ():
        (folder / "tls").mkdir(exist_ok=True)
        (folder / "tls" / name).write_bytes(base64.b64decode(content))
    keeper.process = subprocess.Popen(argv, env=environment, cwd=folder)
    try:
        eventually(lambda: keeper.page("/readyz") or keeper.process.poll() is not None)
        assert keeper.process.poll() is None, "The keeper ended as it started"
        yield keeper
    finally:
        keeper.process.terminate()
        try:
            keeper.process.wait(timeout=30)
        finally:
            keeper.process.kill()


def event_reasons(kube):
    return {event["reason"] for event in kube.list("events") if event["source"].get("component") == "rayops-keeper"}


def claims(kube, resource="deployments"):
    """The owners of the keeper's object of that kind; None if there is no such object."""
    live = kube.get(resource, "rayops-keeper")
    return live and sorted(owner["name"] for owner in live["metadata"].get("ownerReferences", ()))
