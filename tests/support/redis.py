"""A real Redis in the test's namespace."""

from tests.support.clusters import is_ready
from tests.support.waiting import eventually

PASSWORD = "p4ss word$HOME"
WITH_REDIS = {"redisAddress": "redis:6379", "redisPassword": {"value": PASSWORD}}


def start_redis(server, kube, password=PASSWORD):
    """Runs Redis; the result sends it a command."""
    command = ["redis-server", "--save", "", "--requirepass", password]
    container = {
        "name": "redis",
        "image": server.image,
        "command": command,
        "readinessProbe": {"tcpSocket": {"port": 6379}},
    }
    metadata = {"name": "redis", "labels": {"app": "redis"}}
    kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}})
    service = {"selector": {"app": "redis"}, "ports": [{"port": 6379}]}
    kube.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service})
    eventually(lambda: is_ready(kube.get("pods", "redis")))
    return lambda *words: kube.exec("redis", "redis-cli", "--no-auth-warning", "-a", password, *words).split()
