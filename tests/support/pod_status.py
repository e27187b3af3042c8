"""Pod statuses as a kubelet writes them. The first container is the one that each builder is about."""

import hashlib
from datetime import UTC, datetime

from tests.sandbox.api import Object


def ready(pod: Object) -> Object:
    return _status(pod, "Running", _all_running(pod))


def unready(pod: Object) -> Object:
    return _status(pod, "Running", _first_changed(pod, ready=False))


def waiting(pod: Object, reason: str, message: str = "") -> Object:
    state = {"waiting": {"reason": reason, "message": message}}
    if reason == "CrashLoopBackOff":
        crashes = {"restartCount": 3, "lastState": _ended(pod, 1, "Error")}
        return _status(pod, "Running", _first_changed(pod, ready=False, started=False, state=state, **crashes))
    return _status(pod, "Pending", _first_changed(pod, ready=False, started=False, state=state))


def failed(pod: Object, reason: str = "Evicted") -> Object:
    ended = {"ready": False, "started": False, "state": _ended(pod, 137, "Error")}
    return {**_status(pod, "Failed", [{**container, **ended} for container in _all_running(pod)]), "reason": reason}


def terminated(pod: Object, exit_code: int = 1, reason: str = "Error") -> Object:
    """The first container has ended and any others run on."""
    containers = _first_changed(pod, ready=False, started=False, state=_ended(pod, exit_code, reason))
    policy = pod["spec"].get("restartPolicy", "Always")
    restarts = policy == "Always" or (policy == "OnFailure" and exit_code != 0)
    final_phase = "Failed" if exit_code else "Succeeded"
    return _status(pod, "Running" if restarts or len(containers) > 1 else final_phase, containers)


def restarted(pod: Object, exit_code: int = 1, reason: str = "Error") -> Object:
    """The first container has ended once more, and runs again."""
    again = {"restartCount": pod["status"]["containerStatuses"][0]["restartCount"] + 1}
    again |= {"state": {"running": {"startedAt": _now()}}, "lastState": _ended(pod, exit_code, reason)}
    return _status(pod, "Running", _first_changed(pod, **again))


def sidecar_ended(pod: Object, exit_code: int = 1) -> Object:
    """The second container has ended, and the others run on."""
    ray, sidecar, *others = _all_running(pod)
    state = _ended(pod, exit_code, "Error" if exit_code else "Completed")
    return _status(pod, "Running", [ray, {**sidecar, "ready": False, "started": False, "state": state}, *others])


def unschedulable(_pod: Object) -> Object:
    reason = {"reason": "Unschedulable", "message": "0/1 nodes are available: 1 Insufficient cpu."}
    return {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", **reason}]}


def stopped(pod: Object, exit_code: int) -> Object:
    """All containers have ended for good, as after a deletion. Conditions that others have set stay."""
    state = _ended(pod, exit_code, "Error" if exit_code else "Completed")
    containers = [{**container, "ready": False, "started": False, "state": state} for container in _all_running(pod)]
    status = _status(pod, "Failed" if exit_code else "Succeeded", containers)
    own = {condition["type"] for condition in status["conditions"]}
    status["conditions"] += [item for item in pod["status"].get("conditions", ()) if item["type"] not in own]
    return status


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _started_at(pod: Object) -> str:
    return pod.get("status", {}).get("startTime") or _now()


def _ended(pod: Object, exit_code: int, reason: str) -> Object:
    times = {"startedAt": _started_at(pod), "finishedAt": _now()}
    return {"terminated": {"exitCode": exit_code, "reason": reason, **times}}


def _running(pod: Object, container: Object) -> Object:
    return {
        "name": container["name"],
        "image": container.get("image", ""),
        "imageID": "",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": _started_at(pod)}},
    }


def _all_running(pod: Object) -> list[Object]:
    return [_running(pod, container) for container in pod["spec"]["containers"]]


def _first_changed(pod: Object, **changes: object) -> list[Object]:
    first, *others = _all_running(pod)
    return [{**first, **changes}, *others]


def _initialized(pod: Object, container: Object) -> Object:
    is_sidecar = container.get("restartPolicy") == "Always"
    return _running(pod, container) | ({} if is_sidecar else {"started": False, "state": _ended(pod, 0, "Completed")})


def _address(pod: Object) -> str:
    """On loopback, and the same each time for one Pod."""
    a, b, c = hashlib.sha256(pod["metadata"]["name"].encode()).digest()[:3]
    return f"127.{1 + a % 254}.{b}.{1 + c % 254}"


def _status(pod: Object, phase: str, containers: list[Object]) -> Object:
    conditions = [{"type": name, "status": "True"} for name in ("PodScheduled", "Initialized")]
    readiness = {"status": "True"}
    if names := " ".join(container["name"] for container in containers if not container["ready"]):
        message = f"containers with unready status: [{names}]"
        readiness = {"status": "False", "reason": "ContainersNotReady", "message": message}
    conditions += [{"type": name, **readiness} for name in ("ContainersReady", "Ready")]
    return {
        "phase": phase,
        "conditions": [{**condition, "lastTransitionTime": _now()} for condition in conditions],
        "hostIP": "127.0.0.1",
        "podIP": _address(pod),
        "podIPs": [{"ip": _address(pod)}],
        "startTime": _started_at(pod),
        "initContainerStatuses": [_initialized(pod, container) for container in pod["spec"].get("initContainers", [])],
        "containerStatuses": containers,
    }
