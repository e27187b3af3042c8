"""A steady load on the example service from a Pod, and an application whose versions can be told apart."""

import json
import time
from typing import NamedTuple

from tests.support.services import edited, example_service, start_client
from tests.support.waiting import eventually

# No request is sent twice. http.client opens a new connection only after an answer with `Connection: close`.
_CLIENT = """
import http.client, json, sys, threading, time
def send(is_kept_alive):
    connection = http.client.HTTPConnection("greeter-serve-svc", 8000, timeout=30)
    while True:
        try:
            connection.request("GET", "/")
            answer = connection.getresponse()
            status, text = answer.status, answer.read().decode()
        except Exception as error:
            status, text = 0, repr(error)
        if not (status and is_kept_alive):
            connection.close()
        sys.stdout.write(json.dumps([time.time(), is_kept_alive, status, text[:200]]) + "\\n")
        sys.stdout.flush()
        time.sleep(0.25)
for is_kept_alive in (False, False, True, True):
    threading.Thread(target=send, args=(is_kept_alive,)).start()
"""
CODE = """
import os, random
from ray import serve
from starlette.responses import Response

@serve.deployment
class Greeter:
    def __call__(self, request):
        fails = random.random() < float(os.environ["FAILS"])
        return Response(os.environ["VERSION"], 500 if fails else 200)

app = Greeter.bind()
"""


class Answer(NamedTuple):
    time: float
    is_kept_alive: bool
    #: 0 for a request that got none.
    status: int
    text: str


def versioned_service(image, version, *, fails=0.0, workers=1, pods="", **spec_fields):
    """Each worker holds one replica. Another `version` is a change in place, and other `pods` need a new cluster."""
    code, service = example_service(image, **{"rayClusterDeletionDelaySeconds": 8, **spec_fields})
    application = {
        "name": "greeter",
        "import_path": "greeter:app",
        "runtime_env": {"env_vars": {"VERSION": version, "FAILS": str(fails)}},
        "deployments": [{"name": "Greeter", "num_replicas": workers}],
    }
    edits = {
        "serveConfigV2.applications.0": application,
        "rayClusterConfig.workerGroupSpecs.0.replicas": workers,
        "rayClusterConfig.workerGroupSpecs.0.template.spec.containers.0.env.1": {"name": "PODS", "value": f"-{pods}"},
    }
    return [{**code, "data": {"greeter.py": CODE}}, edited(service, edits)]


class Load:
    """Sixteen requests a second at most: half on new connections, and half on two that are kept alive."""

    def __init__(self, kube, image):
        self._kube = kube
        start_client(kube, image, _CLIENT)
        eventually(self.answers)

    def answers(self, since=0):
        lines = self._kube.logs("client").splitlines()
        return [answer for line in lines if line.endswith("]") and (answer := Answer(*json.loads(line))).time >= since]

    def failed(self, since=0):
        return [answer for answer in self.answers(since) if answer.status != 200]

    def await_only(self, version):
        """On both kinds of connection."""
        now = time.time()
        recent = eventually(lambda: len(found := self.answers(now)) >= 24 and found)
        assert {answer[1:] for answer in recent} == {(False, 200, version), (True, 200, version)}
