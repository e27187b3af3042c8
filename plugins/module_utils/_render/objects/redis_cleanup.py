"""The Job that removes a cluster's keys from Redis at teardown."""

from __future__ import annotations

import copy
import shlex

from ..._common.objects import Json
from ..._manifest.raycluster.fault_tolerance import PASSWORD_VARIABLE, cleanup_seconds, uses_redis
from ..._manifest.raycluster.model import ClusterSpec
from ..labels import IDENTIFIER, IS_RAY_NODE, NODE_TYPE, object_metadata, pod_labels, without_reserved
from ..names import shortened
from ..pod.command import beside_ray
from ..pod.containers import all_containers, default_variables, fixed_resources, literals
from ..pod.environment import add_environment
from ..pod.limit_range import fitted
from ..pod.redis import add_redis

REDIS_CLEANUP = "redis-cleanup"

_INHERITED = ("name", "image", "imagePullPolicy", "securityContext", "workingDir", "env", "envFrom", "volumeMounts")
# They describe a running head, and would hold up or oversize this Pod.
_HEAD_ONLY = ("resources", "resourceClaims", "readinessGates", "schedulingGates", "hostname", "subdomain")
_PATIENCE = {"RAY_redis_db_connect_retries": "120", "RAY_redis_db_connect_wait_milliseconds": "500"}

# Runs on the image's own Python and Ray, however old.
_PROGRAM = """
import inspect, os, sys
from urllib.parse import unquote, urlsplit

address = os.environ.get("RAY_REDIS_ADDRESS", "").split(",")[0].strip()
namespace = os.environ.get("RAY_external_storage_namespace", "")
if not address or not namespace:
    sys.exit("Redis cleanup failed: RAY_REDIS_ADDRESS or RAY_external_storage_namespace is empty.")
try:
    url = urlsplit(address if "://" in address else "redis://" + address)
    host, port = url.hostname, url.port or 6379
except ValueError:
    sys.exit("Redis cleanup failed: RAY_REDIS_ADDRESS is not a host and a port.")

from ray._private.gcs_utils import cleanup_redis_storage

password = os.environ.get("REDIS_PASSWORD") or unquote(url.password or "")
username = os.environ.get("REDIS_USERNAME") or unquote(url.username or "")
options = dict(host=host, port=port, password=password, use_ssl=url.scheme == "rediss", storage_namespace=namespace)
if username:
    if "username" not in inspect.signature(cleanup_redis_storage).parameters:
        sys.exit("Redis cleanup failed: this Ray cannot give Redis a user name.")
    options["username"] = username
print("Removing storage namespace %s from Redis at %s:%s." % (namespace, host, port), flush=True)
if not cleanup_redis_storage(**options):
    sys.exit("Redis cleanup failed: Ray could not delete the keys. Check the address and the credentials.")
print("Removed.")
"""


def render_redis_cleanup(spec: ClusterSpec) -> Json | None:
    """It uses no generated object, so it runs whatever teardown has removed already."""
    if not (uses_redis(spec) and spec.settings.redis_cleanup):
        return None
    name = shortened(f"{spec.name}-{REDIS_CLEANUP}", 63)
    labels = {**pod_labels(spec, spec.head), IDENTIFIER: name, NODE_TYPE: REDIS_CLEANUP}
    del labels[IS_RAY_NODE]
    annotations = without_reserved(spec.head.template_metadata.get("annotations", {}))
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": object_metadata(spec, name, {NODE_TYPE: REDIS_CLEANUP}),
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": cleanup_seconds(spec),
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": _pod_spec(spec)},
        },
    }


def _pod_spec(spec: ClusterSpec) -> Json:
    pod_spec = {field: copy.deepcopy(value) for field, value in spec.head.pod_spec.items() if field not in _HEAD_ONLY}
    ray = pod_spec["containers"][0]
    container = {
        **{field: ray[field] for field in _INHERITED if field in ray},
        **beside_ray(spec, spec.head, _script(spec)),
        "resources": fitted(fixed_resources("200m", "256Mi"), spec.settings.limit_ranges, alone=True),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    pod_spec.update(containers=[container], restartPolicy="Never", terminationGracePeriodSeconds=1)
    add_redis(pod_spec, spec, spec.head)
    add_environment(pod_spec, spec, spec.head)
    default_variables(container, literals(_PATIENCE))
    used = {
        mount["name"]
        for user in all_containers(pod_spec)
        for mount in (*user.get("volumeMounts", ()), *user.get("volumeDevices", ()))
    }
    pod_spec["volumes"] = [volume for volume in pod_spec.get("volumes", ()) if volume["name"] in used]
    return pod_spec


def _script(spec: ClusterSpec) -> str:
    run = f"exec python -c {shlex.quote(_PROGRAM)}"
    # The legacy parameter is shell text, and is what the head logged in with.
    written = spec.head.start_params.get("redis-password", "").strip()
    return f"export {PASSWORD_VARIABLE}={written}\n{run}" if written else run
