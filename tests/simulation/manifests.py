"""The smallest manifest of each kind."""

import json

from tests.simulation.cluster.ray import entrypoint

IMAGE = "ray:1"
DELETES_ITSELF = {"onSuccess": {"policy": "DeleteSelf"}, "onFailure": {"policy": "DeleteSelf"}}
DELETES_WORKERS = {"onSuccess": {"policy": "DeleteWorkers"}, "onFailure": {"policy": "DeleteWorkers"}}


def cluster_spec(image=IMAGE, groups=None, head_image=IMAGE):
    """`groups` gives each group's replicas, or its replicas and its own image."""
    sized = {
        name: one if isinstance(one, tuple) else (one, image)
        for name, one in ({"a": 1} if groups is None else groups).items()
    }
    return {
        "headGroupSpec": _group(head_image),
        "workerGroupSpecs": [
            {"groupName": name, "replicas": replicas, **_group(own)} for name, (replicas, own) in sized.items()
        ],
    }


def cluster(image=IMAGE, groups=None, head_image=IMAGE, **spec):
    return _document("RayCluster", "main", {**cluster_spec(image, groups, head_image), **spec})


def job_spec(seconds=2, exit_code=0, log_bytes=0, on=None, image=IMAGE, groups=None, **spec):
    """It runs `on` that cluster, or else on one of its own."""
    own = {"rayClusterSpec": cluster_spec(image, groups or {}, image)}
    where = {"clusterSelector": {"ray.io/cluster": on}} if on else own
    return {"entrypoint": entrypoint(seconds, exit_code, log_bytes), **where, **spec}


def job(name="train", **options):
    return _document("RayJob", name, job_spec(**options))


def cron_job(schedule="* * * * *", **options):
    return _document("RayCronJob", "nightly", {"schedule": schedule, "jobTemplate": job_spec(**options)})


def service(version, image=IMAGE, groups=None, delay=2, **more):
    """Another `version` is deployed in place, and another `image` on a new cluster."""
    config = {"applications": [{"name": "shop", "import_path": f"{version}:app"}]}
    spec = {
        "serveConfigV2": json.dumps(config),
        "rayClusterConfig": cluster_spec(image, groups or {}, image),
        "rayClusterDeletionDelaySeconds": delay,
        **more,
    }
    return _document("RayService", "shop", spec)


def with_code(data, version="good1", **options):
    """The service, behind a ConfigMap that its head mounts."""
    manifest = service(version, **options)
    pod = manifest["spec"]["rayClusterConfig"]["headGroupSpec"]["template"]["spec"]
    pod["volumes"] = [{"name": "code", "configMap": {"name": "code"}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "code", "mountPath": "/code"}]
    return [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}, "data": data}, manifest]


def incremental(surge, step, interval=5):
    """For `upgradeStrategy`."""
    options = {"maxSurgePercent": surge, "stepSizePercent": step, "intervalSeconds": interval}
    return {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options}


def serve_config_of(document):
    return json.loads(document["spec"]["serveConfigV2"])


def _group(image):
    container = {"name": "ray", "image": image, "resources": {"limits": {"cpu": "1", "memory": "2Gi"}}}
    return {"template": {"spec": {"containers": [container]}}}


def _document(kind, name, spec):
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
