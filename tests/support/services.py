"""The example RayService, shrunk for tests, and reading what a run made of it."""

import copy
import json

import yaml

from tests.support.manifests import OBJECT_STORE_BYTES
from tests.support.playbooks import PROJECT_ROOT
from tests.support.waiting import eventually

_NO_REAL_IMAGE = "rayproject/ray:test"
# It takes turns between a new connection and one that is kept alive.
CLIENT = """
import http.client, itertools, time
connections = [http.client.HTTPConnection("greeter-serve-svc", 8000, timeout=20) for _ in range(2)]
for connection in itertools.cycle(connections):
    try:
        connection.request("GET", "/")
        answer = connection.getresponse()
        print(*["FAILED", answer.status] * (answer.status != 200), answer.read().decode(), flush=True)
    except Exception as error:
        print("FAILED", repr(error), flush=True)
        connection.close()
    connections[0].close()
    time.sleep(0.1)
"""


def example_service(image=_NO_REAL_IMAGE, **spec_fields):
    """The ConfigMap with the code, and the RayService `greeter` with its Serve config as a mapping."""
    code, service = yaml.safe_load_all((PROJECT_ROOT / "examples" / "rayservice.yaml").read_text())
    service = json.loads(json.dumps(service))  # Parts with the YAML aliases.
    spec = service["spec"]
    spec.update({"serveConfigV2": yaml.safe_load(spec["serveConfigV2"]), **spec_fields})
    for group in (spec["rayClusterConfig"]["headGroupSpec"], *spec["rayClusterConfig"]["workerGroupSpecs"]):
        group.setdefault("rayStartParams", {"num-cpus": "1"})["object-store-memory"] = str(OBJECT_STORE_BYTES)
        pod = group["template"]["spec"]
        pod["terminationGracePeriodSeconds"] = 2
        pod["containers"][0].update(image=image, resources={"requests": {"cpu": "50m", "memory": "256Mi"}})
    if image == _NO_REAL_IMAGE:
        # The stand-in's counters have no lag.
        head = spec["rayClusterConfig"]["headGroupSpec"]["template"]["spec"]["containers"][0]
        head["env"].append({"name": "RAY_metrics_report_interval_ms", "value": "100"})
    return code, service


def edited(service, edits):
    """A copy with values set by dotted paths under `spec`."""
    service = copy.deepcopy(service)
    for path, value in edits.items():
        *parents, last = path.split(".")
        node = service["spec"]
        for key in parents:
            node = node[int(key)] if isinstance(node, list) else node.setdefault(key, {})
        if isinstance(node, list):
            node[int(last) : int(last) + 1] = [value]
        else:
            node[last] = value
    return service


def stored_service(kube, key):
    """One entry of the record."""
    return json.loads(kube.get("configmaps", "greeter-rayservice")["data"][key])


def cluster_names(kube):
    records = kube.list("configmaps", "rayops.k8s/record=raycluster")
    return {record["metadata"]["name"].removesuffix("-raycluster") for record in records}


def selected_cluster(kube, service="greeter-serve-svc"):
    return kube.get("services", service)["spec"]["selector"]["ray.io/cluster"]


def start_client(kube, image, script=CLIENT):
    container = {"name": "client", "image": image, "command": ["python", "-c", script]}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec})
    eventually(lambda: kube.get("pods", "client")["status"]["phase"] == "Running")


def await_answer(kube, start):
    seen = len(kube.logs("client").splitlines())
    eventually(lambda: any(line.startswith(start) for line in kube.logs("client").splitlines()[seen:]))
