"""Finds a cluster's Pods, and runs Ray programs in its head."""

import json
import textwrap
from typing import Any

from tests.sandbox.api import Object
from tests.support.kube import Kube

# Ray prints to standard output too.
RESULT_PREFIX = "driver result: "

# Ray's instance id is the Pod's name, even where the Pod has the node's host name.
_WHERE_A_TASK_RUNS = """
    import os

    @ray.remote
    def pod_name():
        return os.environ["RAY_CLOUD_INSTANCE_ID"]

    result = ray.get(pod_name.remote(), timeout=90)
"""


def cluster_pods(kube: Kube, cluster: str = "demo") -> list[Object]:
    return kube.list("pods", f"ray.io/cluster={cluster}")


def head_pod(kube: Kube, cluster: str = "demo") -> Object:
    (head,) = kube.list("pods", f"ray.io/cluster={cluster},ray.io/node-type=head")
    return head


def worker_pods(kube: Kube, cluster: str = "demo", group: str | None = None) -> list[Object]:
    """The workers of one group, or of all, that are not being deleted."""
    selector = f"ray.io/cluster={cluster},ray.io/node-type=worker" + (f",ray.io/group={group}" if group else "")
    return [pod for pod in kube.list("pods", selector) if "deletionTimestamp" not in pod["metadata"]]


def names(objects: list[Object]) -> list[str]:
    return sorted(obj["metadata"]["name"] for obj in objects)


def restarts(pod: Object) -> int:
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
    return sum(status["restartCount"] for status in statuses)


def exec_in_head(kube: Kube, *argv: str, cluster: str = "demo", timeout: float = 120) -> str:
    head = head_pod(kube, cluster)
    return kube.exec(head["metadata"]["name"], *argv, container=head["spec"]["containers"][0]["name"], timeout=timeout)


def run_driver(kube: Kube, script: str, cluster: str = "demo", timeout: float = 120, python: str = "python") -> Any:
    """Run Python in the head, with `ray` imported and connected. Returns what it assigns to `result`."""
    program = "\n".join(
        [
            "import json, ray",
            "ray.init(log_to_driver=False)",
            textwrap.dedent(script),
            f"print({RESULT_PREFIX!r} + json.dumps(result))",
        ]
    )
    output = exec_in_head(kube, python, "-c", program, cluster=cluster, timeout=timeout)
    (line,) = (line for line in output.splitlines() if line.startswith(RESULT_PREFIX))
    return json.loads(line.removeprefix(RESULT_PREFIX))


def pod_that_runs_a_task(kube: Kube, cluster: str = "demo") -> str:
    return str(run_driver(kube, _WHERE_A_TASK_RUNS, cluster))
