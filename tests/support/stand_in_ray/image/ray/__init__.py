"""Stands in for the calls by which a driver ends an actor, or limits a proxy's connections."""

import json
import urllib.request
from types import SimpleNamespace

_gcs = {}


def init(address, log_to_driver):
    _gcs["address"] = address


def get_actor(name, namespace):
    call = SimpleNamespace(remote=lambda _function, seconds: _post("limit", [name, seconds]))
    return SimpleNamespace(id=[namespace, name], __ray_call__=call)


def kill(actor):
    _post("kill", actor.id)


def wait(calls, num_returns, timeout):
    return calls, []


def get(call, timeout):
    return call


def shutdown():
    _gcs.clear()


def _post(path, body):
    urllib.request.urlopen(f"http://{_gcs['address']}/{path}", json.dumps(body).encode(), 30).close()
