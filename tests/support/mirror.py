"""A namespace's Pods, kept by a watch, so that the stand-ins cost no more with a thousand Pods than with ten."""

import json
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import urllib3

from tests.support.kube import Kube
from tests.support.kubelet import Kubelet, stand_in_node


class Mirror(Kube):
    """For a namespace with one cluster and no other Pod: it takes no notice of a selector."""

    def __init__(self, server, namespace):
        super().__init__(server, namespace)
        self._pods, self._changed = {}, {}
        token = json.loads(Path(server.kubeconfig).read_text())["users"][0]["user"]["token"]
        pool = urllib3.PoolManager(ca_certs=server.ca_file, headers={"Authorization": f"Bearer {token}"}, timeout=900)
        version = self.request("GET", self.path("pods"))["metadata"]["resourceVersion"]
        url = f"{server.url}{self.path('pods')}?watch=true&resourceVersion={version}"
        self.stream = pool.request("GET", url, preload_content=False)
        threading.Thread(target=self._follow, daemon=True).start()

    def list(self, resource, selector=None):
        return list(self._pods.values()) if resource == "pods" else super().list(resource, selector)

    def list_metadata(self, resource):
        """Only the Pods that have changed since the last call, which is all that the stand-in kubelet needs."""
        if resource != "pods":
            return super().list_metadata(resource)
        return [self._pods[uid] for uid in list(self._changed) if self._changed.pop(uid) and uid in self._pods]

    def _follow(self):
        rest = b""
        with suppress(urllib3.exceptions.HTTPError, OSError, AttributeError, ValueError):
            for chunk in self.stream.stream():
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    uid = event["object"]["metadata"]["uid"]
                    self._pods[uid], self._changed[uid] = event["object"], True
                    if event["type"] == "DELETED":
                        del self._pods[uid]


@contextmanager
def mirrored(server, kube):
    """The Mirror, and a stand-in kubelet that reads it."""
    mirror = Mirror(server, kube.namespace)
    with stand_in_node(server), Kubelet(mirror, interval=0.02) as kubelet:
        yield mirror, kubelet
    mirror.stream.shutdown()
