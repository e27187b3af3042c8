"""The simulation's API server and the real one pass the same assertions."""

import json
import random

import pytest

from tests.sandbox.api import ApiError
from tests.simulation.cluster.api import Api, target_of
from tests.simulation.cluster.garbage import GarbageCollector
from tests.simulation.cluster.store import NAMESPACE
from tests.simulation.machine.scheduler import Scheduler
from tests.support.api_contract import CONTRACT
from tests.support.waiting import eventually


class Real:
    eventually = staticmethod(eventually)

    def __init__(self, server, namespace):
        self.namespace = namespace
        self._api = server.api

    def call(self, method, path, body=None, user=None):
        try:
            answer = self._api.request(method, path, body, {"Impersonate-User": user} if user else None)
        except ApiError as error:
            return error.status, json.loads(error.body) if error.body.startswith("{") else {}
        return 201 if method == "POST" else 200, answer

    def watch(self, path):
        try:
            return [self._api.request("GET", path)]
        except json.JSONDecodeError as error:
            # The client takes the answer for one document, and it has one on each line.
            return [*map(json.loads, error.doc.splitlines())]


class Simulated:
    namespace = NAMESPACE

    def __init__(self):
        self._scheduler = Scheduler(0)
        self._api = Api(self._scheduler)
        GarbageCollector(self._scheduler, self._api, random.Random(0))

    def call(self, method, path, body=None, user=None):
        status, answer = self._api.answer(user or "admin", method, path, json.dumps(body or {}))
        return status, json.loads(answer)

    def watch(self, path):
        lines = []
        self._api.watch(target_of(path), lines.append)
        return [*map(json.loads, lines)]

    def eventually(self, fn):
        self._scheduler.run(5)
        assert fn()


@pytest.mark.parametrize("check", CONTRACT)
def test_the_real_server_keeps_the_contract(server, namespace, check):
    check(Real(server, namespace))


@pytest.mark.parametrize("check", CONTRACT)
def test_the_simulated_server_keeps_the_contract(check):
    check(Simulated())
