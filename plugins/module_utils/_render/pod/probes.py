"""Liveness and readiness probes for the Ray container."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.version import ray_release
from ..ports import dashboard_port, gcs_port, listening_port, serve_port
from .command import beside_ray

_TIMINGS = {
    "livenessProbe": {"initialDelaySeconds": 30, "periodSeconds": 5, "failureThreshold": 120},
    # Asking every second makes a Pod Ready seconds sooner; the threshold keeps KubeRay's 50 s of tolerance.
    "readinessProbe": {"periodSeconds": 1, "failureThreshold": 50},
}
_GET_SECONDS = 2
_HEALTH_CHECK_SECONDS = 15
_SERVE_SECONDS = 10
# In bash alone: a slim image has no wget, and wget would send even a request for localhost to `http_proxy`.
# Ray 2.34's dashboard answers 500 to a request with no User-Agent.
_GET = r"""get() {
  local answer
  {
    printf 'GET /%s HTTP/1.0\r\nHost: localhost\r\nUser-Agent: probe\r\n\r\n' "$2" >&3
    read -r -d '' -t "$3" answer <&3
  } 3<>"/dev/tcp/localhost/$1"
  answer=${answer%%$'\r'*}
  [[ $answer == HTTP/1.?' 200'* ]] && return
  echo "GET /$2 on port $1: ${answer:-no answer}"
  return 1
}
"""


def injected_probes(spec: ClusterSpec, group: GroupSpec) -> list[str]:
    return [kind for kind in _TIMINGS if spec.settings.inject_probes and not group.ray_container.get(kind)]


def has_health_endpoint(spec: ClusterSpec) -> bool:
    """From Ray 2.53, one endpoint of the agent checks the raylet and, on the head, GCS."""
    return (ray_release(spec.ray_version) or (0, 0)) >= (2, 53)


def add_probes(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    for kind in injected_probes(spec, group):
        pod_spec["containers"][0][kind] = {
            **_TIMINGS[kind],
            "successThreshold": 1,
            "timeoutSeconds": 5 if group.is_head else 2,
            **_check(spec, group, kind),
        }


def _check(spec: ClusterSpec, group: GroupSpec, kind: str) -> Json:
    agent_port = listening_port(group, "dashboard-agent-listen-port")
    raylet = _get(agent_port, "api/local_raylet_healthz")
    if spec.serves and not (group.is_head or spec.settings.head_only_proxy) and kind == "readinessProbe":
        # A proxy that is draining, or has no replica beside it, must leave the serve Service at once.
        proxy = _get(serve_port(group), "-/healthz", _SERVE_SECONDS)
        timings = {"periodSeconds": 2, "failureThreshold": 1, "timeoutSeconds": _GET_SECONDS + _SERVE_SECONDS + 1}
        return {**_exec(f"{raylet} && {proxy}"), **timings}
    if has_health_endpoint(spec):
        return {"httpGet": {"path": "/api/healthz", "port": agent_port}}
    if not group.is_head:
        return _exec(raylet)
    if group.start_params.get("include-dashboard", "").strip("'\"").lower() != "false":
        return _exec(f"{raylet} && {_get(dashboard_port(spec), 'api/gcs_healthz')}")
    # With no dashboard to ask, go to GCS itself. Ray's check starts Python, too costly for every second.
    if kind == "readinessProbe":
        return _exec(f"{raylet} && : </dev/tcp/127.0.0.1/{gcs_port(spec)}")
    check = beside_ray(spec, group, f"{_GET}{raylet} && ray health-check --address 127.0.0.1:{gcs_port(spec)}")
    return {"exec": {"command": [*check["command"], *check["args"]]}, "timeoutSeconds": _HEALTH_CHECK_SECONDS}


def _get(port: int, path: str, seconds: int = _GET_SECONDS) -> str:
    return f"get {port} {path} {seconds}"


def _exec(script: str) -> Json:
    return {"exec": {"command": ["bash", "-c", _GET + script]}}
