"""Stands in for the calls by which a driver ends an actor, limits a proxy's connections or counts a node's kills."""

import json
import urllib.request
from types import SimpleNamespace

_gcs = {}


def init(address="127.0.0.1:6379", **_):
    _gcs["address"] = address


def get_actor(name, namespace):
    call = SimpleNamespace(remote=lambda _function, seconds: _post("limit", [name, seconds]))
    return SimpleNamespace(id=[namespace, name], __ray_call__=call)


def remote(scheduling_strategy, **_):
    return lambda _function: SimpleNamespace(remote=lambda: _post("kills", scheduling_strategy.node_id))


def kill(actor):
    _post("kill", actor.id)


def wait(calls, num_returns, timeout):
    return calls, []


def get(call, timeout=None):
    return call


def shutdown():
    _gcs.clear()


def _post(path, body):
    with urllib.request.urlopen(f"http://{_gcs['address']}/{path}", json.dumps(body).encode(), 30) as answer:
        return json.loads(answer.read()) if path == "kills" else None
