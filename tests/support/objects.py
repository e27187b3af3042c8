"""Small Kubernetes objects."""


def plain_pod(name, labels=None):
    spec = {"containers": [{"name": "main", "image": "other"}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels or {}}, "spec": spec}


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def ray_job(entrypoint="true", name="job", **spec):
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": name},
        "spec": {"entrypoint": entrypoint, **spec},
    }


def ray_cron_job(schedule="0 3 * * *", entrypoint="true", **template):
    spec = {"schedule": schedule, "jobTemplate": ray_job(entrypoint, **template)["spec"]}
    return {"apiVersion": "ray.io/v1", "kind": "RayCronJob", "metadata": {"name": "nightly"}, "spec": spec}
