"""The preStop hook by which a worker that is told to end drains itself. It is no part of a revision."""

from __future__ import annotations

import re
import shlex

from ..._common.objects import Json
from ..._manifest.raycluster.images import tagged_version
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.user_command import owns_command
from ..._manifest.version import ray_release
from ..labels import SELF_DRAIN
from ..ray_actors import CONNECTION_SECONDS, FIRST_RAY_THAT_MOVES_REPLICAS, LEFT_BY_LIBRARIES, LIMIT_CONNECTIONS
from .containers import default_variables, literals

_GRACE = "terminationGracePeriodSeconds"
#: As long as the cluster-autoscaler waits for a Pod, and less than EKS and GKE wait in an upgrade.
_GENEROUS_GRACE = 600
#: Where Serve moves no replica, a longer wait would only hold up the drain.
_GRACE_OF_OLDER_SERVE = 60
_KUBERNETES_GRACE = 30
#: Ray gets the end of the grace period to stop in. The command that drains takes about as long to start.
_MARGIN = 5
#: The hook waits that long before it starts Python, and the kubelet adds two seconds for SIGTERM.
_JUST_TO_STOP = 1
#: For how many looks, 0.3 s apart, GCS may be away: with fault tolerance, until a new head runs.
_GCS_LOOKS, _FAULT_TOLERANT_GCS_LOOKS = 3, 400
_STOPS_RAY = re.compile(r"\bray\s+stop\b")

# A raylet that drains ends once it has no work. Its connection to GCS is looked up, not tried, so that a drain which
# also takes DNS away is not mistaken for the end of the cluster. The brackets keep grep from finding this very script.
_WAIT = r"""
drain() {
  for file in $(grep -ls -e '--python_worker_command[=]' /proc/[0-9]*/cmdline); do
    [ "${file%/*}/root" -ef / ] && raylet=$file
  done
  [[ $raylet ]] || return
  while read -r -d '' word; do
    case $word in
      --gcs-address=*) gcs=${word#*=} ;;
      --node_id=*) node=${word#*=} ;;
      --python_worker_command[=]*) python=${word#*=} ;;
    esac
  done <"$raylet"
  (
    sleep 1.2
    set -- "${python%% *}" -c "$program" "$gcs" "$node" $((seconds - 1))
    while IFS= read -r -d '' variable; do export "$variable"; done <"${raylet%/*}/environ"
    exec "$@"
  ) </dev/null >/dev/null 2>&1 &
  printf -v connection ':%04X 01 ' "${gcs##*:}"
  misses=0
  while ((SECONDS < seconds + 2 && misses < patience)) && read -r -d '' _ <"$raylet"; do
    grep -qs "$connection" /proc/net/tcp /proc/net/tcp6 && misses=0 || ((++misses))
    sleep 0.3
  done 2>/dev/null
}
"""
_DRAIN = """
import sys, time
address, node, seconds = sys.argv[1:]
deadline = time.time() + int(seconds)
import ray
from ray.scripts.scripts import drain_node
while True:
    try:
        drain_node.main(["--address", address, "--node-id", node, "--reason", "DRAIN_NODE_REASON_PREEMPTION",
                         "--reason-message", "its Pod is ending", "--deadline-remaining-seconds",
                         str(max(int(deadline - time.time()), 0))], standalone_mode=False)
        break
    except Exception:
        time.sleep(1)
time.sleep(2)
from ray.util.state import list_actors
here = [("state", "=", "ALIVE"), ("node_id", "=", node)]
for actor in list_actors(address, here, limit=10000, raise_on_missing_output=False):
    is_proxy = limit and actor.ray_namespace == "serve" and "SERVE_PROXY_ACTOR" in actor.name
    if is_proxy or (actor.ray_namespace, actor.name) in leftovers:
        ray.init(address=address, log_to_driver=False, ignore_reinit_error=True)
        handle = ray.get_actor(actor.name, actor.ray_namespace)
        ray.get(handle.__ray_call__.remote(limit, connection_seconds)) if is_proxy else ray.kill(handle)
"""


def drains_itself(group: GroupSpec) -> bool:
    """A container has one preStop hook, and only a command can be combined with ours."""
    own = _own_hook(group)
    has_time = group.pod_spec.get(_GRACE, _GENEROUS_GRACE) >= 2 * _MARGIN
    return not group.is_head and has_time and (not own or "exec" in own)


def add_self_drain(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    if not drains_itself(group):
        return
    release = ray_release(tagged_version(group))
    keeps_replicas = spec.serves and release and release < FIRST_RAY_THAT_MOVES_REPLICAS
    grace = pod_spec.setdefault(_GRACE, _GRACE_OF_OLDER_SERVE if keeps_replicas else _GENEROUS_GRACE)
    own = _own_hook(group).get("exec", {}).get("command", [])
    patience = _FAULT_TOLERANT_GCS_LOOKS if spec.fault_tolerant else _GCS_LOOKS
    script = f"seconds={grace - _MARGIN} patience={patience} program={shlex.quote(_program(spec))}{_WAIT}{_calls(own)}"
    ray = pod_spec["containers"][0]
    ray.setdefault("lifecycle", {})["preStop"] = {"exec": {"command": ["bash", "-c", script, "drain", *own]}}
    for probe in filter(None, map(ray.get, ("livenessProbe", "startupProbe"))):
        # A raylet that hangs would keep the hook waiting.
        probe.setdefault(_GRACE, min(grace, _KUBERNETES_GRACE))
    # From 2.58 Ray would drain again on SIGTERM, and wait for a GCS that may have gone meanwhile.
    default_variables(ray, literals({"RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0"}))


def self_drain_note(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    """The grace period for our own removals, which have drained already, or are meant to end the work."""
    if not drains_itself(group):
        return {}
    has_sidecars = pod_spec["containers"][1:] or any(
        "restartPolicy" in one for one in pod_spec.get("initContainers", ())
    )
    has_more_to_do = has_sidecars or _own_hook(group) or owns_command(spec, group)
    return {SELF_DRAIN: str(group.pod_spec.get(_GRACE, _KUBERNETES_GRACE) if has_more_to_do else _JUST_TO_STOP)}


def _own_hook(group: GroupSpec) -> Json:
    return group.ray_container.get("lifecycle", {}).get("preStop") or {}


def _program(spec: ClusterSpec) -> str:
    limit = f"{LIMIT_CONNECTIONS}connection_seconds = {CONNECTION_SECONDS}" if spec.serves else "limit = None"
    return f"{limit}\nleftovers = {sorted(LEFT_BY_LIBRARIES)}{_DRAIN}"


def _calls(own: list[str]) -> str:
    """The user's hook may be what makes the work end, so it waits for the drain only if it would stop Ray."""
    if not own:
        return "drain; exit 0"
    return 'drain; exec "$@"' if _STOPS_RAY.search(" ".join(own)) else '"$@" & own=$!; drain; wait $own'
